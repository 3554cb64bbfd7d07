"""Many new tensors at once. Splitting a small one off is faster than allocating it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from .._base.cache import CACHE
from .._base.types import Shape
from .layout import Layout
from .numpy import NUMPY

# This bounds what one tensor keeps alive, and adds to its pickle.
_SHARED_BYTES = 4096

# The shape of each allocation, with the lengths of its tensors along the first axis.
_Allocations = list[tuple[Shape, list[int]]]


def _grouped(shapes: Sequence[Shape], itemsize: int) -> tuple[_Allocations, list[int]]:
    """Also where each of the `shapes` stands among the tensors of those allocations."""
    by_tail: defaultdict[Shape, list[int]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        by_tail[shape[1:]].append(position)
    allocations: _Allocations = []
    for tail, positions in by_tail.items():
        room, total, lengths = _SHARED_BYTES // max(itemsize * math.prod(tail), 1), 0, list[int]()
        for position in positions:
            length = shapes[position][0]
            # An empty tensor stands alone, since `out=` may resize it.
            if lengths and (total + length > room or not (length and total and all(tail))):
                allocations.append(((total, *tail), lengths))
                total, lengths = 0, []
            total += length
            lengths.append(length)
        allocations.append(((total, *tail), lengths))
    order = list(itertools.chain.from_iterable(by_tail.values()))
    return allocations, sorted(range(len(order)), key=order.__getitem__)


def empty_tensors(like: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    """Contiguous tensors that are no views to autograd, so each has its own version counter."""
    key = ("allocations", tuple(shapes), like.element_size())
    allocations, places = CACHE.get(key) or CACHE.put(key, _grouped(*key[1:]), 256 * len(shapes))
    tensors: list[Tensor] = []
    for shape, lengths in allocations:
        whole = like.new_empty(shape)
        # It is unsafe only for the whole, which nobody sees.
        tensors += whole.unsafe_split_with_sizes(lengths) if len(lengths) > 1 else (whole,)
    return list(map(tensors.__getitem__, places))


def split_into_blocks(flat: Tensor, layout: Layout, has_derivatives: bool) -> list[Tensor]:
    """The blocks of a dense `layout` in C order, each with its own version counter.

    Nothing else may hold `flat`, since autograd is not told that they share its memory.
    """
    if flat.is_cpu and not has_derivatives:
        return list(map(torch.from_numpy, NUMPY.views(flat.numpy(), layout)))
    sizes, shapes = layout.sizes.tolist(), layout.shape_list
    # vmap has no rule for the unsafe split, and a dispatch mode may rely on knowing each alias.
    if torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack():
        return [block.clone() for block in map(Tensor.view, flat.split_with_sizes(sizes), shapes)]
    blocks = map(Tensor.view, flat.unsafe_split_with_sizes(sizes), shapes)
    # A view that was made under `no_grad` could not take in a gradient later.
    return list(blocks if has_derivatives else map(Tensor.detach, blocks))
