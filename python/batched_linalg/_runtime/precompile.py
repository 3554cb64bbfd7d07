"""The process that compiles the core. Julia's own waiting would hang on most threads."""

import os
from pathlib import Path

from ..errors import SetupError
from . import one_time
from .session import Session

# Each step, and what the output holds once it has begun.
_STEPS = (
    ("reading the sources", b""),
    ("inferring types", b"sources read"),
    ("generating machine code", b"LLVM module"),
)


def settings(cpu: str) -> dict[str, str]:
    """Variables that shorten a compilation for this CPU. The user's own come first."""
    # LLVM makes and frees millions of small objects.
    malloc = ("tcache_count=60000", "top_pad=67108864", "trim_threshold=4000000000", "hugetlb=1")
    chosen = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in malloc)}
    if (os.cpu_count() or 1) in (2, 3):
        chosen["JULIA_IMAGE_THREADS"] = "2"  # by itself, Julia takes half of the cores
    if cpu.startswith("znver"):
        # For AMD's CPUs LLVM would unroll ten times as far as for others, and double the code.
        chosen["JULIA_LLVM_ARGS"] = "-unroll-partial-threshold=50"
    return {**chosen, **os.environ}


def _progress(output: bytes) -> str:
    number = max(number for number, (_, sign) in enumerate(_STEPS, start=1) if sign in output)
    return f"step {number} of {len(_STEPS)}, {_STEPS[number - 1][0]}"


def run(session: Session, code: str, sources: Path, depots: list[Path]) -> None:
    """Run `code` in a Julia like the session's."""
    cpu = session.cpu()
    command = session.evaluate(r'join(Base.julia_cmd().exec, "\n")').split("\n")
    # Julia names a cache file after the active project. With one name for each version of the
    # sources and kind of CPU, none replaces another's file. The project need not exist.
    command += [f"--project={sources / cpu}", "--startup-file=no", "-e", code]
    if session.version().startswith("1.12."):
        command.insert(1, "--compile=min")  # julia/src/precompile.jl says why
    signs = {"BATCHED_LINALG_PROGRESS": "1", "JULIA_IMAGE_TIMINGS": "1"}
    variables = {**settings(cpu), **signs, "JULIA_DEPOT_PATH": ":".join(map(str, depots))}
    one_time.announce(
        f"compiling the Julia core for this CPU ({cpu}) into {depots[0]}. "
        "This takes about a minute, once."
    )
    if failure := one_time.run(command, variables, _progress):
        raise SetupError(
            f"The Julia core did not compile:\n{failure}\n"
            "Mend the cause and run `python -m batched_linalg setup`."
        )
