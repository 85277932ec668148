"""Store a table as a dataset, and open it again.

A dataset is cut by columns into parts, each a Parquet file in the database with a copy in the local cache.
So only a few columns at a time are ever held at full width.
"""

import secrets
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from olserve.context import Context
from olserve.datasets.arrays import contiguous, in_open_form
from olserve.datasets.cache import PartCache
from olserve.datasets.decimals import as_decimals
from olserve.datasets.encoding import from_parquet, to_parquet
from olserve.datasets.profiles import profile
from olserve.datasets.reading import FileFormat
from olserve.datasets.reading.source import pool_size
from olserve.datasets.schemas import ColumnProfile, DatasetSummary, StepReport
from olserve.storage.catalog import Draft
from olserve.storage.parts import Part, all_part_keys, part_keys, read_part
from olserve.storage.resources import Reference, Resource
from olserve_core.errors import Notice
from olserve_core.serving import needs_sample

_CELLS_PER_PART = 1_000_000
_OPEN_DATASETS = 16


class _Place(msgspec.Struct):
    link: dict[str, object] | None = None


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
    if is_linked(dataset):
        raise needs_sample("This")
    return context.shared(_OpenTables).open(dataset)


def is_linked(dataset: Resource) -> bool:
    return msgspec.json.decode(dataset.result, type=_Place).link is not None


def tidy_cache(context: Context) -> None:
    cache = context.shared(PartCache)
    cache.remove_abandoned()
    context.shared(_OpenTables).close_idle()
    cache.trim(all_part_keys(context.db))


def drop_deleted_copies(context: Context) -> None:
    """For a full disk. Datasets that are open, or being uploaded, may have to be copied again."""
    context.shared(_OpenTables).close_all()
    context.shared(PartCache).trim(all_part_keys(context.db), grace=0)


class _OpenTables:
    """The datasets that this process has used lately, the latest last. Each takes room on the disk."""

    def __init__(self, context: Context) -> None:
        self._db = context.db
        self._cache = context.shared(PartCache)
        self._max_bytes = context.settings.dataset_cache_bytes
        self._tables: dict[str, _Open] = {}
        self._lock = threading.Lock()

    def open(self, dataset: Resource) -> pa.Table:
        with self._lock:
            entry = self._tables[dataset.id] = self._tables.pop(dataset.id, _Open())
            entry.is_idle = False
        with entry.lock:
            if entry.table is None:
                entry.table = self._load(dataset)
                entry.n_bytes = entry.table.get_total_buffer_size()
                self._close_oldest()
            return entry.table

    def close_idle(self) -> None:
        """Close those that were not used since the last call."""
        with self._lock:
            self._tables = {id: entry for id, entry in self._tables.items() if not entry.is_idle}
            for entry in self._tables.values():
                entry.is_idle = True

    def close_all(self) -> None:
        with self._lock:
            self._tables = {}

    def _close_oldest(self) -> None:
        with self._lock:
            room = self._max_bytes
            for rank, (id, entry) in enumerate(reversed(list(self._tables.items()))):
                room -= entry.n_bytes
                if rank >= _OPEN_DATASETS or (rank and room < 0):
                    del self._tables[id]

    def _load(self, dataset: Resource) -> pa.Table:
        def load(key: str) -> pa.Table:
            if (mapped := self._cache.get(key)) is not None:
                return mapped
            part = from_parquet(read_part(self._db, dataset, key))
            self._cache.put(key, part)
            return part if (mapped := self._cache.get(key)) is None else mapped

        with ThreadPoolExecutor(pool_size()) as pool:
            parts = list(pool.map(load, part_keys(self._db, dataset)))
        self._cache.trim()
        schema = pa.schema(each for part in parts for each in part.schema)
        return pa.table([column for part in parts for column in part.columns], schema=schema)


@dataclass
class _Open:
    table: pa.Table | None = None
    n_bytes: int = 0
    is_idle: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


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

    n_threads = pool_size(table.num_rows)
    with ThreadPoolExecutor(n_threads) as pool:
        for encoded, described in pool.map(
            encode, range(0, table.num_columns, width), buffersize=n_threads + 1
        ):
            profiles += described
            yield encoded
    cache.trim()
