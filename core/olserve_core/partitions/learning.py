"""Learning from partitions. Levels come from all the rows, and knots and centres from a seeded sample."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from olserve_core.design.blueprint import Input, Learned
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.language import LANGUAGE, evaluate, evaluate_condition, evaluate_weights
from olserve_core.design.program import Program
from olserve_core.design.source import Source
from olserve_core.errors import FormulaError, InputError, Notice, listing
from olserve_core.formula import Call, Name, Node, parse_expression, resolve
from olserve_core.limits import MAX_LEVELS
from olserve_core.partitions.gathering import gather
from olserve_core.partitions.table import PartitionedTable, merged, needs_sample
from olserve_core.progress import Progress, silent
from olserve_core.table import Column, Table


@dataclass(frozen=True)
class Expression:
    """With all that it learned from the whole table, as JSON, so that it means the same in every batch."""

    text: str
    columns: tuple[str, ...]
    learned: bytes

    @property
    def known(self) -> Learned:
        return msgspec.json.decode(self.learned, type=Learned)

    def values(self, batch: Table) -> Column:
        node = resolve(parse_expression(self.text), batch.names)
        return batch[node.name] if isinstance(node, Name) else evaluate(node, batch, self.known)

    def weights(self, batch: Table) -> np.ndarray:
        return evaluate_weights(self.text, batch, self.known).values

    def truths(self, batch: Table) -> np.ndarray:
        return evaluate_condition(self.text, batch, self.known).values


@dataclass(frozen=True)
class Where:
    """Picks the rows of a batch for which every condition is true."""

    conditions: tuple[Expression, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for condition in self.conditions for name in condition.columns)

    def __call__(self, batch: Table) -> np.ndarray:
        if not self.conditions:
            return np.arange(batch.n_rows)
        return np.flatnonzero(np.logical_and.reduce([each.truths(batch) == 1 for each in self.conditions]))


def require_usable(batch: Table, names: Iterable[str], rows: np.ndarray) -> None:
    """A column with a suspect code, such as -999, is refused by the first batch whose `rows` hold that."""
    for name in names:
        if refusal := batch[name].refusal_for(rows):
            raise InputError("mixed_column", refusal)


class Learner(Compiler):
    """Whatever a compiler would ask of its rows, this asks in a pass over the columns concerned."""

    def __init__(
        self,
        table: PartitionedTable,
        where: Where,
        known: Learned | None = None,
        progress: Progress = silent,
    ) -> None:
        super().__init__(LANGUAGE, known or Learned(), Source(table.empty))
        self.sampled: dict[str, int] = {}
        """The calls that learned from a sample, each with its size."""
        self._table = table
        self._where = where
        self._progress: Progress = lambda share: progress(0)  # how many passes are to come is not known
        self._sample_size = 0

    def expression(self, text: str) -> Expression:
        """One that does not parse is left for its evaluation to refuse, in the words of its purpose."""
        table = self._table
        if text in table:
            return Expression(text, (text,), b"{}")
        try:
            node = resolve(parse_expression(text), table.names)
        except FormulaError:
            return Expression(text, (), b"{}")
        if "row_number" in node.functions:
            raise needs_sample("row_number()")
        learner = Learner(table, self._where, progress=self._progress)
        if not isinstance(node, Name):
            learner.value(node)
        self.sampled |= learner.sampled
        return Expression(text, node.columns, msgspec.json.encode(learner.learned))

    def narrow(self, condition: str) -> Where:
        """From here on, learn only from the rows that also meet this."""
        learned = self.expression(condition)
        learned.truths(self._table.empty)
        self._where = Where((*self._where.conditions, learned))
        return self._where

    def assume_levels(self, levels: dict[str, tuple[str, ...]]) -> None:
        """Those of some variables, as another pass found them. What was known before stands."""
        self._known = replace(self._known, levels=levels | self._known.levels)

    def warnings(self) -> tuple[Notice, ...]:
        if not self.sampled:
            return ()
        message = (
            f"The knots, centres or other figures of {listing(self.sampled)} come from a seeded sample of "
            f"{min(self.sampled.values()):,} rows, and the extremes. All else uses every row."
        )
        return (Notice("learned_from_sample", message),)

    def learn_numbers(self, node: Node, learn: Callable[[], Iterable[float]]) -> np.ndarray:
        self._sample_size = 0
        numbers = super().learn_numbers(node, learn)
        function = node.function if isinstance(node, Call) else ""
        if self._sample_size and function == "sum":
            raise needs_sample(node.text)
        if self._sample_size and function not in ("min", "max", "range"):
            self.sampled[node.text] = self._sample_size
        return numbers

    def sample(self, node: Node, *steps: int) -> np.ndarray:
        """A sample keeps each step's least and greatest value, so that a range covers every row."""
        table, probe = self._table, self._probe(*steps)
        found = list(table.each(partial(_extremes, probe), probe.columns, self._progress))
        counts = [n for n, _ in found]
        if not any(counts):
            raise node.error("no_rows", f"{node.text} has no values to learn from.")
        room = table.room_for(len(probe.columns))
        drawn = gather(table, probe.columns, probe.finite_rows, counts, room, progress=self._progress).table()
        values = probe.on(drawn, np.arange(drawn.n_rows))
        if sum(counts) <= room:
            return values
        self._sample_size = room
        return np.hstack([values, _outermost(np.hstack([extremes for _, extremes in found]))])

    def distinct(self, node: Node, step: int) -> np.ndarray:
        probe = self._probe(step)
        merge = partial(_within_limit, node.text, np.union1d)
        values = self._table.total(partial(_distinct, probe), probe.columns, merge, self._progress)
        if values is None or not len(values):
            raise node.error("no_rows", f"{node.text} has no values to learn from.")
        return values

    def counts(self, value: Value) -> np.ndarray:
        probe = self._probe(value.step)
        work = partial(_counts, probe, len(value.levels))
        counts = self._table.total(work, probe.columns, progress=self._progress)
        return np.zeros(len(value.levels), np.int64) if counts is None else counts

    def compute(self, *steps: int) -> np.ndarray:
        raise needs_sample("A price model's formula")

    def cells(self, node: Name, most: int) -> Counter[str]:
        raise needs_sample("A price model's formula")

    def level_counts(self, name: str) -> tuple[Column, np.ndarray]:
        work = partial(_level_counts, self._where, name)
        merge = partial(_within_limit, name, _updated)
        counts = self._table.total(work, (name, *self._where.columns), merge, self._progress) or Counter()
        levels = tuple(sorted(counts))
        column = replace(self._table.empty[name], levels=levels)
        return column, np.array([counts[level] for level in levels], np.int64)

    def _probe(self, *steps: int) -> _Probe:
        program = self.build(steps)
        inputs = {feed.column: self.learned.inputs[feed.column] for feed in program.feeds}
        return _Probe(self._where, program, inputs, program.locate(steps))


