"""Whether a library's private functions still mean what ours do, tried on a tiny input.

A trial's program runs without us, and then with its hooks. If the results differ, each hook runs
alone, so that only the culprits are lost. One that is never called has shown nothing, and is lost.
"""

import threading
import warnings
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..errors import SetupError
from ._report import DeclinedError

Program = Callable[[], Any]

# By the names and the library's functions of a trial: why some of those failed it.
VERDICTS: dict[tuple[tuple[str, Any], ...], dict[str, str]] = {}
_lock = threading.RLock()


class Attempt:
    """One run of a program, in which only the hooks with these names stand in."""

    def __init__(self, names: Collection[str]) -> None:
        self.names, self.served = names, set[str]()

    def call(
        self, name: str, ours: Any, first: Any, original: Any, arguments: Any, keywords: Any
    ) -> Any:
        if name in self.names:
            try:
                result = ours(*first, *arguments, **keywords)
            except DeclinedError:
                pass
            else:
                self.served.add(name)
                return result
        return original(*arguments, **keywords)

    def result_of(self, program: Program) -> Any:
        """The exception, if it raises one."""
        token = ATTEMPT.set(self)
        try:
            with warnings.catch_warnings(action="ignore"):
                return program()
        except SetupError:  # of our core, and no fault of the library's
            raise
        except Exception as error:  # A changed version may fail in any way.
            return error
        finally:
            ATTEMPT.reset(token)


# Other threads go on with their work meanwhile.
ATTEMPT = ContextVar[Attempt | None]("attempt", default=None)


class Trial:
    """The hooks that one `program` tries. It tells `lose` which of them failed, and why."""

    def __init__(self, program: Program, lose: Callable[[dict[str, str]], None]) -> None:
        self._program, self._lose, self._is_due = program, lose, True
        self._originals: dict[str, Any] = {}
        self.passed: Collection[str] = ()

    def add(self, name: str, original: Any) -> None:
        self._originals[name] = original

    def cancel(self) -> None:
        """The hooks no longer stand in, so they cannot be tried."""
        with _lock:
            self._is_due = False

    def run(self) -> Collection[str]:
        """The names that have passed."""
        with _lock:
            if self._is_due:
                if (key := tuple(self._originals.items())) not in VERDICTS:
                    VERDICTS[key] = _failures(self._program, list(self._originals))
                self.passed, self._is_due = self._originals.keys() - VERDICTS[key], False
                self._lose(VERDICTS[key])
        return self.passed


def _failures(program: Program, names: list[str]) -> dict[str, str]:
    expected = Attempt(()).result_of(program)
    if isinstance(expected, Exception):
        return dict.fromkeys(names, f"its trial fails without us: {expected!r}")
    return _culprits(program, expected, names)


def _culprits(program: Program, expected: Any, names: list[str]) -> dict[str, str]:
    attempt = Attempt(names)
    found = attempt.result_of(program)
    if isinstance(found, Exception) or not _agree(found, expected):
        if len(names) > 1:
            alone = (_culprits(program, expected, [name]) for name in names)
            return {name: why for failures in alone for name, why in failures.items()}
        cause = repr(found) if isinstance(found, Exception) else "another result"
        return {names[0]: f"its trial gives {cause}"}
    # One of ours may have hidden the calls of another.
    unseen = [name for name in names if name not in attempt.served]
    if attempt.served and unseen:
        return _culprits(program, expected, unseen)
    return dict.fromkeys(unseen, "its trial does not reach ours")


def _agree(found: Any, expected: Any) -> bool:
    if isinstance(expected, list | tuple):
        is_as_long = isinstance(found, list | tuple) and len(found) == len(expected)
        return is_as_long and all(map(_agree, found, expected))
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind not in "fc":
        return np.array_equal(found, expected)
    tolerance = np.sqrt(np.finfo(expected.dtype).eps) * abs(expected).max(initial=1)
    return found.shape == expected.shape and np.allclose(found, expected, 0, tolerance)
