"""From the results of `benchmarks.gpu`, refit the GPU's cost model and rewrite docs/gpu.md.

It needs the Julia of a development install, and no GPU.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import gpu_costs, gpu_tables, publish
from benchmarks.gpu_journal import Journal

ROOT = publish.ROOT
PAGE = ROOT / "docs/gpu.md"
MODEL = ROOT / "julia/src/operations/factorization/gpu/fitted.jl"
_COLUMNS = (*gpu_costs.Probe._fields, "method", "seconds")


def refitted(journal: Journal) -> str:
    """The text of fitted.jl."""
    machine, timings = journal.results("machine")["description"], journal.results("costs").values()
    table = "".join("\t".join(str(timing[key]) for key in _COLUMNS) + "\n" for timing in timings)
    setup = [sys.executable, "-m", "batched_linalg", "setup"]
    julia = subprocess.check_output(setup, text=True).strip()
    script = ROOT / "benchmarks/fit_gpu_costs.jl"
    source = f"one {machine['device']} with {machine['cores']} CPU cores"
    command = [julia, f"--project={ROOT}", "-O0", "--startup-file=no", script]
    command += [str(machine["processors"]), source]
    return subprocess.check_output(command, input=table, encoding="utf-8")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_publish", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=ROOT / "build/gpu_results")
    parser.add_argument("--into", type=Path, help="write both files to this folder instead")
    options = parser.parse_args(arguments)
    journal = Journal(options.results)
    machine = journal.results("machine").get("description")
    if machine is None:
        parser.error(f"{options.results} has no results; pass the --out of benchmarks.gpu")
    if machine["is_simulated"] and not options.into:
        parser.error("these results are from a rehearsal; pass --into with a scratch folder")

    def write(path: Path, text: str) -> None:
        target = options.into / path.name if options.into else path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
        print(f"Wrote {target}.")

    page = PAGE.read_text(encoding="utf-8")
    write(PAGE, publish.fill(page, {"gpu": gpu_tables.figures(journal)}))
    try:
        write(MODEL, refitted(journal))
    except subprocess.CalledProcessError:
        print("The cost model stays as it is.", file=sys.stderr)
        return 1
    print("The figures are of the model before this fit. Build a wheel, and measure `auto` again.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