@dataclass(frozen=True)
class _Probe:
    """Some registers of a program, to be computed in the rows that `where` picks."""

    where: Where
    program: Program
    inputs: dict[str, Input]
    registers: np.ndarray

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.inputs, *self.where.columns

    def on(self, batch: Table, rows: np.ndarray) -> np.ndarray:
        return Source(batch).bind(self.program, self.inputs).compute(rows, self.registers)

    def finite_values(self, batch: Table) -> np.ndarray:
        values = self.on(batch, self.where(batch))
        return values[:, np.isfinite(values).all(axis=0)]

    def finite_rows(self, batch: Table) -> np.ndarray:
        rows = self.where(batch)
        return rows[np.isfinite(self.on(batch, rows)).all(axis=0)]


def _extremes(probe: _Probe, batches: Iterable[Table]) -> tuple[int, np.ndarray]:
    """How many rows are finite, and the outermost of them."""
    found = ((values.shape[1], _outermost(values)) for values in map(probe.finite_values, batches))
    total = merged(lambda a, b: (a[0] + b[0], _outermost(np.hstack([a[1], b[1]]))), found)
    assert total
    return total


def _outermost(values: np.ndarray) -> np.ndarray:
    return values[:, np.append(values.argmin(axis=1), values.argmax(axis=1))] if values.size else values


def _distinct(probe: _Probe, batch: Table) -> np.ndarray:
    return np.sort(pa.array(probe.finite_values(batch)[0] + 0.0).unique())


def _counts(probe: _Probe, n_levels: int, batch: Table) -> np.ndarray:
    return np.bincount(probe.finite_values(batch)[0].astype(np.intp), minlength=n_levels)[:n_levels]


def _level_counts(where: Where, name: str, batch: Table) -> Counter[str]:
    column = batch[name]
    counts = np.bincount(column.values[where(batch)] + 1, minlength=len(column.levels) + 1)[1:]
    return Counter({level: n for level, n in zip(column.levels, counts.tolist()) if n})


def _updated(counts: Counter[str], more: Counter[str]) -> Counter[str]:
    counts = counts.copy()
    counts.update(more)
    return counts


def _within_limit[T: (Counter[str], Sequence, np.ndarray)](
    name: str, merge: Callable[[T, T], T], some: T, others: T
) -> T:
    if len(levels := merge(some, others)) > MAX_LEVELS:
        message = f"{name} has over {MAX_LEVELS:,} values, which is too many levels. Leave it out."
        raise InputError("too_many_coefficients", message)
    return levels
