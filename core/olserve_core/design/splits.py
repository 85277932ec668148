"""Which rows train and which test, in each resample. A repeat's draw depends on the seed and its number."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from olserve_core.design import Design
from olserve_core.design.factors import label_of
from olserve_core.design.groups import group_codes
from olserve_core.errors import InputError, listing
from olserve_core.limits import MAX_RESAMPLES

Method = Literal["holdout", "kfold", "loo", "time", "bootstrap"]
FoldLabel = int | float | str

_OPTIONS = {
    "holdout": ("test_fraction", "validation_fraction", "repeats", "stratify"),
    "kfold": ("folds", "repeats", "fold_column", "stratify"),
    "loo": (),
    "time": ("folds", "time_column"),
    "bootstrap": ("resamples",),
}
_MOST_STRATA = 10
"""A number or date with more values than this is stratified by its quantiles."""


@dataclass(frozen=True)
class Scheme:
    """How to resample. An option that the method does not use must stay at its default."""

    method: Method = "kfold"
    folds: int = 10
    repeats: int = 1
    fold_column: str | None = None
    group: str | None = None
    stratify: str | None = None
    time_column: str | None = None
    test_fraction: float = 0.3
    validation_fraction: float | None = None
    resamples: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        _require(self.method in _OPTIONS, f"method must be one of {listing(_OPTIONS)}.")
        for option in self.given - {"method", "group", "seed", *_OPTIONS[self.method]}:
            users = " or ".join(method for method, options in _OPTIONS.items() if option in options)
            _require(False, f"{option} does not apply to {self.method}. Leave it out, or use {users}.")
        _require(self.folds >= 2, "folds must be 2 or more.")
        _require(min(self.repeats, self.resamples) >= 1, "repeats and resamples must be 1 or more.")
        _require(self.seed >= 0, "seed must be 0 or more.")
        _require(0 < self.test_fraction < 1, "test_fraction must be between 0 and 1, such as 0.3.")
        _require(
            self.validation_fraction is None or 0 < self.validation_fraction < 1 - self.test_fraction,
            "validation_fraction must be above 0, and with test_fraction it must leave rows to train on.",
        )
        _require(
            self.validation_fraction is None or self.repeats == 1,
            "The test rows of a three-way split are used once. Leave out repeats or validation_fraction.",
        )
        _require(
            self.fold_column is None or not self.given & {"repeats", "stratify"},
            "fold_column fixes the folds, so they cannot be repeated or stratified. Leave one out.",
        )
        _require(
            self.method != "time" or self.time_column is not None,
            "The method time needs time_column: the date or number that orders the rows.",
        )
        require_few(self.repeats * (self.folds if "folds" in _OPTIONS[self.method] else 1), "splits")
        require_few(self.resamples, "resamples")

    @property
    def scores_training(self) -> bool:
        """Whether each split's fit is also scored on its own training rows."""
        return self.method in ("holdout", "bootstrap")

    @property
    def given(self) -> set[str]:
        """The options that differ from their defaults."""
        return {field.name for field in fields(self) if getattr(self, field.name) != field.default}


@dataclass(frozen=True)
class Split:
    """The positions to test, and how often each row trains. With no `counts`, all other rows train once."""

    test: np.ndarray
    counts: np.ndarray | None = None


@dataclass(frozen=True)
class Splits:
    """Splits are numbered fold by fold within each repeat. `draw` gives a repeat's, by fold."""

    n_repeats: int
    labels: Sequence[FoldLabel]
    draw: Callable[[int], Callable[[int], Split]]

    def __len__(self) -> int:
        return self.n_repeats * len(self.labels)

    def each(self, numbers: range) -> Iterator[Split]:
        for number in numbers:
            repeat, fold = divmod(number, len(self.labels))
            if fold == 0 or number == numbers.start:
                split_of = self.draw(repeat)
            yield split_of(fold)


def generator(seed: int, number: int) -> np.random.Generator:
    """The random numbers of one repeat or run, wherever and whenever it takes place."""
    return np.random.default_rng([number, seed])


def require_few(n: int, what: str, remedy: str = "Ask for fewer.") -> None:
    if n > MAX_RESAMPLES:
        raise InputError(
            "too_many_resamples", f"That is {n:,} {what}, and the limit is {MAX_RESAMPLES:,}. {remedy}"
        )


