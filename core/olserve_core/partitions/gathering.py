"""Bringing some of a partitioned table's rows into memory: all that are picked, or a seeded sample."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from olserve_core.errors import Notice
from olserve_core.partitions.table import PartitionedTable
from olserve_core.progress import Progress, silent
from olserve_core.table import Column, Table

type Picker = Callable[[Table], np.ndarray]
"""Gives the rows of a batch that are wanted."""


@dataclass(frozen=True)
class Gathered:
    """Some columns, and where in the whole table each of their rows is."""

    rows: np.ndarray
    columns: dict[str, Column]

    @classmethod
    def of(cls, batch: Table, rows: np.ndarray) -> Gathered:
        return cls(batch.places(rows), {name: trimmed(batch[name].take(rows)) for name in batch.names})

    @classmethod
    def joined(cls, parts: Sequence[Gathered]) -> Gathered:
        columns = {name: joined([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(np.concatenate([part.rows for part in parts]), columns)

    def table(self, index: Collection[str] = ()) -> Table:
        table = Table(self.columns, len(self.rows), self.columns.__getitem__, index)
        table.origin = self.rows
        return table


def count_rows(
    table: PartitionedTable, names: Collection[str], pick: Picker | None, progress: Progress = silent
) -> list[int]:
    """How many each partition has of the rows that are picked, or of all."""
    if pick is None:
        return [partition.n_rows for partition in table.partitions]
    return list(table.each(partial(_count, pick), names, progress))


def gather(
    table: PartitionedTable,
    names: Collection[str],
    pick: Picker | None,
    counts: Sequence[int],
    most: int,
    seed: int = 0,
    progress: Progress = silent,
) -> Gathered:
    """The picked rows in order, given their `counts`. Of more than `most`, so many are drawn at random."""
    starts = np.cumsum([0, *counts])
    if starts[-1] > most:
        drawn = np.sort(np.random.default_rng(seed).choice(int(starts[-1]), most, replace=False))
    else:
        drawn = np.arange(starts[-1])
    by_partition = np.split(drawn, np.searchsorted(drawn, starts[1:-1]))
    positions = [own - start for own, start in zip(by_partition, starts)]
    parts = [part for parts in table.each(partial(_take, pick), names, progress, positions) for part in parts]
    nothing = Gathered(np.arange(0), {name: table.empty[name] for name in names})
    return Gathered.joined(parts or [nothing])


def sample_notices(subject: str, n_sampled: int, n_rows: int) -> tuple[Notice, ...]:
    """None if the sample has every row."""
    message = f"{subject} from a seeded sample of {n_sampled:,} of the {n_rows:,} rows."
    return (Notice("learned_from_sample", message),) if n_sampled < n_rows else ()


def trimmed(column: Column) -> Column:
    """Without the levels that no row has."""
    if column.type != "text":
        return column
    is_used = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:] > 0
    codes = np.append(np.cumsum(is_used) - 1, -1).astype(np.int32)
    levels = tuple(column.levels[code] for code in np.flatnonzero(is_used).tolist())
    return replace(column, values=codes[column.values], levels=levels)


def joined(columns: Sequence[Column]) -> Column:
    """One after another. Each may have levels of its own."""
    if columns[0].type != "text":
        return replace(columns[0], values=np.concatenate([column.values for column in columns]))
    levels = sorted({level for column in columns for level in column.levels})
    numbers = {level: number for number, level in enumerate(levels)}
    codes = [np.array([*map(numbers.get, each.levels), -1], np.int32)[each.values] for each in columns]
    return replace(columns[0], values=np.concatenate(codes), levels=tuple(levels))


def _count(pick: Picker, batches: Iterator[Table]) -> int:
    return sum(len(pick(batch)) for batch in batches)


def _take(pick: Picker | None, batches: Iterator[Table], positions: np.ndarray) -> list[Gathered]:
    """`positions` ascend, and number the partition's picked rows."""
    parts = []
    while len(positions):
        batch = next(batches)
        rows = np.arange(batch.n_rows) if pick is None else pick(batch)
        inside, later = np.split(positions, [np.searchsorted(positions, len(rows))])
        parts.append(Gathered.of(batch, rows[inside]))
        positions = later - len(rows)
    return parts
