"""Where Julia reads the core's sources."""

import shutil
from collections.abc import Sequence
from pathlib import Path

_PYTHON_PACKAGE = Path(__file__).resolve().parents[1]


def directory() -> Path:
    in_wheel = _PYTHON_PACKAGE / "julia"
    return (in_wheel if in_wheel.is_dir() else _PYTHON_PACKAGE.parents[1] / "julia").resolve()


def is_clone() -> bool:
    return not directory().is_relative_to(_PYTHON_PACKAGE)


def digest(*folders: Path) -> str:
    """Of the files' names and contents."""
    import hashlib  # slow to import, and the bundled route has no use for it

    state = hashlib.blake2b(digest_size=8)
    for folder in folders:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            state.update(bytes(path.relative_to(folder)) + b"\0" + path.read_bytes() + b"\0")
    return state.hexdigest()


def lasting_directory(depots: Sequence[Path]) -> Path:
    """Julia knows compiled code by its sources' paths and, before 1.11, their times.

    So all installations of the same sources use one copy in a depot. A clone is used in place, and
    shares its compiled code with `julia --project`. Raises OSError if the copy cannot be made.
    """
    original = directory()
    if is_clone():
        return original
    name = Path("batched-linalg", digest(original))
    for depot in depots:
        if (depot / name).is_dir():
            return (depot / name).resolve()
    import tempfile  # as slow to import

    copy = depots[0] / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        unfinished = Path(shutil.copytree(original, Path(scratch, "julia")))
        for path in (unfinished, *unfinished.rglob("*")):
            path.chmod(path.stat().st_mode | 0o200)  # the installation may be read-only
        try:
            unfinished.rename(copy)
        except OSError:
            if not copy.is_dir():  # else another process was first
                raise
    return copy.resolve()
