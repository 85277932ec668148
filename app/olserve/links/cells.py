"""A batch of a linked file's cells, as the column that the link's sample showed it to be."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.reading.columnar import cells_of
from olserve.datasets.reading.source import plain_text
from olserve_core.errors import InputError
from olserve_core.spellings import ColumnType, read_cell
from olserve_core.spellings.cells import missing_values
from olserve_core.spellings.words import EXACT_INTEGERS, MISSING, NULL_MARKERS, tidy_all
from olserve_core.table import Column, Reading, as_table


@dataclass(frozen=True)
class LinkedColumn:
    """`field` is its name in the files, or in their folders' names."""

    name: str
    field: str
    type: ColumnType
    reading: Reading
    is_forced: bool = False

    def missing(self, n_rows: int) -> Column:
        values = np.full(n_rows, -1, np.int32) if self.type == "text" else np.full(n_rows, np.nan)
        return Column(self.type, values, reading=self.reading)

    def read(self, cells: pa.Array) -> Column:
        if cells.null_count == len(cells):
            return self.missing(len(cells))
        is_native = pa.types.is_boolean(cells.type) if self.type == "boolean" else False
        if self.type == "date":
            is_native = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
        if not is_native:
            cells = cells_of(cells)
            is_native = self.type == "number" and _is_numeric(cells.type)
        column = self._native(cells) if is_native else self._spelled(cells.dictionary_encode())
        return replace(column, reading=self.reading)

    def _native(self, cells: pa.Array) -> Column:
        if cells.type in (pa.int64(), pa.uint64()) and has_long_ids(*pc.min_max(cells).as_py().values()):
            message = f"it has ids that are too long for a number. Link it with ?type={self.name}:text."
            raise InputError("invalid_value", message)
        column = _column_of(cells)
        if codes := missing_values(self.type, self.reading.spelling):
            return replace(column, values=np.where(np.isin(column.values, codes), np.nan, column.values))
        return column

    def _spelled(self, cells: pa.DictionaryArray) -> Column:
        """Each distinct cell is read once."""
        spelling, texts = self.reading.spelling, cells.dictionary
        if pa.types.is_floating(texts.type):
            texts = pa.array(map(plain_text, texts.to_pylist()), pa.string())
        texts = texts.cast(pa.string())
        if self.type != "text":
            distinct = pa.array(map(self._value, texts.to_pylist()), pa.float64())
            return Column(self.type, _column_of(distinct.take(cells.indices)).values)
        if spelling.merged:
            texts = pa.array([read_cell(text, "text", spelling) for text in texts.to_pylist()], pa.string())
        texts = tidy_all(texts.fill_null(""))
        words = ["", *spelling.na, *(() if spelling.keep_na else MISSING | NULL_MARKERS)]
        levels = pc.if_else(pc.is_in(texts, pa.array(words)), None, texts)
        return _column_of(pa.DictionaryArray.from_arrays(cells.indices, levels, safe=False))

    def _value(self, text: str | None) -> float | str | None:
        """As in an upload, a cell that does not fit is missing only if the type was asked for."""
        try:
            return read_cell(text, self.type, self.reading.spelling)
        except InputError as error:
            if self.is_forced:
                return None
            remedy = f"Link it with ?type={self.name}:{self.type} to read such cells as missing."
            raise InputError("invalid_value", f"{error.message} {remedy}") from None


def has_long_ids(low: float, high: float) -> bool:
    return max(-low, high) >= EXACT_INTEGERS


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _column_of(cells: pa.Array) -> Column:
    if cells.type == pa.float64():
        return Column("number", cells.to_numpy(zero_copy_only=False))
    return as_table(pa.table({"cells": cells}))["cells"]
