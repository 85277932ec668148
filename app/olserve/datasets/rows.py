"""A dataset's rows as JSON records, CSV or Parquet."""

import io
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from olserve.datasets.arrays import TEXT, without_nan
from olserve.datasets.decimals import as_decimals
from olserve_core.spellings.words import EXACT_INTEGERS

MAX_PAGE_CELLS = 2_000_000
_JSON_BATCH_CELLS = 50_000
_FILE_BATCH_CELLS = 2_000_000
_FORMULA = r"'*(?:\s*[-=+@＝＋－＠]|[\t\r])"
"""Text that has apostrophes already gets one more, so that an upload can take exactly one away."""


def as_json(table: pa.Table) -> bytes:
    names, pieces = table.column_names, []
    for batch in _batches(table, _JSON_BATCH_CELLS):
        columns = [_plain(column).to_pylist() for column in batch.columns]
        pieces.append(msgspec.json.encode([dict(zip(names, row)) for row in zip(*columns)])[1:-1])
    return b"[%b]" % b",".join(pieces)


def as_csv(table: pa.Table) -> Iterator[bytes]:
    yield _csv_lines([_defused(pa.array([name])) for name in table.column_names])
    for batch in _batches(table, _FILE_BATCH_CELLS):
        columns = [_defused(_plain(c)) if c.type == TEXT else _plain(c) for c in batch.columns]
        columns = [_unmistakable(c) if c.type == pa.float64() else c for c in columns]
        if len(columns) == 1:  # or a missing value would be a blank line, which readers skip
            columns = [columns[0].cast(pa.string()).fill_null("NA")]
        yield _csv_lines(columns)


def as_parquet(table: pa.Table) -> Iterator[bytes]:
    schema = pa.schema((f.name, pa.string() if f.type == TEXT else f.type) for f in table.schema)
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for batch in _batches(table, _FILE_BATCH_CELLS):
            writer.write_batch(pa.record_batch(list(map(without_nan, batch.columns)), schema=schema))
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def _batches(table: pa.Table, n_cells: int) -> list[pa.RecordBatch]:
    return [batch for batch in table.to_batches(max(n_cells // table.num_columns, 100)) if len(batch)]


def _plain(column: pa.Array) -> pa.Array:
    """Whole numbers as integers, so that an id is not written as 7.1293e+9; and dates in ISO form."""
    if column.type == TEXT:
        return column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        seconds = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
        return pc.replace_substring(seconds, " ", "T")
    if column.type == pa.float64():
        values = np.nan_to_num(column.to_numpy())
        is_whole = ((values == np.floor(values)) & (np.abs(values) < EXACT_INTEGERS)).all()
        return without_nan(column).cast(pa.int64() if is_whole else pa.float64())
    return column.cast(pa.string()) if pa.types.is_date(column.type) else column


def _defused(texts: pa.Array) -> pa.Array:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run as a formula."""
    is_formula = pc.match_substring_regex(texts, f"^{_FORMULA}")
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def without_defusing(texts: pa.StringArray) -> pa.StringArray:
    """The texts of a CSV file, as they were before this or any other program defused them."""
    if not pc.starts_with(texts, "'").true_count:
        return texts
    return pc.replace_substring_regex(texts, f"^'({_FORMULA})", r"\1")


def _unmistakable(numbers: pa.Array) -> pa.Array:
    """Beside whole numbers, 1.125 could be read as over a thousand, and 1.1250 cannot."""
    values = numbers.drop_null().to_numpy()
    found = as_decimals(values, most_places=3)
    if not found or found.places < 3 or np.abs(values).max() >= 1000:
        return numbers
    is_whole = found.integers % 1000 == 0
    is_doubtful = is_whole.any() and (is_whole | (found.integers % 10 != 0)).all()
    return numbers.cast(pa.decimal128(9, 4)) if is_doubtful else numbers


def _csv_lines(columns: list[pa.Array]) -> bytes:
    sink = io.BytesIO()
    batch = pa.record_batch(columns, names=[""] * len(columns))
    pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue()