def make_splits(scheme: Scheme, design: Design, groups: np.ndarray | None) -> Splits:
    """`groups` numbers each row's group from 0. Whole groups train or test, except by `time`."""
    if scheme.time_column is not None:
        return _forward(scheme, design, scheme.time_column)
    if scheme.fold_column is not None:
        return _given(scheme, design, scheme.fold_column, groups)
    units = _Units(scheme, design, groups)
    if scheme.method == "kfold":
        _require(
            scheme.folds <= units.n,
            f"{scheme.folds:,} folds need as many {units.kind}, and there are {units.n:,}. "
            "Use fewer folds, or the method loo.",
        )
        return Splits(scheme.repeats, range(1, scheme.folds + 1), units.folds)
    least = 2 if scheme.validation_fraction is None else 3
    _require(units.n >= least, f"{scheme.method} needs {least} or more {units.kind}. Add data.")
    if scheme.method == "loo":
        return Splits(1, range(1, units.n + 1), lambda _: _partition(units.by_row(np.arange(units.n))))
    if scheme.method == "bootstrap":
        return Splits(scheme.resamples, [1], lambda repeat: lambda _: units.bootstrap(repeat))
    return Splits(scheme.repeats, [1], lambda repeat: lambda _: units.holdout(repeat)[-1])


def final_split(scheme: Scheme, design: Design, groups: np.ndarray | None) -> Split:
    """The test rows of a three-way split, which `make_splits` keeps from both training and validation."""
    return _Units(scheme, design, groups).holdout(0)[0]


class _Units:
    """The things that are dealt at random: groups if there are any, else rows."""

    def __init__(self, scheme: Scheme, design: Design, groups: np.ndarray | None) -> None:
        self._scheme, self._groups = scheme, groups
        self.n = len(design) if groups is None else int(groups.max()) + 1
        self.kind = "rows" if groups is None else "groups"
        self._strata = None if scheme.stratify is None else _strata(design, scheme.stratify)
        if self._strata is not None and groups is not None:
            self._strata = self._strata[np.unique(groups, return_index=True)[1]]

    def by_row(self, by_unit: np.ndarray) -> np.ndarray:
        return by_unit if self._groups is None else by_unit[self._groups]

    def folds(self, repeat: int) -> Callable[[int], Split]:
        order = self._shuffled(generator(self._scheme.seed, repeat))
        folds = np.empty(self.n, np.int16)
        for fold in range(self._scheme.folds):
            folds[order[fold :: self._scheme.folds]] = fold
        return _partition(self.by_row(folds))

    def bootstrap(self, repeat: int) -> Split:
        drawn = generator(self._scheme.seed, repeat).integers(self.n, size=self.n)
        counts = self.by_row(np.bincount(drawn, minlength=self.n))
        return Split((counts == 0).nonzero()[0], counts)

    def holdout(self, repeat: int) -> list[Split]:
        """The test rows against the rest and, in a three-way split, the validation rows against training."""
        random, scheme = generator(self._scheme.seed, repeat), self._scheme
        order = self._shuffled(random)
        if self._strata is not None:  # space each stratum evenly, so that any stretch holds its share
            strata, sizes = self._strata[order], np.bincount(self._strata)
            ranks = np.arange(self.n) - (np.cumsum(sizes) - sizes)[strata] + random.random(len(sizes))[strata]
            order = order[np.argsort(ranks / sizes[strata], kind="stable")]
        fractions = [scheme.test_fraction, *filter(None, [scheme.validation_fraction])]
        groups, parts, start = self._groups, np.full(self.n, len(fractions), np.int8), 0
        reached = range(1, self.n + 1) if groups is None else np.cumsum(np.bincount(groups)[order]).tolist()
        for part, share in enumerate(np.cumsum(fractions)):
            nearest = _nearest(reached, share * reached[-1]) + 1
            stop = min(max(nearest, start + 1), self.n - len(fractions) + part)
            parts[order[start:stop]], start = part, stop
        parts = self.by_row(parts)
        return [
            Split(np.flatnonzero(parts == part), (parts > part).astype(np.int64) if part else None)
            for part in range(len(fractions))
        ]

    def _shuffled(self, random: np.random.Generator) -> np.ndarray:
        """The units in random order, stratum by stratum."""
        order = random.permutation(self.n)
        return order if self._strata is None else order[np.argsort(self._strata[order], kind="stable")]


