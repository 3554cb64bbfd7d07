"""The subscripts for `batched_einsum` of a library's `tensordot`."""

from collections.abc import Sequence
from string import ascii_letters


def tensordot_subscripts(
    left: Sequence[int], inner_a: Sequence[int], inner_b: Sequence[int], right: Sequence[int]
) -> str:
    """The first tensor has the `left` and `inner_a` axes, and the second the others."""
    rank_a, rank_b = len(left) + len(inner_a), len(inner_b) + len(right)
    first, second = ascii_letters[:rank_a], list(ascii_letters[rank_a : rank_a + rank_b])
    for axis, partner in zip(inner_b, inner_a, strict=True):
        second[axis] = first[partner]
    output = [*(first[axis] for axis in left), *(second[axis] for axis in right)]
    return f"{first},{''.join(second)}->{''.join(output)}"
