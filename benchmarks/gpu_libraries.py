"""torch and CuPy on a GPU, as the GPU benchmark uses them."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import batched_linalg as bl

from benchmarks import timing


@dataclasses.dataclass(frozen=True)
class Library:
    name: str
    device_name: str
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    wait: Callable[[], None]
    linalg: Any


def _torch() -> Library | None:
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return None
    return Library(
        f"torch {torch.__version__}",
        torch.cuda.get_device_name(),
        functools.partial(torch.tensor, device="cuda"),
        lambda tensor: tensor.cpu().numpy(),
        torch.cuda.synchronize,
        torch.linalg,
    )


def _cupy() -> Library | None:
    cupy = importlib.import_module("cupy")
    if not cupy.cuda.is_available():
        return None
    return Library(
        f"CuPy {cupy.__version__}",
        cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        cupy.asarray,
        cupy.asnumpy,
        cupy.cuda.runtime.deviceSynchronize,
        cupy.linalg,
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
    if isinstance(tree, bl.Packed):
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
