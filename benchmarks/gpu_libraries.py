"""torch and CuPy on a GPU, as the GPU benchmark uses them."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import batched_linalg as bl

from benchmarks import timing
from benchmarks.gpu_journal import Result

Items = dict[str, Callable[[], Result]]


@dataclasses.dataclass(frozen=True)
class Library:
    name: str
    xp: Any
    device_name: str
    processors: int
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    wait: Callable[[], None]


@dataclasses.dataclass(frozen=True)
class Setting:
    libraries: list[Library]
    data: Path | None
    is_rehearsal: bool  # on a simulated device, where only tiny work ends soon

    def effort(self, usual: timing.Effort) -> timing.Effort:
        return timing.Effort((1.0,), turn_seconds=0.0) if self.is_rehearsal else usual


def start_simulator() -> None:
    """Make torch act as if it had a GPU. It needs the folder `tests` on the path."""
    importlib.import_module("gpu_sim.backends").start("torch", "cuda")
    importlib.import_module("gpu_sim.stand_ins.torch_arithmetic").install()


def _torch() -> Library | None:
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return None
    return Library(
        "torch",
        torch,
        torch.cuda.get_device_name(),
        torch.cuda.get_device_properties(0).multi_processor_count,
        functools.partial(torch.tensor, device="cuda"),
        lambda tensor: tensor.cpu().numpy(),
        torch.cuda.synchronize,
    )


def _cupy() -> Library | None:
    cupy = importlib.import_module("cupy")
    if not cupy.cuda.is_available():
        return None
    properties = cupy.cuda.runtime.getDeviceProperties(0)
    return Library(
        "CuPy",
        cupy,
        properties["name"].decode(),
        properties["multiProcessorCount"],
        cupy.asarray,
        cupy.asnumpy,
        cupy.cuda.runtime.deviceSynchronize,
    )


def libraries() -> Iterator[Library]:
    for find in (_torch, _cupy):
        try:
            library = find()
        except ImportError:
            continue
        if library is not None:
            yield library


def map_arrays(convert: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, bl.Packed | bl.BlockTensor):
        return tree.with_data(convert(tree.data))
    if isinstance(tree, dict):
        return {key: map_arrays(convert, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_arrays(convert, value) for value in tree]
    return convert(tree)


def waited(library: Library, call: Callable[[], Any]) -> timing.Contender:
    def run() -> None:
        call()
        library.wait()

    run()
    return timing.Contender(run, may_leave_threads_spinning=False)
