"""Parquet and Arrow, whose numbers stay numbers. The rest is typed from its text, as in any format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from olserve.datasets.reading.header import name_columns
from olserve.datasets.reading.source import Batch, Declared, Limits, Source, array_of, plain_text, unreadable
from olserve.datasets.reading.text import start_of
from olserve_core.spellings.words import tidy
from olserve_core.table import TICKS_PER_DAY, as_printed

_CELLS_PER_BATCH = 2_000_000
_DAYS_PER_MONTH = 365.25 / 12
_FRAME_MAGICS = (0xFD2FB528, 0x184D2204)
"""Those of zstd and LZ4. In an Arrow file, the eight bytes before one give the size that it unpacks to."""


def open_parquet(path: Path, limits: Limits) -> Source:
    with faults_named("Parquet"), pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        schema, metadata = file.schema_arrow, file.metadata
        limits.check_shape(metadata.num_rows, metadata.num_columns)
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        limits.check_bytes(sum(group.total_byte_size for group in groups))
        leaves = [file.schema.column(number) for number in range(metadata.num_columns)]
        intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"}
        texts = text_columns(file)

    def read() -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(
            path,
            read_dictionary=texts,
            pre_buffer=False,
            buffer_size=2**16,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        ) as file:
            yield from file.iter_batches(_batch_rows(len(leaves)))

    return source_of("Parquet", schema, read, intervals)


def text_columns(file: pq.ParquetFile) -> list[str]:
    """Those that can be read as dictionaries, so that a long text in a million rows takes the room of one."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    names = set(file.schema_arrow.names)
    return [
        leaf.path
        for number, leaf in enumerate(map(file.schema.column, range(file.metadata.num_columns)))
        if leaf.physical_type == "BYTE_ARRAY"
        and leaf.logical_type.type in ("STRING", "NONE")
        and leaf.path in names
        and not any("DELTA" in way for group in groups for way in group.column(number).encodings)
    ]


