"""For writing an adapter: standing in for a library's functions, each after a trial.

docs/writing-an-adapter.md has an example.
"""

import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce, wraps
from itertools import zip_longest
from typing import Any, NamedTuple

from .._call.thread_count import thread_count
from ._imports import once_imported
from ._report import DeclinedError, Report
from ._trials import ATTEMPT, Program, Trial

__all__ = ["DeclinedError", "Hook", "Report", "once_imported", "standing_in"]

# For each function that is replaced now: the library's own, and then the replacements as they came.
_layers: dict[tuple[Any, str], list[Any]] = {}
_originals = weakref.WeakKeyDictionary[Any, Any]()  # by replacement
_lock = threading.RLock()
# Signs of an object that a hook did not foresee. The library may know it, so the run goes on.
_SURPRISES: tuple[type[Exception], ...] = (AttributeError, TypeError, LookupError)


class Hook(NamedTuple):
    """A function of ours in place of a library's.

    Attributes:
        step: What the report calls it.
        module, name: Where the library's function is. The name may have dots.
        ours: Takes `threads` and then the library's parameters, under its names unless they are
            positional-only. It raises a `DeclinedError` to let the library's function run.
        trial: A tiny program that leads the library to this function. It returns numbers, arrays
            or lists of such, which must not change when ours stands in.
        wraps: Whether `ours` takes the library's function before all else.
        aliases: Other modules that hold the function under the same name.
        pays: Tells from the library's arguments whether a call is large enough for us to gain. It
            should be quick. A trial does not ask it, and does not run until it says yes.
    """

    step: str
    module: Any
    name: str
    ours: Callable[..., Any]
    trial: Program
    wraps: bool = False
    aliases: Iterable[Any] = ()
    pays: Callable[..., object] | None = None


@contextmanager
def standing_in(
    hooks: Iterable[Hook], report: Report, threads: int | None = None
) -> Iterator[Report]:
    """Within this context, and in all threads, the hooks are called in place of the library.

    One is lost, with a warning, if the library's function is missing or has other parameters, or
    if it fails its trial. That runs before its first call, once in a process.
    """
    thread_count(threads)  # refuses a wrong one now, not in the middle of a run
    trials, unfit = dict[Program, Trial](), dict[str, str]()
    with ExitStack() as stack:
        for hook in hooks:
            *path, attribute = hook.name.split(".")
            owner = reduce(lambda parent, name: getattr(parent, name, None), path, hook.module)
            found, name = getattr(owner, attribute, None), f"{hook.module.__name__}.{hook.name}"
            if not callable(found):
                unfit[name] = "it is missing"
                continue
            is_of_class = isinstance(inspect.getattr_static(owner, attribute, None), classmethod)
            found = found.__func__ if is_of_class else found
            original = _originals.get(found, found) if inspect.isfunction(found) else found
            parameters = inspect.signature(original).parameters
            if not _takes(hook, list(parameters)):
                unfit[name] = f"it takes ({', '.join(parameters)})"
                continue
            trial = trials.setdefault(hook.trial, Trial(hook.trial, lambda x: _lose(report, x)))
            trial.add(name, original)
            replacement: Any = _replacement(hook, name, original, trial, threads, report)
            replacement = classmethod(replacement) if is_of_class else replacement
            for holder in (owner, *(x for x in hook.aliases if hasattr(x, attribute))):
                stack.enter_context(_replaced(holder, attribute, replacement))
        _lose(report, unfit)
        report._pending += [trial.run for trial in trials.values()]
        try:
            yield report
        finally:
            for trial in trials.values():
                trial.cancel()


def _takes(hook: Hook, theirs: list[str]) -> bool:
    """Whether ours has these parameters. One with a star and another name takes all the rest."""
    ours = list(inspect.signature(hook.ours).parameters.values())[1 + hook.wraps :]
    for parameter, name in zip_longest(ours, theirs):
        if parameter is None:
            return False
        if parameter.name != name and not (name and parameter.kind is parameter.POSITIONAL_ONLY):
            return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return True


def _lose(report: Report, reasons: dict[str, str]) -> None:
    if reasons:
        report._lost |= reasons
        listed = "; ".join(f"{name} ({reason})" for name, reason in reasons.items())
        message = f"this version's own code runs in place of ours for {listed}"
        warnings.warn(f"batched_linalg: {message}", RuntimeWarning, stacklevel=2)


def _replacement(
    hook: Hook, name: str, original: Any, trial: Trial, threads: int | None, report: Report
) -> Callable[..., Any]:
    step, ours, pays = hook.step, hook.ours, hook.pays
    first, small = (original, threads) if hook.wraps else (threads,), (step, "few or small blocks")

    def served(is_readable: bool, arguments: Any, keywords: Any) -> Any:
        try:
            if name not in trial.passed and name not in trial.run():
                raise DeclinedError("another version")
            if not is_readable:
                raise DeclinedError("other arguments")
            result = ours(*first, *arguments, **keywords)
        except DeclinedError as reason:
            if reason.args:
                report.declined[step, str(reason)] += 1
        except _SURPRISES as error:
            report.declined[step, f"other arguments ({type(error).__name__})"] += 1
        else:
            report.served[step] += 1
            return result
        return original(*arguments, **keywords)

    @wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        """A small run comes here all the time only to be turned away, so that way is short."""
        if (attempt := ATTEMPT.get()) is not None:
            return attempt.call(name, ours, first, original, arguments, keywords)
        try:
            gains, is_readable = pays is None or pays(*arguments, **keywords), True
        except (AttributeError, TypeError, LookupError):
            gains, is_readable = True, False
        if gains:
            return served(is_readable, arguments, keywords)
        report.declined[small] += 1
        return original(*arguments, **keywords)

    _originals[replacement] = original
    return replacement


@contextmanager
def _replaced(owner: Any, name: str, replacement: object) -> Iterator[None]:
    """Contexts may overlap, as in threads. The latest that is still open decides."""
    with _lock:
        original = inspect.getattr_static(owner, name, getattr(owner, name))
        layers = _layers.setdefault((owner, name), [original])
        layers.append(replacement)
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        with _lock:
            layers.remove(replacement)
            setattr(owner, name, layers[-1])
            if len(layers) == 1:
                del _layers[owner, name]
