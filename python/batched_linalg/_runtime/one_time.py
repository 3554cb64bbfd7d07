"""Slow steps that one process does for all: announced, under a file lock, and safe to kill."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def announce(message: str) -> None:
    if sys.stderr is not None:
        print(f"batched_linalg: {message}", file=sys.stderr, flush=True)


@contextmanager
def exclusively(lock_file: Path, task: str) -> Iterator[None]:
    """Hold a lock that ends with its process. Raises OSError if the directory is read-only."""
    import filelock  # slow to import, and seldom needed

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(lock_file)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(timeout=0))
        except filelock.Timeout:
            announce(f"waiting for another process that is {task}")
            stack.enter_context(lock.acquire(poll_interval=0.25))
        yield


def run(command: Sequence[str], environment: Mapping[str, str] | None = None) -> str | None:
    """Run `command` in silence. Return None if it succeeds, and else the end of its output."""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its children too
            raise
    if process.returncode == 0:
        return None
    return f"{output.decode(errors='replace')[-3000:].strip()}\n(exit status {process.returncode})"