def open_arrow(path: Path, limits: Limits) -> Source:
    words = np.memmap(path, "<u4", "r", shape=(path.stat().st_size // 8, 2))
    is_frame = (words[1:, 0] == _FRAME_MAGICS[0]) | (words[1:, 0] == _FRAME_MAGICS[1])
    limits.check_bytes(
        sum(size for size in words[:-1][is_frame].view("<u8").ravel().tolist() if size < 2**48)
    )
    with faults_named("Arrow"):
        opener = pa.ipc.open_file if start_of(path).startswith(b"ARROW1") else pa.ipc.open_stream
        table = opener(pa.memory_map(str(path))).read_all()
        limits.check_shape(*table.shape)
        table.validate(full=True)
    return source_of("Arrow", table.schema, lambda: table.to_batches(_batch_rows(table.num_columns)), set())


def _batch_rows(width: int) -> int:
    return max(_CELLS_PER_BATCH // max(width, 1), 4096)


@contextmanager
def faults_named(format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0].rpartition("': ")[2][:200].rstrip(".")  # without the path
        is_whole = isinstance(error, pa.ArrowNotImplementedError | pa.ArrowCapacityError)
        is_whole |= any(words in reason.lower() for words in ("not yet implemented", "crypt", "supported"))
        fault = "uses a feature that olserve cannot read" if is_whole else "is cut off or damaged"
        raise unreadable(f"The {format} file {fault} ({reason}). Write it again.") from None


def source_of(
    format: str, schema: pa.Schema, read: Callable[[], Iterable[pa.RecordBatch]], intervals: set[str]
) -> Source:
    with faults_named(format):
        fields = list(leaves_of(schema))
        header = name_columns([field.name for field in fields])
    declared = dict(zip(header.names, _declarations(fields, schema, intervals)))
    unusable: dict[str, str] = {}

    def cells(name: str, field: pa.Field, column: pa.Array) -> pa.Array:
        try:
            if name not in unusable:
                found = _days(column) if field.name in intervals else cells_of(column)
                _note_levels(declared[name], found)
                return found
        except pa.ArrowException, ArithmeticError, ValueError:
            unusable[name] = "binary data" if "binary" in str(field.type) else str(field.type)[:60]
        return pa.nulls(len(column), pa.int8())

    def batches(as_text: object) -> Iterator[Batch]:
        with faults_named(format):
            for batch in read():
                yield Batch(
                    dict(zip(header.names, map(cells, header.names, fields, flattened(batch.columns))))
                )

    return Source(format.lower(), batches, header.warnings, unusable=unusable, declared=declared)


def leaves_of(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """A struct's fields are columns of their own, such as `home.area`."""
    for field in fields:
        yield from leaves_of(field.flatten()) if pa.types.is_struct(field.type) else [field]


def flattened(columns: Iterable[pa.Array]) -> Iterator[pa.Array]:
    for column in columns:
        yield from flattened(column.flatten()) if pa.types.is_struct(column.type) else [column]


def _declarations(fields: list[pa.Field], schema: pa.Schema, intervals: set[str]) -> Iterator[Declared]:
    index, categories = set(), set()
    with suppress(ValueError, LookupError, TypeError):  # no metadata from pandas, or not in its form
        frame = schema.pandas_metadata
        index = {name for name in frame["index_columns"] if isinstance(name, str)}
        categories = {each["field_name"] for each in frame["columns"] if each["pandas_type"] == "categorical"}
    is_from_r = b"r" in (schema.metadata or {})
    for field in fields:
        kind = field.type
        is_category = field.name in categories or (
            pa.types.is_dictionary(kind) and (kind.ordered or is_from_r)
        )
        is_span = pa.types.is_duration(kind) or pa.types.is_interval(kind) or field.name in intervals
        yield Declared(
            is_index=field.name in index,
            levels={} if is_category else None,
            zone=kind.tz if pa.types.is_timestamp(kind) else None,
            unit="days" if is_span else None,
        )


def _note_levels(declared: Declared, cells: pa.Array) -> None:
    """Parquet keeps the order of text alone, so categories of numbers are in order of size."""
    if declared.levels is None:
        return
    if pa.types.is_dictionary(cells.type):
        declared.levels |= dict.fromkeys(map(tidy, cells.dictionary.drop_null().to_pylist()))
    elif cells.type != pa.string():
        seen = {*declared.levels, *filter(None, map(plain_text, cells.unique().to_pylist()))}
        declared.levels = dict.fromkeys(sorted(seen, key=float))


def cells_of(column: pa.Array) -> pa.Array:
    """Numbers, or text. A column that can be neither raises an error."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return as_printed(column)
    if pa.types.is_dictionary(kind):
        cells = cells_of(column.dictionary)
        is_text = cells.type == pa.string()
        return (
            pa.DictionaryArray.from_arrays(column.indices, cells) if is_text else cells.take(column.indices)
        )
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return _days(column)
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name.startswith("pandas."):
        return pa.array(column.to_pandas().map(str, na_action="ignore"), pa.string(), from_pandas=True)
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return cells_of(column.storage)
    if pa.types.is_nested(kind) or kind == pa.uuid():
        return array_of(column.to_pylist())
    if pa.types.is_decimal(kind) and kind.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
    texts = (pc.local_timestamp(column) if pa.types.is_timestamp(kind) else column).cast(pa.string())
    if "binary" in str(kind) and pc.match_substring_regex(texts, r"[\x00-\x08\x0e-\x1f]").true_count:
        raise ValueError("not text")
    texts.validate(full=True)
    return texts


def _days(spans: pa.Array) -> pa.Array:
    """Durations and intervals in days, which is also what one date less another gives."""
    if pa.types.is_duration(spans.type):
        return pc.divide(
            spans.cast(pa.int64()).cast(pa.float64(), safe=False), TICKS_PER_DAY[spans.type.unit]
        )
    last, unit = ("<i8", "ns") if pa.types.is_interval(spans.type) else ("<u4", "ms")
    layout = np.dtype([("months", "<i4"), ("days", "<i4"), ("ticks", last)])
    parts = np.frombuffer(spans.buffers()[1], layout, len(spans), spans.offset * layout.itemsize)
    days = parts["months"] * _DAYS_PER_MONTH + parts["days"] + parts["ticks"] / TICKS_PER_DAY[unit]
    return pa.array(days, mask=np.asarray(spans.is_null()))
