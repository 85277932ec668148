"""A table in partitions, and the one way to make a pass over it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from operator import add
from typing import Any, NoReturn, Protocol

from olserve_core.errors import InputError
from olserve_core.progress import Progress, silent
from olserve_core.table import Table

_MOST_ROWS = 1_000_000
_MOST_CELLS = 20_000_000


class Partition(Protocol):
    """Consecutive rows, which one task reads. It is plain data, so it can be sent to another machine."""

    @property
    def n_rows(self) -> int: ...

    def read(self, names: Collection[str], batch_rows: int | None = None) -> Iterator[Table]:
        """Some columns, in batches that know their `origin`."""


type Runner = Callable[[Callable[..., Any], Sequence[tuple], Progress], Iterator[Any]]
"""Calls a function with each tuple of arguments, anywhere and perhaps twice. Its results come in order."""


class PartitionedTable(Table):
    """Its columns are never at hand, so whatever asks for one is refused.

    `empty` has its columns with no rows. No more than `most_rows` rows are ever gathered in memory.
    """

    def __init__(
        self, empty: Table, partitions: Sequence[Partition], run: Runner, most_rows: int = _MOST_ROWS
    ) -> None:
        super().__init__(empty.names, sum(each.n_rows for each in partitions), _refuse, empty.index)
        self.empty = empty
        self.partitions = partitions
        self._run = run
        self._most_rows = most_rows

    def room_for(self, n_columns: int) -> int:
        """How many rows of so many columns may be gathered."""
        return min(self._most_rows, _MOST_CELLS // max(n_columns, 1))

    def each[T](
        self,
        work: Callable[..., T],
        names: Collection[str],
        progress: Progress = silent,
        extras: Iterable[object] | None = None,
    ) -> Iterator[T]:
        """What `work` makes of each partition's batches, and of its entry in `extras` if there are any."""
        self.require(*names)
        tasks = list(zip(self.partitions) if extras is None else zip(self.partitions, extras))
        return self._run(partial(_read_for, work, tuple(dict.fromkeys(names))), tasks, progress)

    def total[T](
        self,
        work: Callable[[Table], T | None],
        names: Collection[str],
        merge: Callable[[T, T], T] = add,
        progress: Progress = silent,
    ) -> T | None:
        """What `work` makes of every batch, merged in the order of the rows. It may skip one, with None."""
        return merged(merge, self.each(partial(_total_of, work, merge), names, progress))


def merged[T](merge: Callable[[T, T], T], parts: Iterable[T | None]) -> T | None:
    """In a balanced tree, which keeps rounding small, and the cost too where results grow as they merge."""
    pending: list[tuple[int, T]] = []
    for part in parts:
        if part is None:
            continue
        depth = 0
        while pending and pending[-1][0] == depth:
            part = merge(pending.pop()[1], part)
            depth += 1
        pending.append((depth, part))
    total = None
    for _, part in reversed(pending):
        total = part if total is None else merge(part, total)
    return total


def needs_sample(purpose: str) -> InputError:
    return InputError(
        "needs_sample",
        f"{purpose} needs all the rows at once, and this dataset is linked. Derive a stored dataset from it "
        'with the step {"op": "sample", "n": 100000}, and use that.',
    )


def _refuse(name: str) -> NoReturn:
    raise needs_sample("This")


def _read_for[T](work: Callable[..., T], names: Collection[str], partition: Partition, *extra: object) -> T:
    return work(partition.read(names), *extra)


def _total_of[T](
    work: Callable[[Table], T | None], merge: Callable[[T, T], T], batches: Iterator[Table]
) -> T | None:
    return merged(merge, map(work, batches))
