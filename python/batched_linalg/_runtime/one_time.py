"""Slow steps that one process does for all: announced, under a file lock, and safe to kill."""

import errno
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRESS_SECONDS = 10.0


def announce(message: str) -> None:
    if sys.stderr is not None:
        print(f"batched_linalg: {message}", file=sys.stderr, flush=True)


@contextmanager
def exclusively(lock_file: Path, task: str) -> Iterator[None]:
    """Hold a lock that ends with its process. Raises OSError if the directory is read-only."""
    import fcntl  # not on every platform, and importing the package must work on all

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            announce(f"waiting for another process that is {task}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError as error:
            # Lustre may be mounted without locks. Then each process does the step.
            if error.errno != errno.ENOSYS:
                raise
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child that was forked meanwhile has the file


def run(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    progress: Callable[[bytes], str] = lambda _: "still at work",
) -> str | None:
    """Run `command`. Return None if it succeeds, and else the end of its output.

    In place of that output, announce now and then what `progress` makes of it.
    """
    start = time.monotonic()
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            while True:
                try:
                    output, _ = process.communicate(timeout=PROGRESS_SECONDS)
                    break
                except subprocess.TimeoutExpired as so_far:
                    announce(f"{time.monotonic() - start:.0f} s: {progress(so_far.output or b'')}")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its children too
            raise
    if process.returncode == 0:
        return None
    return f"{output.decode(errors='replace')[-3000:].strip()}\n(exit status {process.returncode})"
