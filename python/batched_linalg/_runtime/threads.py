"""Let any number of Python threads call the core.

Julia adopts each thread that calls it and never lets go: an ended thread keeps 8 MB of address
space, and the 32,768th crashes the process. A run that opens a thread pool in every step gets
there. So only the first threads are adopted, and later ones hand their calls to helper threads.

Under juliacall all of them do. Its Julia stops threads by making them fault, also one that is just
ending, and only during a call are we sure that the fault is handled. `collector.py` has the rest.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from .session import Session

if TYPE_CHECKING:
    from .collector import SharedCollector

ADOPTION_LIMIT = 512


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class _Helper:
    """A persistent thread that works for one other thread at a time."""

    def __init__(self) -> None:
        # Functions to call, and their outcomes. Either side may call the other, and then waits.
        self._to_helper: SimpleQueue[Any] = SimpleQueue()
        self._to_client: SimpleQueue[Any] = SimpleQueue()
        serve = partial(_serve_until_reply, self._to_helper, self._to_client)
        threading.Thread(target=serve, name="batched_linalg", daemon=True).start()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._to_helper.put(partial(function, *arguments))
        return _serve_until_reply(self._to_client, self._to_helper)

    def call_client(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._to_client.put(partial(function, *arguments))
        return _serve_until_reply(self._to_helper, self._to_client)


def _serve_until_reply(inbox: SimpleQueue[Any], outbox: SimpleQueue[Any]) -> Any:
    while callable(message := inbox.get()):
        try:
            outbox.put((message(), None))
        except BaseException as error:
            outbox.put((None, error))
        del message  # or an idle helper would keep the last call's arrays alive
    value, raised = message
    if raised is not None:
        raise raised
    return value


class _ClientHooks:
    """Runs the hooks on the calling thread, where torch keeps its stream and its modes."""

    def __init__(self, helper: _Helper, hooks: object) -> None:
        self._helper, self._hooks = helper, hooks

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._helper.call_client, getattr(self._hooks, name))


class Threads:
    """Decides which threads Julia adopts."""

    def __init__(self, session: Session, collector: "SharedCollector | None") -> None:
        """There is a `collector` under juliacall."""
        self._session, self._collector = session, collector
        self._adopted = 0
        self._exiting = False
        self._forget_helpers()
        os.register_at_fork(after_in_child=self._forget_helpers)
        if collector is not None:
            collector.handle_faults()
            atexit.register(self._end_calls)  # runs before juliacall's own, which came first

    def _forget_helpers(self) -> None:
        self._idle: list[_Helper] = []
        self._in_call: set[int] = set()

    def admit(self) -> bool:
        """Return whether this thread may call the core itself, now and later."""
        if self._session.knows_this_thread():
            return True
        # The main thread has to be in the call to see Ctrl-C.
        is_full = self._adopted >= ADOPTION_LIMIT or self._collector is not None
        if is_full and not on_main_thread():
            return False
        (self._collector or self._session).adopt_this_thread()
        self._adopted += 1
        return True

    def delegate(self, entry_point: Callable[..., int], *arguments: object) -> int:
        """Call `entry_point` for a thread that was not admitted."""
        *job, hooks, results = arguments
        with self._helper_until_exit() as helper:
            call = partial(entry_point, *job, _ClientHooks(helper, hooks), results)
            return int(self._run_on(helper, call))

    def run_job(self, function: Callable[[], Any]) -> Any:
        """Like `run`, for a call that releases the GIL, and that an exit has to wait for."""
        if self.admit():
            return function()
        with self._helper_until_exit() as helper:
            return self._run_on(helper, function)

    def _run_on(self, helper: _Helper, function: Callable[[], Any]) -> Any:
        if self._collector is None:
            return helper.call(function)
        return helper.call(self._collector.run, function)

    @contextmanager
    def _helper_until_exit(self) -> Iterator[_Helper]:
        self._in_call.add(threading.get_ident())
        try:
            if not self._exiting:
                with self._helper() as helper:
                    yield helper
        finally:
            self._in_call.discard(threading.get_ident())
        if self._exiting:
            raise SystemExit  # which ends a daemon thread in silence

    def run(self, function: Callable[[], Any]) -> Any:
        """Call `function` on a thread that Julia knows."""
        if self.admit():
            return function()
        with self._helper() as helper:
            return self._run_on(helper, function)

    @contextmanager
    def _helper(self) -> Iterator[_Helper]:
        try:
            helper = self._idle.pop()
        except IndexError:
            helper, collector = _Helper(), self._collector
            helper.call(collector.adopt_helper if collector else self._session.adopt_this_thread)
        try:
            yield helper
        finally:
            self._idle.append(helper)

    def _end_calls(self) -> None:
        self._exiting = True
        if self._in_call:
            from . import core  # see the package's docstring

            core.abandon_calls(self._session)
        while self._in_call:
            time.sleep(0.001)
