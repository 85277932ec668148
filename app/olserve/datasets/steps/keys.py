"""Columns as keys, for Polars to compare, group and match."""

from collections.abc import Iterable

import pyarrow as pa
lazy import polars as pl

from olserve_core.spellings.words import as_text
from olserve_core.table import Column, as_table


def series_of(column: Column) -> pl.Series:
    """Null if missing. Text is its codes, which sort as its levels do."""
    return pl.Series(pa.array(column.values, mask=column.missing()))


def frame_of(columns: Iterable[Column]) -> pl.DataFrame:
    """Named by position, as Polars would take some names for patterns."""
    return pl.DataFrame({str(position): series_of(column) for position, column in enumerate(columns)})


def compared_columns(table: pa.Table) -> list[Column]:
    """Those that decide whether two rows are alike: all but an index."""
    columns = as_table(table)
    return [columns[name] for name in [n for n in columns.names if n not in columns.index] or columns.names]


def numbers_as_text(numbers: pa.Array) -> pa.DictionaryArray:
    """An id column is numbers in a file whose ids are all short, and text in another."""
    encoded = pa.array(numbers.to_numpy() + 0.0, from_pandas=True).dictionary_encode()
    levels = pa.array(map(as_text, encoded.dictionary.to_pylist()), pa.string())
    return pa.DictionaryArray.from_arrays(encoded.indices, levels)
