"""Standing in for the functions of a library, here a made-up one."""

import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg.interop.cache import cached
from batched_linalg.interop.hooks import DeclinedError, Hook, Report, standing_in


@pytest.fixture
def library():
    module = types.ModuleType("library")
    module._double = lambda x: 2 * x
    module._halve = lambda x: x / 2
    module.both = lambda x: [module._double(x), module._halve(x)]
    return module


def enabled(library, double=lambda _, x: x + x):
    def trial():
        return library.both(3.0)

    hooks = [
        Hook("doubling", library, "_double", double, trial),
        Hook("halving", library, "_halve", lambda _, x: 0.5 * x, trial, pays=lambda x: x > 10),
    ]
    return standing_in(hooks, Report())


def test_the_report_counts_the_users_calls_alone(library):
    with enabled(library) as report:
        assert [library.both(4), library.both(12)] == [[8, 2], [24, 6]]
    assert report.served == {"doubling": 2, "halving": 1}
    assert (report.declined, report.lost) == ({("halving", "few or small blocks"): 1}, {})


CHANGES = {
    "it is missing": None,
    r"it takes \(y\)": lambda y: 2 * y,
    r"it takes \(x, times\)": lambda x, times=2: times * x,
    "its trial gives another result": lambda x: 3 * x,
}


@pytest.mark.parametrize(("reason", "changed"), CHANGES.items(), ids=CHANGES)
def test_a_changed_function_loses_only_its_hook(library, reason, changed):
    library._double, renamed = changed, changed or library._double
    if changed is None:
        library.both = lambda x: [renamed(x), library._halve(x)]
    with (
        pytest.warns(RuntimeWarning, match=f"library._double \\({reason}") as caught,
        enabled(library) as report,
    ):
        assert [library.both(12), library.both(12)] == 2 * [[renamed(12), 6]]
    assert len(caught) == 1 and list(report.lost) == ["library._double"]
    assert report.served == {"halving": 2} and "Lost: library._double" in str(report)


def test_a_hook_that_the_trial_never_reaches_is_not_trusted(library):
    library.both = lambda x: [2 * x, library._halve(x)]
    with pytest.warns(RuntimeWarning, match="does not reach"), enabled(library) as report:
        assert list(report.lost) == ["library._double"]


def test_a_hook_with_nothing_to_compare_it_with_is_lost(library):
    library._double = lambda x: x / (x - 3)
    with pytest.warns(RuntimeWarning, match="fails without us"), enabled(library) as report:
        assert library._double(4) == 4 and "library._double" in report.lost


def test_a_hook_that_fails_is_lost(library):
    with (
        pytest.warns(RuntimeWarning, match="AttributeError"),
        enabled(library, lambda _, x: x.gone),
    ):
        assert library._double(1) == 2


def test_an_object_that_a_hook_does_not_know_goes_to_the_library(library, monkeypatch):
    monkeypatch.undo()
    with enabled(library, lambda _, x: 2 * x.real) as report:
        assert library._double("a") == "aa"
    assert report.declined == {("doubling", "other arguments (AttributeError)"): 1}


def test_a_core_that_cannot_start_is_no_verdict(library):
    def double(_, x):
        if is_broken:
            raise bl.SetupError("no Julia")
        return x + x

    with warnings.catch_warnings(action="error"), enabled(library, double) as report:
        is_broken = True
        with pytest.raises(bl.SetupError):
            library.both(1)
        is_broken = False
        assert library.both(1) == [2, 0.5] and report.served["doubling"] == 1


def test_the_trial_runs_once_for_all_threads_and_contexts(library):
    tried = []

    def double(_, x):
        tried.append(x == 3)
        if x < 0:
            raise DeclinedError
        return x + x

    for _ in range(2):
        with enabled(library, double) as report, ThreadPoolExecutor(4) as threads:
            assert list(threads.map(library._double, [-1, *range(4, 30)])) == [-2, *range(8, 60, 2)]
    assert sum(tried) == 1 and not report.declined


def test_a_class_method_gets_its_class_and_is_put_back(library):
    class Base:
        @classmethod
        def name(cls):
            return cls.__name__

    library.Base, child, own = Base, type("Child", (Base,), {}), vars(Base)["name"]
    hook = Hook("naming", library, "Base.name", lambda _, cls: cls.__name__, lambda: child.name())
    with standing_in([hook], Report()), standing_in([hook], Report()) as report:
        assert child.name() == child().name() == "Child" and report.served["naming"] == 2
    assert vars(Base)["name"] is own


def test_a_cached_value_follows_its_owners_identity():
    owner, equal = [1], [1]
    first = cached("key", lambda: np.zeros(1), owner)
    assert cached("key", lambda: np.ones(1), owner) is first
    assert cached("key", lambda: np.ones(1), equal) is not first
