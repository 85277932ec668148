"""Rows that the full fit cannot price: what is wrong with each, and which terms could still serve."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import chain, filterfalse, islice

import numpy as np

from olserve_core.design import Layout
from olserve_core.design.factors import makes_factor
from olserve_core.errors import InputError, Notice, did_you_mean, listing, nearest
from olserve_core.formula import Role
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.prediction.cells import ABSENT, Cells, why_invalid

_MISSPELLING = 0.74
"""Near enough for two swapped letters in four."""
_CHUNK = 4096
_MOST_STRANGERS = 10_000
"""Of a row's extra fields, those searched for a misspelling."""


class Fault(IntEnum):
    NONE = 0
    NULL = 1
    UNSEEN = 2
    ABSENT = 3
    INVALID = 4
    UNDEFINED = 5


_IN_BRIEF = {Fault.NULL: "null", Fault.UNSEEN: "unseen level", Fault.ABSENT: "absent"}


@dataclass(frozen=True)
class Gap:
    """One pattern of faults: those of input columns, and the variables that are lost or undefined.

    Of the lost variables, those that only have a level which training never saw are `unseen`.
    """

    faults: dict[str, Fault]
    lost: frozenset[str]
    unseen: frozenset[str]
    undefined: tuple[str, ...]
    lost_terms: frozenset[str]

    @property
    def reducible(self) -> bool:
        return not self.undefined and Fault.INVALID not in self.faults.values()

    @cached_property
    def absent(self) -> tuple[str, ...]:
        return tuple(name for name, fault in self.faults.items() if fault == Fault.ABSENT)

    @cached_property
    def unseen_columns(self) -> list[str]:
        return [name for name, fault in self.faults.items() if fault == Fault.UNSEEN]

    def in_brief(self) -> str:
        names = dict.fromkeys((*self.unseen_columns, *self.faults))
        return listing([f"{name} ({_IN_BRIEF[self.faults[name]]})" for name in names], 10)


