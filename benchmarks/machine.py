"""What a figure was measured on: processor, library versions, and the kernels each BLAS runs."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

import numpy as np
import scipy.linalg
import threadpoolctl
import torch

_RELEVANT_VARIABLES = ("OPENBLAS_", "MKL_", "OMP_", "GOMP_", "BATCHED_LINALG_NUM_THREADS")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def describe(threads: int) -> dict[str, str]:
    """Call this after the measurements, when every BLAS has been loaded."""
    facts = {
        "Processor": f"{_processor()}, {torch.backends.cpu.get_cpu_capability()}",
        "Threads": f"{threads}, on {usable_cores()} usable cores",
        "Libraries": f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"SciPy {scipy.__version__}, torch {torch.__version__}",
    }
    for path, blas in sorted(_blas_libraries().items()):
        owner = _owner(path)
        kernels = f", {blas['architecture']} kernels" if "architecture" in blas else ""
        facts[f"BLAS in {owner}"] = f"{blas['internal_api']} {blas['version']}{kernels}"
    if mkl := re.search(r"Math Kernel Library Version ([\d.]+)", torch.__config__.show()):
        facts["BLAS in torch"] = f"MKL {mkl[1]}"
    variables = [f"{k}={v}" for k, v in os.environ.items() if k.startswith(_RELEVANT_VARIABLES)]
    if variables:
        facts["Environment"] = " ".join(sorted(variables))
    if "OPENBLAS_CORETYPE" in os.environ:
        facts["Warning"] = "OPENBLAS_CORETYPE can slow the peers; unset it for a fair comparison"
    return facts


def _blas_libraries() -> dict[str, dict[str, str]]:
    found = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return {blas["filepath"]: blas for blas in found}


# Importing batched_linalg loads nothing, so any other BLAS that appears later came with Julia.
_LOADED_BY_PEERS = frozenset(_blas_libraries())


def _owner(path: str) -> str:
    if Path(path).name.startswith("libmkl"):
        return "the package mkl"
    if path not in _LOADED_BY_PEERS:
        return "Julia"
    folder = Path(path).parent.name
    return folder.removesuffix(".libs") if folder.endswith(".libs") else Path(path).name


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()
