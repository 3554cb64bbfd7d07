"""Reads the subscripts and the path of a contraction."""

import collections
import functools
import operator
import string
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

Path: TypeAlias = tuple[tuple[int, ...], ...]

MOST_OPERANDS = 64


class Subscripts(NamedTuple):
    letters: str  # by index
    operands: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def parse_subscripts(text: str) -> Subscripts:
    given, arrow, output = text.replace(" ", "").partition("->")
    if not arrow:
        raise ValueError(f"subscripts {text!r} have no output; end them with '->' and its indices")
    operands = given.split(",")
    if len(operands) > MOST_OPERANDS:
        raise ValueError(f"there are {len(operands)} operands; contract {MOST_OPERANDS} at most")
    places = collections.defaultdict[str, list[str]](list)
    spare = collections.Counter[str]()  # holders of one axis
    for position, letters in enumerate([*operands, output]):
        name = f"operand {position}" if position < len(operands) else "the output"
        for axis, letter in enumerate(letters):
            if not letter.isalpha():
                raise ValueError(
                    f"axis {axis} of {name} has the subscript {letter!r}; name each axis by a "
                    "letter, without an ellipsis"
                )
            if position == len(operands) and letter in output[:axis]:
                raise ValueError(f"axis {axis} of the output repeats the index {letter!r}; drop it")
            places[letter].append(f"axis {axis} of {name}")
            spare[letter] += len(letters) == 1 and position < len(operands)
    for letter, holders in places.items():
        if not 2 <= len(holders) <= 2 + spare[letter]:
            raise ValueError(
                f"the index {letter!r} stands on {', '.join(holders)}; each index stands twice, "
                "and beyond that only on a tensor of one axis"
            )
    letters = "".join(places)
    *inputs, result = (tuple(map(letters.index, part)) for part in (*operands, output))
    return Subscripts(letters, tuple(inputs), result)


def pairwise_subscripts(ranks: tuple[int, int], inner: tuple[tuple[int, ...], ...]) -> str:
    """Those of `tensordot`, which contracts these axes of two tensors."""
    first_ideograph = 0x4E00  # These count as letters, and never run out.
    letters = [*string.ascii_letters, *(chr(first_ideograph + i) for i in range(sum(ranks)))]
    left, right = letters[: ranks[0]], letters[ranks[0] : sum(ranks)]
    for a, b in zip(*inner, strict=True):
        right[b] = left[a]
    free = [letter for letter in left + right if (letter in left) != (letter in right)]
    return f"{''.join(left)},{''.join(right)}->{''.join(free)}"


def checked_path(optimize: Any) -> Path:
    """No steps stand for a search. The core checks that the steps fit the tensors."""
    if optimize is None or isinstance(optimize, bool) or optimize in ("greedy", "optimal"):
        return ()
    try:
        if isinstance(optimize, Iterable) and not isinstance(optimize, str):
            steps = [step for step in optimize if not (type(step) is str and step == "einsum_path")]
            path = tuple(tuple(map(operator.index, step)) for step in steps)
            if all(abs(position) < 2**31 for step in path for position in step):
                return path or ((0,),)
    except TypeError:
        pass
    raise ValueError(
        f"optimize must be None or a path such as [(0, 1), (0, 1)], not {optimize!r}; "
        "see numpy.einsum_path"
    )
