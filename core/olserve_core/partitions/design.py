"""A design whose rows lie in partitions. It serves the same estimators as one in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any, NoReturn

import numpy as np

from olserve_core.design import Design
from olserve_core.design.compiler import Compiler
from olserve_core.design.source import Source
from olserve_core.errors import Notice
from olserve_core.formula import Term
from olserve_core.moments import Moments, cross_products
from olserve_core.moments.accumulating import plain_moments
from olserve_core.partitions.applying import RowRule, Stencil
from olserve_core.partitions.gathering import Gathered, gather
from olserve_core.partitions.keys import Folds
from olserve_core.partitions.learning import Learner, Where
from olserve_core.partitions.table import PartitionedTable, needs_sample
from olserve_core.progress import Progress, silent
from olserve_core.table import Table


@dataclass(frozen=True)
class PartitionedRows:
    """The rows that a `rule` picks, less any folds that are `left_out`. Passes read only the `columns`."""

    table: PartitionedTable
    columns: tuple[str, ...]
    rule: RowRule
    counts: Sequence[int]
    """The rule's rows in each partition."""
    few: Gathered
    log_weights: float
    warnings: tuple[Notice, ...]
    heartbeat: Callable[[], None]
    """Called during a pass that has no listener, so that it too can be cancelled."""
    left_out: tuple[tuple[Folds, int], ...] = ()


class PartitionedDesign(Design):
    """Its layout and shifts are those of a `pilot`, a design on a few rows. Its `moments` may be known.

    Whatever asks for its rows, weights or columns is refused.
    """

    _rows: PartitionedRows
    _pilot: Design
    _moments: Moments | None

    def __init__(self, rows: PartitionedRows, pilot: Design, moments: Moments | None = None) -> None:
        vars(self).update(layout=pilot.layout, shift=pilot.shift, exact_shift=pilot.exact_shift)
        vars(self).update(source=Source(rows.table), _rows=rows, _pilot=pilot, _moments=moments)

    def __getattr__(self, name: str) -> NoReturn:
        raise needs_sample("This") if name in Design.__dataclass_fields__ else AttributeError(name)

    def __len__(self) -> int:
        return self._moments.n if self._moments else sum(self._rows.counts)

    def over_parts[T](
        self,
        work: Callable[[Design, Progress], T],
        merge: Callable[[T, T], T] = add,
        progress: Progress = silent,
    ) -> Any:
        rows = self._rows
        if work is plain_moments and self._moments:
            return self._moments
        on_batch = partial(_on_batch, work, rows.rule, rows.left_out, self._stencil)
        return rows.table.total(on_batch, rows.columns, merge, self._listener(progress))

    def compiler(self) -> Compiler:
        return Learner(self._rows.table, Where(), progress=self._listener(silent))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self._rows.warnings

    @property
    def is_weighted(self) -> bool:
        return self._rows.rule.weights is not None

    @property
    def log_weights(self) -> float:
        return self._rows.log_weights

    def glimpse(self) -> Design:
        return self._held(self._rows.few)

    @property
    def fits_in_memory(self) -> bool:
        return sum(self._rows.counts) <= self._room

    def sampled(self) -> Design:
        return self._held(self._gathered)

    def in_memory(self, purpose: str) -> Design:
        if not self.fits_in_memory or self._rows.left_out:
            raise needs_sample(f"With over {self._room:,} rows, {purpose}")
        return self.sampled()

    def with_terms(self, terms: Sequence[Term]) -> Design:
        return PartitionedDesign(self._rows, self._pilot.with_terms(terms))

    def fold_moments(self, folds: Folds, progress: Progress = silent) -> list[Moments]:
        """Those of each fold, in one pass."""
        return self.over_parts(partial(_fold_moments, folds), _add_each, progress)

    def without(self, folds: Folds, fold: int, moments: Moments) -> PartitionedDesign:
        """The rows outside one fold, which have these moments."""
        rows = replace(self._rows, left_out=(*self._rows.left_out, (folds, fold)))
        return PartitionedDesign(rows, self._pilot, moments)

    @cached_property
    def _gathered(self) -> Gathered:
        """The rows of `sampled`."""
        rows = self._rows
        return gather(rows.table, rows.columns, rows.rule, rows.counts, self._room, 0, self._listener(silent))

    @cached_property
    def _stencil(self) -> Stencil:
        return Stencil.of(self)

    @property
    def _room(self) -> int:
        return self._rows.table.room_for(len(self._rows.columns))

    def _held(self, gathered: Gathered) -> Design:
        return self._stencil.apply(self._rows.rule.cases(gathered.table()))

    def _listener(self, progress: Progress) -> Progress:
        heartbeat = self._rows.heartbeat
        return (lambda share: heartbeat()) if progress is silent else progress


def _on_batch[T](
    work: Callable[[Design, Progress], T],
    rule: RowRule,
    left_out: tuple[tuple[Folds, int], ...],
    stencil: Stencil,
    batch: Table,
) -> T | None:
    part = stencil.apply(rule.cases(batch))
    for folds, fold in left_out:
        part = part.take(np.flatnonzero(folds.of(batch, part.rows) != fold))
    return work(part, silent) if len(part) else None


def _fold_moments(folds: Folds, part: Design, progress: Progress) -> list[Moments]:
    numbers = folds.of(part.source.table, part.rows)
    return [cross_products(part.take(np.flatnonzero(numbers == fold))) for fold in range(len(folds))]


def _add_each(some: list[Moments], others: list[Moments]) -> list[Moments]:
    return list(map(add, some, others))