def _nearest(ascending: Sequence[int], wanted: float) -> int:
    """The index of the nearest value, or the first of two."""
    above = min(bisect_left(ascending, wanted), len(ascending) - 1)
    return min(max(above - 1, 0), above, key=lambda index: abs(ascending[index] - wanted))


def _partition(folds: np.ndarray) -> Callable[[int], Split]:
    order, edges = np.argsort(folds, kind="stable"), np.append(0, np.cumsum(np.bincount(folds)))
    return lambda fold: Split(order[edges[fold] : edges[fold + 1]])


def _given(scheme: Scheme, design: Design, name: str, groups: np.ndarray | None) -> Splits:
    column = design.source.table[name]
    values, folds = np.unique(_complete(design, name), return_inverse=True)
    _require(len(values) >= 2, f"fold_column '{name}' has only one value. It needs two or more.")
    require_few(len(values), f"folds in '{name}'", "Use a column with fewer values.")
    _require(
        "folds" not in scheme.given or scheme.folds == len(values),
        f"fold_column '{name}' has {len(values):,} folds, not {scheme.folds:,}. Leave out folds.",
    )
    if groups is not None:
        firsts = np.unique(groups, return_index=True)[1][groups]
        if len(strays := np.flatnonzero(folds != folds[firsts])):
            one, other = design.rows[[firsts[strays[0]], strays[0]]] + 1
            raise InputError(
                "group_split",
                f"fold_column '{name}' puts rows {one} and {other} in different folds, though they are of "
                "one group. Give each group one fold, or leave out fold_column.",
            )
    labels: list[FoldLabel] = [
        column.levels[value]
        if column.type == "text"
        else label_of(value, column.type)
        if column.type != "number"
        else int(value)
        if value.is_integer() and abs(value) < 2**53
        else value
        for value in values.tolist()
    ]
    return Splits(1, labels, lambda _: _partition(folds))


def _forward(scheme: Scheme, design: Design, name: str) -> Splits:
    """Cut time into `folds` + 1 periods of about equal rows. Each after the first tests those before it."""
    if design.source.table[name].type not in ("number", "date"):
        raise InputError("wrong_type", f"time_column '{name}' must hold dates or numbers.")
    _, moments, sizes = np.unique(_complete(design, name), return_inverse=True, return_counts=True)
    _require(
        scheme.folds < len(sizes),
        f"{scheme.folds:,} folds need {scheme.folds + 1:,} distinct times, and '{name}' has {len(sizes):,}. "
        "Use fewer folds, or another column.",
    )
    steps = np.arange(scheme.folds)
    wanted = len(design) - (scheme.folds - steps) * (len(design) // (scheme.folds + 1))
    # Equal times stay together, so a cut may have to move to keep every period from being empty.
    slack = np.maximum.accumulate(np.searchsorted(np.cumsum(sizes), wanted) - steps)
    cuts = np.clip(slack, 0, len(sizes) - 1 - scheme.folds) + steps
    periods = np.searchsorted(cuts, moments)

    def split(fold: int) -> Split:
        return Split(np.flatnonzero(periods == fold + 1), (periods <= fold).astype(np.int64))

    return Splits(1, range(1, scheme.folds + 1), lambda _: split)


def _strata(design: Design, name: str) -> np.ndarray:
    """Rows with no value form one stratum."""
    column, codes = design.source.table[name], group_codes(design, name) + 1
    if column.type != "text" and codes.max() > _MOST_STRATA:
        codes = np.searchsorted(np.quantile(codes, np.arange(_MOST_STRATA) / _MOST_STRATA), codes, "right")
    return np.where(column.missing()[design.rows], 0, codes)


def _complete(design: Design, name: str) -> np.ndarray:
    column = design.source.table[name]
    if len(missing := design.rows[column.missing()[design.rows]]):
        raise InputError(
            "missing_value",
            f"'{name}' has no value in rows {listing(missing + 1)}. Fill it in, or fit the model with "
            "a where that leaves those rows out.",
        )
    return column.values[design.rows]


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InputError("invalid_request", message)
