"""The timings that the GPU's cost model is fitted to, by fit_gpu_costs.jl."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import batched_linalg as bl
import numpy as np

from benchmarks import timing, workloads
from benchmarks.gpu_journal import Result
from benchmarks.gpu_libraries import Items, Setting, waited


class Probe(NamedTuple):
    """One call on a stack. Its `role` says what the fit takes from it."""

    role: str
    count: int
    rows: int
    cols: int
    function: str = "svd_compact"
    dtype: str = "float64"


def probes() -> list[Probe]:
    shared = [(4, 4), (8, 8), (16, 16), (32, 32), (48, 48), (64, 16), (128, 24)]
    large = [(150, 150), (300, 300), (600, 600), (1000, 1000), (1500, 200)]
    trips = [(1, 2, 2), (64, 16, 16), (1024, 16, 16), (1024, 32, 32)]
    return [
        Probe("overhead", 1, 1, 1),
        *(Probe("busy", 4096, *shape) for shape in shared),
        *(Probe("latency", 1, *shape) for shape in [*shared[2:], (64, 64), (96, 96)]),
        *(Probe("vendor", 1, *shape) for shape in large),
        *(Probe("blocked", count, n, n) for count, n in [(1, 150), (1, 300), (1, 500), (20, 200)]),
        *(Probe("host", 1, n, n) for n in (64, 150, 300)),
        *(Probe("trip", *sides) for sides in trips),
        *(Probe("share", 4096, 32, 32, dtype=dtype) for dtype in ("float32", "complex128")),
        *(Probe("share", 4096, 32, 32, name) for name in ("svd_vals", "eigh_full", "qr_compact")),
        *(Probe("vendor_share", 1, 600, 600, name) for name in ("eigh_full", "qr_compact")),
    ]


def _method(function: object, shape: tuple[int, int, int], dtype: str, driver: str) -> str:
    return str(bl.plan(function, shape, dtype, driver=driver, device="cuda").placement[0])


def _driver(probe: Probe) -> str:
    if probe.role == "vendor":  # the one that `auto` takes
        return _method(bl.batched_svd_compact, (1, 900, 900), "float64", "device")
    if probe.role == "vendor_share" or probe.function == "qr_compact":
        return "device"
    return {"blocked": "block_jacobi", "host": "host", "trip": "host"}.get(probe.role, "jacobi")


def measure(setting: Setting, probe: Probe) -> Result:
    library, function = setting.libraries[0], getattr(bl, f"batched_{probe.function}")
    shape, driver = (probe.count, probe.rows, probe.cols), _driver(probe)
    timed_shape = (1, *(min(side, 6) for side in shape[1:])) if setting.is_rehearsal else shape
    stack = workloads.gaussian(np.random.default_rng(0), timed_shape, probe.dtype)
    if probe.role == "trip":  # Zeros leave the host little else to do.
        stack[...] = 0
    if probe.function == "eigh_full":
        stack = stack + stack.swapaxes(1, 2)
    call = partial(function, driver=driver, threads=1)
    contenders = {"gpu": waited(library, partial(call, library.upload(stack)))}
    if driver == "host":
        contenders["cpu"] = timing.Contender(partial(call, stack))
    best = timing.race(contenders, setting.effort(timing.THOROUGH))
    seconds = best["cpu"] if probe.role == "host" else best["gpu"] - best.get("cpu", 0)
    method = _method(function, shape, probe.dtype, driver)
    return probe._asdict() | {"method": method, "seconds": seconds}


def items(setting: Setting) -> Items:
    return {" ".join(map(str, probe)): partial(measure, setting, probe) for probe in probes()}
