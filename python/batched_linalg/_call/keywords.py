"""Checks a call's keywords against the operation's description, and packs them for the core."""

import functools
import itertools
import math
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .containers import Container, Keyed
from .description import Description, Option
from .protocol import core, description_of

_PLAIN_TYPES = frozenset((int, float, bool, str, type(None)))


@dataclass(frozen=True)
class Keywords:
    description: Description
    driver: str
    gives_nan: bool
    # By option, as julia/src/core/description.jl lays them down. One that is absent was not given.
    tables: dict[str, Any]
    labels: list[Hashable] | None  # of the groups

    @functools.cached_property
    def packed(self) -> bytes:
        """Each table after its length."""
        tables = (self.tables.get(name, array("q")) for name in self.description.options)
        parts: list[Any] = []
        for table in tables:  # A long one is copied only once.
            parts += array("q", [len(table)]), table
        return b"".join(parts)

    @functools.cached_property
    def driver_number(self) -> int:
        """The core answers 0 with the drivers that the function has."""
        drivers = list(self.description.drivers)
        return drivers.index(self.driver) + 1 if str(self.driver) in drivers else 0

    @functools.cached_property
    def group_count(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    @functools.cached_property
    def given(self) -> frozenset[str]:
        """The options that do not have their default."""
        options = self.description.options
        return frozenset(
            name
            for name, table in self.tables.items()
            if name in options and (options[name].kind != "CHOICE" or table[0])
        )

    def chosen(self, name: str) -> Any:
        """The value of an option with choices, or None if the operation lacks it."""
        option = self.description.options.get(name)
        return option and option.choices[self.tables.get(name, [0])[0]]

    def for_operation(self, name: str, driver: str | None = None) -> "Keywords":
        """The same, as far as another operation takes them, and with any other `driver`."""
        if (name, driver) not in self._for_operations:
            changed = replace(self, description=description_of(name), driver=driver or self.driver)
            self._for_operations[name, driver] = changed
        return self._for_operations[name, driver]

    @functools.cached_property
    def _for_operations(self) -> dict[Hashable, "Keywords"]:
        return {}

    def repeated(self, times: int, count: int) -> "Keywords":
        """For a truncation of `count` blocks so many `times` in a row, each on its own."""
        tables = {
            name: table * times if len(table) > 1 else table for name, table in self.tables.items()
        }
        if "weights" in tables:
            tables["weights"] = self.tables["weights"] * times
        groups, total = self.tables.get("groups", [1] * count), times * self.group_count
        starts = range(0, total, self.group_count)
        tables["groups"] = array("q", [start + group for start in starts for group in groups])
        return replace(self, tables=tables, labels=list(range(total)))

    def public_error(self, errors: Sequence[object]) -> object:
        return errors[0] if self.labels is None else dict(zip(self.labels, errors, strict=True))


def parse(description: Description, container: Container, given: dict[str, Any]) -> Keywords:
    try:
        return _parse_plain(description, **given)
    except TypeError:
        pass  # a value that is not plain, or an error that is raised again here
    return _parse(description, container, dict(given))


def are_plain(given: Mapping[str, object]) -> bool:
    """Whether these keywords can neither change nor name blocks, and so may be cached."""
    return _PLAIN_TYPES.issuperset(map(type, given.values())) and given.get("groups") is None


@functools.lru_cache(maxsize=128, typed=True)
def _parse_plain(description: Description, /, **given: object) -> Keywords:
    """A run repeats a few sets of keywords, and checking one takes longer than a tiny call."""
    if not are_plain(given):
        raise TypeError("these keywords cannot be cached")
    return _parse(description, Container(0), given)


def refuse_unknown(description: Description, given: Mapping[str, object]) -> None:
    for name in given.keys() - description.options.keys():
        known = ", ".join(description.options)
        raise TypeError(
            f"unexpected keyword argument {name!r}" + f"; there are {known}" * bool(known)
        )


def _parse(description: Description, container: Container, given: dict[str, Any]) -> Keywords:
    """`given` is used up."""
    driver, broadening = given.pop("driver", "auto"), given.pop("broadening", None)
    gives_nan = choice("on_error", given.pop("on_error", "raise"), ("raise", "nan")) == 1
    options = description.options
    refuse_unknown(description, given)
    tables: dict[str, array[Any]] = {}
    labels, groups = None, given.pop("groups", None)
    if groups is not None:
        groups = container.per_block(groups, "groups")
        try:
            labels = list(dict.fromkeys(groups))
        except TypeError as error:
            raise ValueError(f"groups must hold labels that can be dict keys: {error}") from None
        numbers = dict(zip(labels, itertools.count(1)))
        tables["groups"] = array("q", list(map(numbers.__getitem__, groups)))
    if broadening is not None:
        tables["broadening"] = array("d", [nonnegative("broadening", broadening)])
    for name, value in given.items():
        if value is not None or options[name].kind == "CHOICE":
            tables[name] = _table(name, options[name], value, container, groups)
    return Keywords(description, driver, gives_nan, tables, labels)


def _table(
    name: str, option: Option, value: Any, container: Container, groups: list[Hashable] | None
) -> "array[Any]":
    """`groups` has each block's label."""
    if option.kind == "CHOICE":
        # Like NumPy and torch, a capital may be given as a small letter.
        is_letter = isinstance(value, str) and len(value) == 1
        return array("q", [choice(name, value.upper() if is_letter else value, option.choices)])
    if option.kind == "WEIGHTS":
        weights = [nonnegative(name, entry) for entry in container.per_block(value, name)]
        for block, weight in enumerate(weights):
            if not 0 < weight < math.inf:
                label = container.label(block)
                raise ValueError(f"{name} must be positive and finite, not {weight} for {label}")
        return array("d", weights)
    entries, per_block = [value], option.kind == "PER_BLOCK"
    if isinstance(value, Mapping):
        names_blocks = isinstance(container, Keyed) and all(key in value for key in container.keys)
        if groups is not None and not (per_block and names_blocks):
            entries = _by_label(name, value, groups if per_block else dict.fromkeys(groups))
        elif per_block:
            entries = container.per_block(value, name)
        else:
            raise ValueError(f"{name} can be a mapping only with groups; see also block_maxrank")
    elif per_block and isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        entries = container.per_block(value, name)
    return array("d", [core().unset if x is None else nonnegative(name, x) for x in entries])


def _by_label(name: str, given: Mapping[Any, Any], labels: Iterable[Hashable]) -> list[Any]:
    for label in labels:
        if label not in given:
            raise ValueError(f"{name} has no entry for group {label!r}; give one per group")
    return [given[label] for label in labels]


def nonnegative(keyword: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bytes | complex) else float(value)
    except OverflowError:
        number = math.inf if value > 0 else math.nan
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if not number >= 0:
        raise ValueError(f"{keyword} must be a nonnegative number, not {value!r}")
    return number


def choice(keyword: str, value: object, choices: Sequence[object]) -> int:
    try:
        return choices.index(value)
    except (ValueError, RuntimeError):
        names = ", ".join(map(repr, choices))
        raise ValueError(f"{keyword} must be one of {names}, not {value!r}") from None


def flag(keyword: str, value: object) -> bool:
    return value is not False and choice(keyword, value, (False, True)) == 1
