"""The inputs of the benchmarks: block lists of real simulations, and Gaussian batches.

The lists are rebuilt from the shapes and spectra in data/spectra.npz (see data/README.md).
This module needs only NumPy.
"""

from __future__ import annotations

import dataclasses
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SPECTRA_FILE = Path(__file__).parent / "data" / "spectra.npz"
SPECTRA_FORMAT = 1

SVD_LISTS = (
    "dmrg_heisenberg_u1",
    "dmrg_hubbard_u1u1",
    "dmrg_cylinder_u1u1z4",
    "tebd_hubbard_u1u1",
    "ctmrg_heisenberg_u1",
    "ctmrg_hubbard_u1u1",
    "ctmrg_hubbard_thermal_u1u1",
    "ntu_hubbard_thermal_u1u1",
    "ctmrg_unitcell_u1u1",
)
EIGH_LIST = "dmrg_cylinder_u1u1z4_eigh"
QR_LIST = "ctmrg_hubbard_qr"
LARGE_LISTS = ("dmrg_cylinder_u1_1024", "tebd_hubbard_u1u1_1024")
LISTS = (*SVD_LISTS, EIGH_LIST, QR_LIST, *LARGE_LISTS)
# Square blocks with these sides and the values exp(−0.6 √i): the dtype, and the share kept.
LARGE_SIDES = (60, 350, 900, 1200, 900, 350, 60)
DECAYING = {"real_half_kept": ("float64", 0.5), "complex_quarter_kept": ("complex128", 0.25)}


@dataclasses.dataclass(frozen=True)
class Workload:
    """One call's input: a list of matrices or a stack, and the keywords that truncate it."""

    name: str
    blocks: list[Array] | Array
    rule: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Batch:
    """Gaussian blocks whose sides are drawn from `smallest` to `largest`."""

    count: int
    smallest: int
    largest: int
    dtype: str = "float64"
    stacked: bool = False

    @property
    def description(self) -> str:
        if self.stacked:
            return f"one {self.count}×{self.largest}×{self.largest} {self.dtype} array"
        if self.smallest == self.largest:
            return f"{self.count:,} {self.dtype} blocks of side {self.largest}"
        return f"{self.count:,} {self.dtype} blocks with sides {self.smallest} to {self.largest}"


