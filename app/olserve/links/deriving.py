"""The steps of `derive` that bring a linked dataset down to a stored one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from olserve.datasets.reading import Limits
from olserve.datasets.schemas import Aggregate, Drop, Filter, Sample, Select, Step
from olserve.datasets.steps import single
from olserve.datasets.steps.aggregate import (
    aggregate,
    as_summary,
    keys_of,
    require_type,
    summarised,
    summary_call,
)
from olserve.datasets.steps.outcome import Outcome, table_of
from olserve_core.errors import Notice
from olserve_core.serving import (
    Expression,
    Learner,
    PartitionedTable,
    Where,
    count_rows,
    gather,
    joined,
    needs_sample,
    require_usable,
    trimmed,
)
from olserve_core.table import Column, Table, as_table

_MOST_CELLS = 50_000_000
_PARTIALS = {"mean": ("sum", "count"), "sum": ("sum",), "count": ("count",), "min": ("min",), "max": ("max",)}

type _Columns = dict[str, Column]


class View:
    """A linked dataset after some steps that only choose rows and columns. Nothing is held but counts."""

    def __init__(self, table: PartitionedTable, limits: Limits) -> None:
        self._table = table
        self._most_cells = min(_MOST_CELLS, limits.max_bytes // 2)
        self._learner = Learner(table, Where())
        self._where = Where()
        self._counts = count_rows(table, (), None)
        self._empty = table_of({name: table.empty[name] for name in table.names}, [])

    def __len__(self) -> int:
        return sum(self._counts)

    def apply(self, step: Step) -> tuple[View | pa.Table, Outcome]:
        """What the next step works on, and what to report of this one."""
        self._learner.sampled.clear()
        match step:
            case Filter():
                outcome = self._filter(step)
            case Select() | Drop():
                outcome = (
                    single.select(self._empty, step)
                    if isinstance(step, Select)
                    else single.drop(self._empty, step)
                )
                self._empty = outcome.table
            case Sample():
                outcome = self._sample(step)
            case Aggregate():
                outcome = self._aggregate(step)
            case _:
                raise needs_sample(f"Before a sample or an aggregate, {step.op}")
        outcome = replace(outcome, warnings=[*outcome.warnings, *self._learner.warnings()])
        return outcome.table if isinstance(step, Sample | Aggregate) else self, outcome

    def stored(self, warnings: list[Notice], most: int | None = None, seed: int = 0) -> pa.Table:
        """The rows that are left, or a sample of so many."""
        return table_of(self._gather(self._empty.column_names, most or len(self), seed), warnings)

    def _filter(self, step: Filter) -> Outcome:
        before, n_before = self._where, len(self)
        self._where = self._learner.narrow(step.where)
        condition = self._where.conditions[-1]
        as_table(self._empty).require(*condition.columns)
        found = list(self._table.each(partial(_truths, before, condition), self._where.columns))
        self._counts = [n_true for n_true, _ in found]
        return Outcome(self._empty, n_dropped=n_before - len(self), n_missing=sum(n for _, n in found))

    def _sample(self, step: Sample) -> Outcome:
        warnings = [single.sample_too_large(len(self))] if step.n > len(self) else []
        table = self.stored(warnings, step.n, step.seed)
        return Outcome(table, warnings, n_dropped=len(self) - len(table))

    def _gather(self, names: Sequence[str], most: int, seed: int = 0) -> _Columns:
        n_rows = min(most, len(self))
        self._require_room(n_rows, len(names), f"Keeping {n_rows:,} rows")
        pick = self._where if self._where.conditions else None
        read = (*names, *self._where.columns)
        columns = gather(self._table, read, pick, self._counts, most, seed).columns
        return {name: columns[name] for name in names}

    def _require_room(self, n_rows: int, n_columns: int, purpose: str) -> None:
        if n_rows * n_columns > self._most_cells:
            raise needs_sample(purpose)

    def _aggregate(self, step: Aggregate) -> Outcome:
        """Each batch gives sums, counts and extremes by group, which merge. A median needs all the values."""
        by = keys_of(self._empty, step)
        calls = {name: summary_call(text) for name, text in step.columns.items()}
        arguments: dict[str, Expression] = {}
        samples: _Columns = {}
        for name, call in calls.items():
            for argument in call.arguments:
                arguments[name] = self._learner.expression(argument.text)
                samples[name] = arguments[name].values(as_table(self._empty))
                require_type(call, samples[name])
        names = list(dict.fromkeys([*by, *(name for each in arguments.values() for name in each.columns)]))
        functions = {name: call.function for name, call in calls.items()}
        if "median" in functions.values():
            self._require_room(len(self), len(names), f"With {len(self):,} rows, median()")
            return aggregate(table_of(self._gather(names, len(self)), []), step)
        partials = [(kind, name) for name, function in functions.items() for kind in _PARTIALS[function]]
        work = partial(_partials, self._where, by, [(kind, arguments.get(name)) for kind, name in partials])
        room = self._most_cells // (len(by) + len(partials))
        merge = partial(_merged, len(by), [kind for kind, _ in partials], room)
        found = self._table.total(work, (*names, *self._where.columns), merge)
        assert found is not None
        totals = dict(zip(partials, found[len(by) :]))
        columns = {
            name: replace(each, reading=self._table.empty[name].reading) for name, each in zip(by, found)
        }
        for name, function in functions.items():
            columns[name] = _finished(
                function, samples.get(name), *(totals[k, name] for k in _PARTIALS[function])
            )
        warnings: list[Notice] = []
        return Outcome(table_of(columns, warnings), warnings)


def _truths(before: Where, condition: Expression, batches: Iterator[Table]) -> tuple[int, int]:
    """How many of the rows that were kept so far meet a condition, and in how many it is missing."""
    n_true = n_missing = 0
    for batch in batches:
        truths = condition.truths(batch)[before(batch)]
        n_true += int(np.count_nonzero(truths == 1))
        n_missing += int(np.count_nonzero(np.isnan(truths)))
    return n_true, n_missing


def _partials(
    where: Where, by: list[str], partials: list[tuple[str, Expression | None]], batch: Table
) -> list[Column]:
    rows = where(batch)
    columns = [batch[name].take(rows) for name in by]
    for kind, argument in partials:
        require_usable(batch, argument.columns if argument else (), rows)
        column = argument.values(batch).take(rows) if argument else Column("number", np.zeros(len(rows)))
        columns.append(Column("number", column.values) if kind == "sum" else column)
    return list(map(trimmed, summarised(columns, len(by), [kind for kind, _ in partials])))


def _merged(
    n_keys: int, kinds: list[str], room: int, some: list[Column], others: list[Column]
) -> list[Column]:
    columns = [joined(pair) for pair in zip(some, others)]
    columns = summarised(columns, n_keys, ["sum" if kind == "count" else kind for kind in kinds])
    if len(columns[0].values) > room:
        raise needs_sample(f"With over {room:,} groups, aggregate")
    return columns


def _finished(function: str, source: Column | None, total: Column, count: Column | None = None) -> Column:
    if source is None or function in ("min", "max"):
        return total if source is None else replace(total, reading=replace(source.reading, is_index=False))
    with np.errstate(invalid="ignore"):
        figures = total.values if count is None else total.values / count.values
    return as_summary(function, replace(source, reading=replace(source.reading, is_index=False)), figures)
