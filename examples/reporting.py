"""What the examples' command lines share: progress on stderr, the result on stdout, and a plot."""

import argparse
import importlib.util
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def plot_file(text: str) -> Path:
    """Refuses before the run what would fail after it."""
    if importlib.util.find_spec("matplotlib") is None:
        raise argparse.ArgumentTypeError("needs matplotlib: run `pip install matplotlib`")
    path = Path(text)
    if path.suffix not in (".png", ".pdf", ".svg") or not path.parent.is_dir():
        raise argparse.ArgumentTypeError("name a .png, .pdf or .svg file in an existing directory")
    return path


def command_line(description: str | None, chi: int, steps: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--chi", type=positive, default=chi, help="states kept in the environment")
    parser.add_argument("--steps", type=positive, default=steps, help="stop after so many at most")
    parser.add_argument("--plot", type=plot_file, metavar="FILE", help="draw convergence, spectrum")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def progress(step: int, **figures: float) -> None:
    columns = "".join(f"  {name} {value:<16.10g}" for name, value in figures.items())
    print(f"step {step:4d}{columns}".rstrip(), file=sys.stderr, flush=True)


def report(
    options: argparse.Namespace,
    result: Mapping[str, Any],
    convergence: tuple[str, Sequence[float]],
    spectra: Mapping[int, Any],
) -> None:
    """Print the result. Draw the named measure of convergence, and the spectrum of each charge."""
    if not result["converged"]:
        print(f"not converged after {result['steps']} steps", file=sys.stderr)
    lines = "\n".join(f"{name:<10} {value}" for name, value in result.items())
    print(json.dumps(result) if options.json else lines)
    if options.plot:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        figure = Figure(figsize=(9, 3.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        name, history = convergence
        left.plot(range(1, len(history) + 1), history)
        left.set(xlabel="step", ylabel=name, yscale="log")
        for charge, values in spectra.items():
            right.plot([charge] * len(values), abs(values), "_", markersize=18, color="C0")
        right.set(xlabel="charge", ylabel="corner spectrum", yscale="log", xmargin=0.3)
        right.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figure.savefig(options.plot)
