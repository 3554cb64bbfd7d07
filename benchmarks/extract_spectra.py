"""Write data/spectra.npz from a directory of original block lists. Absent ones stay as they are."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads


def extract(data: Path) -> dict[str, Any]:
    """The entries of the spectra file, as data/README.md lists them."""
    entries: dict[str, Any] = {"format": workloads.SPECTRA_FORMAT}
    for name in workloads.LISTS:
        if not (data / f"{name}.npz").exists():
            continue
        original = workloads.read_original(name, data)
        spectrum = np.linalg.eigvalsh if name == workloads.EIGH_LIST else workloads.singular_values
        fields = {
            "dtype": original.blocks[0].dtype.name,
            "shapes": np.array([block.shape for block in original.blocks]),
            "values": np.concatenate([spectrum(block) for block in original.blocks]),
            **original.rule,
        }
        entries |= {f"{name}.{key}": value for key, value in fields.items()}
    return entries


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.extract_spectra", description=__doc__
    )
    parser.add_argument("data", type=Path, metavar="DIR", help="holds NAME.npz for each list")
    entries = extract(parser.parse_args().data)
    with np.load(workloads.SPECTRA_FILE) as stored:
        kept = dict(stored) if stored["format"] == workloads.SPECTRA_FORMAT else {}
    np.savez_compressed(workloads.SPECTRA_FILE, **kept | entries)


if __name__ == "__main__":
    main()
