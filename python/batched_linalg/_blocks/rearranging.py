"""Copies between the structures of block tensors, and dense arrays."""

from typing import NamedTuple

import numpy as np

from .._arrays.layout import Layout, dense_strides
from .._arrays.structure import Comparison, Leg, Numbering, Structure, leg_sizes, renumbered
from .._base.cache import CACHE
from .._base.types import Integers, NumPyArray, Shape
from .copying import Copying, block_copies, move_table


class Rearrangement(NamedTuple):
    """From the blocks of a source to the same ones of a target, which has zeros in its others."""

    copying: Copying
    stray: int | None  # a block of the source that the target lacks
    lacking: int | None  # and the other way round

    @property
    def nbytes(self) -> int:
        return self.copying.nbytes


def rearrangement(source: Structure, target: Structure, names: tuple[str, str]) -> Rearrangement:
    """The target's blocks lie back to back. Errors call the two by these `names`."""

    def make() -> Rearrangement:
        positions = Comparison(source, target, names).positions
        given, wanted = source.layout, target.layout
        is_kept, is_filled = positions >= 0, np.zeros(len(target), bool)
        is_filled[positions[is_kept]] = True
        shapes = given.shapes[is_kept]
        pieces = Layout(shapes, given.offsets[is_kept])
        places = Layout(shapes, wanted.offsets[positions[is_kept]])
        stray, lacking = (None if x.all() else int(x.argmin()) for x in (is_kept, is_filled))
        return Rearrangement(block_copies(pieces, places, wanted.reach), stray, lacking)

    return CACHE.made(("rearrangement", source, target), make)


def dense_shape(legs: tuple[Leg, ...]) -> Shape:
    return tuple(sum(size for _, size in leg) for leg in legs)


def _windows(legs: tuple[Leg, ...], codes: Integers) -> tuple[Integers, Integers, int]:
    """The offsets and strides of blocks in a dense array with these `legs`, and its size."""
    whole = Layout(np.array([dense_shape(legs)], np.int64))
    strides, offsets = dense_strides(whole.shapes), np.zeros(len(codes), np.int64)
    for axis, sizes in enumerate(map(leg_sizes, legs)):
        offsets += (sizes.cumsum() - sizes)[codes[:, axis]] * strides[0, axis]
    return offsets, strides.repeat(len(codes), axis=0), whole.reach


def into_dense(structure: Structure, legs: tuple[Leg, ...]) -> Copying:
    def make() -> Copying:
        numberings = [Numbering() for _ in legs]
        for axis, leg in enumerate(legs):
            numberings[axis].add(leg, f"axis {axis} of legs")
        codes, layout = renumbered(structure, numberings, "the tensor"), structure.layout
        for block, axis in np.argwhere(codes >= np.array(list(map(len, legs)), np.int64))[:1]:
            label = structure.key(block)[axis]
            raise ValueError(f"legs lacks the label {label!r} on axis {axis}; add it")
        offsets, strides, size = _windows(legs, codes)
        table = move_table(layout.shapes, layout.offsets, layout.strides, offsets, strides)
        return Copying(table, layout.reach, size)

    return CACHE.made(("into dense", structure, legs), make)


def out_of_dense(structure: Structure) -> Copying:
    (offsets, strides, size), layout = _windows(structure.legs, structure.codes), structure.layout
    table = move_table(layout.shapes, offsets, strides, layout.offsets, layout.strides)
    return Copying(table, size, layout.reach)


def nonzero_blocks(array: NumPyArray, legs: tuple[Leg, ...]) -> Structure:
    """The blocks of a dense array that have an entry other than zero."""
    if array.shape != dense_shape(legs):
        raise ValueError(
            f"the array has shape {array.shape}, but the sizes in legs add up to "
            f"{dense_shape(legs)}; make them agree"
        )
    is_nonzero, filled = np.asarray(array != 0), []
    for axis, sizes in enumerate(map(leg_sizes, legs)):
        filled.append(np.flatnonzero(sizes))
        is_nonzero = np.logical_or.reduceat(is_nonzero, (sizes.cumsum() - sizes)[filled[-1]], axis)
    codes = np.argwhere(is_nonzero).astype(np.int64, order="C")
    for axis, labels in enumerate(filled):
        codes[:, axis] = labels[codes[:, axis]]
    return Structure.with_codes(legs, codes)
