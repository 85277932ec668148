"""Store a table as a dataset, and open it again.

A dataset is cut by columns into parts, each a Parquet file in the database with a copy in the local cache.
So only a few columns at a time are ever held at full width.
"""

import secrets
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa

from olserve.context import Context
from olserve.datasets.arrays import contiguous, in_open_form
from olserve.datasets.cache import PartCache
from olserve.datasets.encoding import from_parquet, to_parquet
from olserve.datasets.profiles import profile
from olserve.datasets.reading import FileFormat
from olserve.datasets.schemas import ColumnProfile, DatasetSummary, StepReport
from olserve.datasets.threads import map_ahead
from olserve.storage.catalog import Draft
from olserve.storage.parts import Part, all_part_keys, part_keys, read_part
from olserve.storage.resources import Reference, Resource
from olserve_core.errors import Notice
from olserve_core.scanning.decimals import as_decimals

_CELLS_PER_PART = 1_000_000
_OPEN_DATASETS = 16


def dataset_draft(
    context: Context,
    table: pa.Table,
    warnings: Sequence[Notice] = (),
    source: Resource | None = None,
    steps: Sequence[StepReport] = (),
    file: FileFormat | None = None,
) -> Draft:
    """A new dataset, for `catalog.store` or a job's `Creation`. A missing number may be null or NaN."""
    summary = DatasetSummary(
        n_rows=table.num_rows,
        columns=[],
        warnings=list(warnings),
        file=file,
        source=Reference.to(source) if source else None,
        steps=list(steps),
    )
    return Draft(summary, _parts(context.shared(PartCache), table, summary.columns))


def open_dataset(context: Context, dataset: Resource) -> pa.Table:
    """The dataset's columns, mapped from the local cache, in the form that `arrays.py` describes."""
    return context.shared(_OpenTables).open(dataset)


def tidy_cache(context: Context) -> None:
    stored = all_part_keys(context.db)
    context.shared(PartCache).trim(stored.intersection)
    # A removed file keeps its room while it is mapped. Opening again also marks a copy as recently used.
    context.shared(_OpenTables).open.cache_clear()


class _OpenTables:
    def __init__(self, context: Context) -> None:
        self._db, self._cache = context.db, context.shared(PartCache)
        self.open = lru_cache(_OPEN_DATASETS)(self._open)

    def _open(self, dataset: Resource) -> pa.Table:
        def restore(key: str) -> pa.Table:
            part = from_parquet(read_part(self._db, dataset, key))
            self._cache.put(key, part)
            return part if (mapped := self._cache.get(key)) is None else mapped

        parts = {key: self._cache.get(key) for key in part_keys(self._db, dataset)}
        if absent := [key for key, part in parts.items() if part is None]:
            parts |= zip(absent, map_ahead(restore, absent))
            self._cache.trim()
        found: list[pa.Table] = list(parts.values())
        schema = pa.schema(field for part in found for field in part.schema)
        return pa.table([column for part in found for column in part.columns], schema=schema)


def _parts(cache: PartCache, table: pa.Table, profiles: list[ColumnProfile]) -> Iterator[Part]:
    """Fills `profiles` on the way, so that profiling and encoding overlap with the database's writes."""
    token, width = secrets.token_hex(12), max(_CELLS_PER_PART // max(table.num_rows, 1), 1)

    def encode(first: int) -> tuple[Part, list[ColumnProfile]]:
        key = f"{token}-{first:07}"
        compact = table.select(range(first, min(first + width, table.num_columns)))
        part = in_open_form(compact)
        cache.put(key, part)
        columns = [contiguous(column) for column in part.columns]
        decimals = [as_decimals(c.to_numpy()) if c.type == pa.float64() else None for c in columns]
        described = list(map(profile, part.schema, columns, decimals))
        return (key, to_parquet(part, decimals, described)), described

    for encoded, described in map_ahead(encode, range(0, table.num_columns, width), table.num_rows):
        profiles += described
        yield encoded
    cache.trim()
