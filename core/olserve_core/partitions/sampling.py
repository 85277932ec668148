"""A seeded sample of a partitioned table, for work that needs its rows together."""

from collections.abc import Sequence

from olserve_core.design.training import none_kept
from olserve_core.partitions.gathering import count_rows, gather
from olserve_core.partitions.learning import Learner, Where
from olserve_core.partitions.table import PartitionedTable, needs_sample
from olserve_core.progress import Progress, portion
from olserve_core.table import Table


def sample_where(
    table: PartitionedTable, where: str | None, seed: int, progress: Progress, names: Sequence[str] = ()
) -> tuple[Table, int]:
    """Some columns or all, in rows on which `where` can be evaluated as on the whole table.

    Also gives the number of rows that they stand for. If all fit, none is left out.
    """
    pick = None if where is None else Learner(table, Where(), progress=progress).narrow(where)
    names = tuple(dict.fromkeys((*(names or table.names), *(pick.columns if pick else ()))))
    room = table.room_for(len(names))
    if table.n_rows <= room:
        pick = None
    elif pick and pick.conditions[0].known.numbers.keys() - {*_factor_calls(pick)}:
        raise needs_sample(f"With over {room:,} rows, a where that summarises a column")
    counts = count_rows(table, pick.columns if pick else (), pick, portion(progress, 0, 0.2))
    if not any(counts):
        raise none_kept(where)
    drawn = gather(table, names, pick, counts, room, seed, portion(progress, 0.2, 1))
    return drawn.table([name for name in table.index if name in names]), sum(counts)


def _factor_calls(pick: Where) -> list[str]:
    """What these learn is only which levels there are, so it does not change which rows are picked."""
    return [text for text in pick.conditions[0].known.numbers if text.startswith(("factor(", "as.factor("))]
