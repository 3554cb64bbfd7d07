"""Factor the blocks of a DMRG step, check the result, and time it beside a NumPy loop."""

from __future__ import annotations

import batched_linalg as bl
import numpy as np

from benchmarks import checks, markdown, timing, workloads


def main() -> None:
    workload = workloads.load("dmrg_cylinder_u1u1z4")
    blocks, maxrank = workload.blocks, workload.rule["maxrank"]
    shapes = sorted((block.shape for block in blocks), key=np.prod)
    print(
        f"A DMRG step on a Hubbard cylinder: {len(blocks)} {blocks[0].dtype} blocks in "
        f"{len(set(shapes))} shapes, from {shapes[0]} to {shapes[-1]}.\n"
        "The first call starts Julia; after an installation it also compiles, for a few minutes.",
        flush=True,
    )

    print("\n    U, S, Vh = batched_svd_compact(blocks)\n")
    residuals = checks.check("svd_compact", workload, bl.batched_svd_compact(blocks))
    print(f"Worst residuals, in units of max(m, n) ε (LAPACK's tests allow {checks.CONTRACT:g}):")
    for kind, size in residuals.items():
        print(f"  {kind:<15}{size:.2f}")

    print(f"\n    U, S, Vh, error = batched_svd_trunc(blocks, maxrank={maxrank})\n")
    truncated = bl.batched_svd_trunc(blocks, maxrank=maxrank)
    checks.check("svd_trunc", workload, truncated)
    print(
        f"Kept {sum(map(len, truncated.S))} of {sum(map(min, shapes))} values; "
        f"the others have norm {truncated.error:.2e}.\n"
    )

    calls = {
        "NumPy loop": lambda: [np.linalg.svd(block, full_matrices=False) for block in blocks],
        "batched_svd_compact": lambda: bl.batched_svd_compact(blocks),
        "batched_svd_trunc": lambda: bl.batched_svd_trunc(blocks, maxrank=maxrank),
    }
    seconds = timing.race({name: timing.Contender(call) for name, call in calls.items()})
    rows = [
        [name, markdown.duration(time), markdown.ratio(seconds["NumPy loop"] / time)]
        for name, time in seconds.items()
    ]
    print(markdown.table(["Call", "Time", "Speed-up"], rows))
    print("\n`make bench` compares with the fastest of NumPy, SciPy and torch, threads included.")


if __name__ == "__main__":
    main()
