"""Cells as spans of a block of bytes, which are copied only if they turn out to be text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olserve_core.scanning.words import STRIDE, kernel, put_word, word_at
from olserve_core.spellings.shapes import buffers_of


@dataclass(frozen=True)
class Grid:
    """Cell j of row i is `data[start:stop]`, where `start, stop = spans[firsts[i] + j]`."""

    data: np.ndarray
    spans: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, texts: pa.StringArray) -> "Grid":
        """One column, in which a null is a blank cell."""
        data, bounds = buffers_of(texts.fill_null("") if texts.null_count else texts)
        spans, rows = np.column_stack([bounds[:-1], bounds[1:]]), np.arange(len(texts), dtype=np.int32)
        return cls(np.append(data, np.zeros(STRIDE, np.uint8)), spans, rows)

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Grid":
        return Grid(self.data, self.spans, self.firsts[rows])

    def texts(self, column: int) -> pa.StringArray:
        """Nothing has checked yet that they are UTF-8."""
        bounds, packed = _packed(self.data, self.spans, self.firsts, column)
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(bounds), pa.py_buffer(packed))


@kernel
def _packed(
    data: np.ndarray, spans: np.ndarray, firsts: np.ndarray, column: int
) -> tuple[np.ndarray, np.ndarray]:
    bounds, size = np.zeros(len(firsts) + 1, np.int32), 0
    for row, first in enumerate(firsts):
        size += spans[first + column, 1] - spans[first + column, 0]
        bounds[row + 1] = size
    packed = np.empty(size + 8, np.uint8)
    for row, first in enumerate(firsts):
        for done in range(0, bounds[row + 1] - bounds[row], 8):  # the next cell overwrites any excess
            put_word(packed, bounds[row] + done, word_at(data, spans[first + column, 0] + done))
    return bounds, packed