SMALL_BATCHES = {
    "stack_4096x8x8": Batch(4096, 8, 8, stacked=True),
    "real_2000_sides_2_16": Batch(2000, 2, 16),
    "complex_500_sides_8_32": Batch(500, 8, 32, "complex128"),
}
LARGE_BLOCK = "one_1500x1500"
# One square block each: its side, how many values are kept, and its spectrum unless it is Gaussian.
FEW_KEPT: dict[str, tuple[int, int, Callable[[Array], Array] | None]] = {
    "1200x1200_geometric_50_kept": (1200, 50, lambda i: 0.8**i),
    "1200x1200_power_law_50_kept": (1200, 50, lambda i: i**-3.0),
    "500x500_gaussian_20_kept": (500, 20, None),
}
# Enough blocks of each side to fill the threads, and few enough to keep a call short.
SIZE_SWEEP = {
    f"{dtype}_side_{side}": Batch(min(512, max(2, 2**16 // side**2)), side, side, dtype)
    for dtype in ("float64", "complex128")
    for side in (2, 4, 8, 16, 32, 64, 128, 256)
}
BATCHES = {**SMALL_BATCHES, LARGE_BLOCK: Batch(1, 1500, 1500), **SIZE_SWEEP}


def load(name: str, data: Path | None = None, *, hermitian: bool = False) -> Workload:
    """The workload `name` of `LISTS`, `BATCHES`, `DECAYING` or `FEW_KEPT`, always the same.

    A name such as `float32_80000x4` gives one Gaussian block.

    With `data`, a list is read from `data/NAME.npz` instead of being rebuilt. With `hermitian`,
    Gaussian blocks are drawn square and Hermitian, and a list's blocks A become A Aᴴ.
    """
    if name in BATCHES:
        return draw_batch(name, BATCHES[name], hermitian=hermitian)
    if name in FEW_KEPT:
        return _few_kept(name, hermitian)
    if name in DECAYING:
        return _decaying(name, hermitian)
    if shape := re.fullmatch(r"(\w+)_(\d+)x(\d+)", name):
        block = gaussian(_generator(name), map(int, shape.groups()[1:]), shape[1])
        block = _hermitian_part(block) if hermitian else block
        return Workload(name, [block], {"maxrank": max(min(block.shape) // 4, 1)})
    if name not in LISTS:
        raise ValueError(f"no workload {name!r}; choose from {', '.join((*LISTS, *BATCHES))}")
    workload = rebuild_list(name) if data is None else read_original(name, data)
    if hermitian and name != EIGH_LIST:
        densities = [_hermitian_part(block @ block.conj().T) for block in workload.blocks]
        return dataclasses.replace(workload, blocks=densities)
    return workload


def _few_kept(name: str, hermitian: bool) -> Workload:
    (side, kept, spectrum), rng = FEW_KEPT[name], _generator(name)
    block = gaussian(rng, (side, side), "float64")
    if spectrum:
        left = _isometry(rng, side, side, "float64")
        right = left if hermitian else _isometry(rng, side, side, "float64")
        block = left * spectrum(np.arange(1.0, side + 1)) @ right.T
    return Workload(name, [_hermitian_part(block) if hermitian else block], {"maxrank": kept})


def _decaying(name: str, hermitian: bool) -> Workload:
    (dtype, share), rng, blocks = DECAYING[name], _generator(name), []
    for side in LARGE_SIDES:
        left = _isometry(rng, side, side, dtype)
        right = left if hermitian else _isometry(rng, side, side, dtype)
        block = left * np.exp(-0.6 * np.sqrt(np.arange(side))) @ right.conj().T
        blocks.append(_hermitian_part(block) if hermitian else block)
    return Workload(name, blocks, {"maxrank": int(share * sum(LARGE_SIDES))})


def by_shape(blocks: Iterable[Array]) -> dict[tuple[int, ...], list[Array]]:
    grouped: dict[tuple[int, ...], list[Array]] = {}
    for block in blocks:
        grouped.setdefault(block.shape, []).append(block)
    return grouped


def singular_values(block: Array) -> Array:
    return np.linalg.svd(block, compute_uv=False)


def gaussian(rng: np.random.Generator, shape: Iterable[int], dtype: DTypeLike) -> Array:
    """An array whose real (and imaginary) parts are standard normal."""
    shape = tuple(shape)
    values: Array = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype, copy=False)


def draw_batch(name: str, batch: Batch, *, hermitian: bool = False) -> Workload:
    """Gaussian blocks seeded by `name`, of whose values a truncation keeps a quarter."""
    rng = _generator(name)
    shapes = rng.integers(batch.smallest, batch.largest, (batch.count, 2), endpoint=True)
    if hermitian:
        shapes[:, 1] = shapes[:, 0]
    blocks = [gaussian(rng, shape, batch.dtype) for shape in shapes]
    if hermitian:
        blocks = [_hermitian_part(block) for block in blocks]
    rule = {"maxrank": int(shapes.min(axis=1).sum()) // 4}
    return Workload(name, np.stack(blocks) if batch.stacked else blocks, rule)


def read_original(name: str, data: Path) -> Workload:
    """The blocks of `data/NAME.npz`, as the simulation passed them to its factorization."""
    with np.load(Path(data) / f"{name}.npz") as file:
        blocks = [file[key] for key in sorted(file) if key.startswith("b")]
        return Workload(name, blocks, _read_rule(file, ""))


def stored_spectra(name: str) -> list[Array]:
    """The singular values (for `EIGH_LIST`, the eigenvalues) of each block of a list."""
    with _open_spectra() as file:
        ends = np.cumsum(file[f"{name}.shapes"].min(axis=1))
        return np.split(file[f"{name}.values"], ends[:-1])


def rebuild_list(name: str) -> Workload:
    """Blocks with a list's shapes and spectra, between seeded Haar-random isometries."""
    with _open_spectra() as file:
        shapes, dtype = file[f"{name}.shapes"], str(file[f"{name}.dtype"])
        rule = _read_rule(file, f"{name}.")
    rng = _generator(name)
    blocks = []
    for (rows, columns), values in zip(shapes, stored_spectra(name), strict=True):
        left = _isometry(rng, rows, len(values), dtype)
        right = left if name == EIGH_LIST else _isometry(rng, columns, len(values), dtype)
        blocks.append((left * values) @ right.conj().T)
    return Workload(name, blocks, rule)


def _open_spectra() -> Any:
    file = np.load(SPECTRA_FILE)
    if (found := int(file["format"])) != SPECTRA_FORMAT:
        file.close()
        raise ValueError(
            f"{SPECTRA_FILE} has format {found}, not {SPECTRA_FORMAT}; "
            "write it again with `python -m benchmarks.extract_spectra DIR`"
        )
    return file


def _read_rule(file: Any, prefix: str) -> dict[str, Any]:
    return {
        key: file[prefix + key].tolist() for key in ("maxrank", "groups") if prefix + key in file
    }


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def _isometry(rng: np.random.Generator, rows: int, columns: int, dtype: str) -> Array:
    q, r = np.linalg.qr(gaussian(rng, (rows, columns), dtype))
    return q * (r.diagonal() / abs(r.diagonal()))  # LAPACK's own signs are not uniform


def _hermitian_part(block: Array) -> Array:
    return (block + block.conj().T) / 2


def recorded_tables(kind: str) -> list[Array]:
    """The tables of the "product" or the "copy" calls of a CTMRG sweep; see data/README.md."""
    with np.load(SPECTRA_FILE.with_name("contractions.npz")) as file:
        return [file[key].astype(np.int64) for key in sorted(file) if key.startswith(kind)]


def product_operands(table: Any, rng: np.random.Generator) -> list[bl.Packed[Any]]:
    """Random A, B and C for a recorded table of products."""
    m, k, n = table[:, 3:].T
    return [
        bl.Packed(rng.normal(size=(offsets + rows * cols).max()), np.c_[rows, cols], offsets)
        for offsets, rows, cols in zip(table.T, (m, k, m), (k, n, n), strict=False)
    ]


def copy_operands(table: Any, rng: np.random.Generator) -> tuple[bl.Moves, Any, int]:
    """For a recorded table of moves: those, a random source, and the size of the target."""
    shapes, *strides = np.split(table[:, 2:], 3, axis=1)
    sizes = [(table[:, i] + ((shapes - 1) * strides[i]).sum(1)).max() + 1 for i in (0, 1)]
    moves = bl.Moves(shapes, table[:, 0], strides[0], table[:, 1], strides[1])
    return moves, rng.normal(size=sizes[0]), sizes[1]
