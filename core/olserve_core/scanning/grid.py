"""Cells as spans of a block of bytes, which are copied only if they turn out to be text."""

import secrets
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olserve_core.scanning.words import STRIDE, helper, kernel, put_word, word_at
from olserve_core.spellings.shapes import buffers_of

_MIXER = np.uint64(secrets.randbits(64) | 1)
"""Unknown to a file's author, so that no file makes the hash table slow. The codes do not depend on it."""


@dataclass(frozen=True)
class Grid:
    """Cell j of row i is `data[start:stop]`, where `start, stop = spans[firsts[i] + j]`."""

    data: np.ndarray
    spans: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, texts: pa.StringArray) -> Grid:
        """One column, in which a null is a blank cell."""
        data, bounds = buffers_of(texts.fill_null("") if texts.null_count else texts)
        spans, rows = np.column_stack([bounds[:-1], bounds[1:]]), np.arange(len(texts), dtype=np.int32)
        return cls(np.append(data, np.zeros(STRIDE, np.uint8)), spans, rows)

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, rows: slice | np.ndarray) -> Grid:
        return Grid(self.data, self.spans, self.firsts[rows])

    def texts(self, column: int) -> pa.StringArray:
        """Nothing has checked yet that they are UTF-8."""
        bounds, packed = _packed(self.data, self.spans, self.firsts, column)
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(bounds), pa.py_buffer(packed))

    def encoded(self, column: int) -> tuple[np.ndarray, pa.StringArray]:
        """A code for each cell, and the distinct texts that they stand for."""
        codes, rows = _codes(self.data, self.spans, self.firsts, column, _MIXER)
        return codes, self[rows].texts(column)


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


@kernel
def _codes(
    data: np.ndarray, spans: np.ndarray, firsts: np.ndarray, column: int, mixer: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Number the texts as they turn up, and give the first row of each. A slot holds a code plus 1."""
    u, n_bits, n_codes = np.uint64, int(np.log2(len(firsts) + 1)) + 2, 0
    codes, rows = np.empty(len(firsts), np.int32), np.empty(len(firsts), np.int32)
    slots, known = np.zeros(1 << n_bits, np.int32), np.empty((len(firsts), 2), np.int32)
    for row, first in enumerate(firsts):
        start = spans[u(first + column), 0]
        size = spans[u(first + column), 1] - start
        if row and _is_same(data, start, size, known, codes[u(row - 1)]):
            codes[u(row)] = codes[u(row - 1)]
            continue
        mixed = u(size) * mixer
        for done in range(0, size, 8):
            mixed = (mixed ^ mixed >> u(32) ^ _piece(data, start + done, size - done)) * mixer
        slot = (mixed ^ mixed >> u(32)) * mixer >> u(64 - n_bits)
        while slots[slot] and not _is_same(data, start, size, known, slots[slot] - 1):
            slot = (slot + u(1)) & u(len(slots) - 1)
        if not slots[slot]:
            known[n_codes, 0], known[n_codes, 1], rows[n_codes] = start, size, row
            n_codes += 1
            slots[slot] = n_codes
        codes[u(row)] = slots[slot] - 1
    return codes, rows[:n_codes]


@helper
def _piece(data: np.ndarray, at: int, size: int) -> np.uint64:
    """A word of no more than `size` bytes."""
    return word_at(data, at) << np.uint64(64 - 8 * min(size, 8))


@helper
def _is_same(data: np.ndarray, start: int, size: int, known: np.ndarray, code: int) -> bool:
    other, done = known[np.uint64(code), 0], 0
    if known[np.uint64(code), 1] != size:
        return False
    while done < size and _piece(data, start + done, size - done) == _piece(data, other + done, size - done):
        done += 8
    return done >= size