class Inspector:
    def __init__(
        self,
        layout: Layout,
        dataset_columns: tuple[str, ...],
        common_levels: Callable[[str], Collection[str]],
    ) -> None:
        """Only `common_levels` are ever suggested."""
        self._common_levels = cache(common_levels)
        self._layout, self._inputs, self._columns = (
            layout,
            layout.blueprint.learned.inputs,
            set(dataset_columns),
        )
        program = layout.program
        self._unseen = np.array(
            [len(self._inputs[f.column].levels or ()) if not f.test else 0 for f in program.feeds], float
        )
        self._unseen[self._unseen == 0] = np.nan
        self._variables = [variable for variable in layout.variables if variable.steps]
        self._steps = _registers(layout, [variable.steps for variable in self._variables])
        self._probes = _registers(layout, [variable.probes for variable in self._variables])
        self._gap = lru_cache(1024)(self._interpret)

    def group(self, feeds: np.ndarray, rows: np.ndarray, most: int | None) -> Iterator[tuple[Gap, list[int]]]:
        """The rows, grouped by what is wrong with them, in at `most` so many groups."""
        groups: dict[bytes, list[int]] = {}
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            for row, pattern in zip(chunk.tolist(), self._patterns(feeds[chunk])):
                groups.setdefault(pattern.tobytes(), []).append(row)
            if most is not None and len(groups) > most:
                raise InputError(
                    "too_many_reductions",
                    f"The rows lack fields in more than {most:,} different ways, and each way needs a fit of "
                    "its own. Split the request, or score a stored dataset.",
                )
        return ((self._gap(pattern), members) for pattern, members in groups.items())

    def error(self, gap: Gap, cells: Cells, row: int, advice: str = "") -> Notice:
        """Why a row is not priced. It names every faulty field, and its code is that of the worst."""
        faults = sorted(gap.faults.items(), key=lambda item: (item[1] != Fault.UNSEEN, -item[1]))
        parts = [f"{text} is undefined for this row." for text in gap.undefined]
        strangers = self._strangers(gap, cells, row)
        parts += [self._describe(name, fault, cells, row, strangers) for name, fault in faults[:10]]
        missing = any(fault != Fault.UNSEEN for _, fault in faults)
        code = "invalid_value" if not gap.reducible else "missing_field" if missing else "unseen_level"
        return Notice(code, " ".join([*parts, advice]).strip())

    def has_misspelling(self, gap: Gap, cells: Cells, row: int) -> bool:
        strangers = self._strangers(gap, cells, row)
        unsent = (name for name in gap.absent if name not in cells.fields(row))  # a null may count as absent
        return bool(strangers) and any(_misspelling(name, strangers) for name in unsent)

    def _strangers(self, gap: Gap, cells: Cells, row: int) -> tuple[str, ...]:
        """The row's fields that training did not have, if it also lacks one."""
        fields = cells.fields(row) if gap.absent else ()
        return tuple(islice(filterfalse(self._columns.__contains__, fields), _MOST_STRANGERS))

    def _patterns(self, feeds: np.ndarray) -> np.ndarray:
        """For each row, a fault for each feed and then for each variable."""
        x, n, feeds = self._layout.program.execute(feeds), len(feeds), feeds.T
        patterns = np.zeros((len(feeds) + len(self._variables), n), np.uint8)
        by_feed, by_variable = patterns[: len(feeds)], patterns[len(feeds) :]
        by_feed[np.isnan(feeds)] = Fault.NULL
        by_feed[feeds == self._unseen[:, None]] = Fault.UNSEEN
        by_feed[np.abs(feeds) > MAX_MAGNITUDE] = Fault.INVALID
        by_feed[feeds == ABSENT] = Fault.ABSENT
        for fault, (registers, starts) in ((Fault.UNSEEN, self._steps), (Fault.UNDEFINED, self._probes)):
            by_variable[~np.logical_and.reduceat(np.abs(x[registers]) <= MAX_MAGNITUDE, starts)] = fault
        return np.ascontiguousarray(patterns.T)

    def _interpret(self, pattern: bytes) -> Gap:
        feeds = self._layout.program.feeds
        given = {feed.column: Fault(fault) for feed, fault in zip(feeds, pattern) if fault}
        faults = {name: fault for name, fault in given.items() if fault >= Fault.ABSENT}
        lost, unseen, undefined = set(), set(), []
        for variable, fault in zip(self._variables, pattern[len(feeds) :]):
            causes = {name: given[name] for name in variable.inputs if name in given}
            if fault or any(cause >= Fault.ABSENT for cause in causes.values()):
                lost.add(variable.node.text)
                if fault == Fault.UNDEFINED and not causes and not makes_factor(variable.node):
                    undefined.append(variable.node.text)
                else:
                    faults |= causes or dict.fromkeys(variable.inputs, Fault.UNSEEN)
                if fault == Fault.UNSEEN and set(causes.values()) <= {Fault.UNSEEN}:
                    unseen.add(variable.node.text)
        lost_terms = frozenset(  # a random factor prices an unseen level at the mean
            term.label
            for term in self._layout.terms
            if term.term.key & lost - (unseen if term.role == Role.RANDOM else set())
        )
        return Gap(faults, frozenset(lost), frozenset(unseen), tuple(undefined), lost_terms)

    def _describe(self, name: str, fault: Fault, cells: Cells, row: int, strangers: tuple[str, ...]) -> str:
        known = self._inputs[name]
        if fault == Fault.ABSENT:
            return (strangers and _misspelling(name, strangers)) or f"'{name}' is missing."
        if fault == Fault.NULL:
            return f"'{name}' is null."
        value = cells.raw(row, name)
        if fault == Fault.INVALID:
            return f"'{name}': {why_invalid(value, known)}"
        levels = self._common_levels(name) if known.levels else ()
        hint = did_you_mean(str(value), levels) if len(levels) <= 200 else ""
        return f"'{name}' has the level '{str(value)[:80]}', which training never saw.{hint}"


def _registers(layout: Layout, steps: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """Those of each variable's steps in turn, and where each variable's start."""
    return layout.program.locate(chain(*steps)), np.cumsum([0, *map(len, steps)])[:-1]


@lru_cache(256)
def _misspelling(name: str, strangers: tuple[str, ...]) -> str | None:
    sent = nearest(name, strangers, _MISSPELLING)
    return sent and f"'{name}' is missing, and '{sent[:80]}' looks like a misspelling of it."
