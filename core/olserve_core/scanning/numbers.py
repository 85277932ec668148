"""Read the columns that hold only plain numbers, such as `-12.5`, `12,5` or `1e-3`, and missing values.

They come out as `spellings` would read them. A column with any other cell is left to it.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.fitting.double_double import subtract_product
from olserve_core.scanning.grid import Grid
from olserve_core.scanning.words import as_word, helper, is_among, kernel, lowest_bit, word_at
from olserve_core.spellings.numbers import Mark
from olserve_core.spellings.words import EXACT_INTEGERS, NO_VALUE

_OTHER, _POINT, _COMMA, _PROOF, _RESPELLED, _HARD = (1 << bit for bit in range(6))
"""What a column was seen to hold. A proof is a mark that could not set off thousands.
A hard cell is left infinite, for a slower parser."""

_TILE_CELLS = 8192
_MOST_POWER = 270
_POWERS = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** k for k in range(-_MOST_POWER, _MOST_POWER + 1))
    ]
)
_TENS = 10 ** np.arange(20, dtype=np.uint64)
_NO_VALUE = np.array([as_word(word) for word in sorted(NO_VALUE)])
_LONGEST_NO_VALUE = max(map(len, NO_VALUE))
_SPACE, _PLUS, _MINUS, _ZERO, _DOT, _DECIMAL_COMMA, _EXPONENT = b" +-0.,e"
_SIGNS = np.where(np.arange(256) == _MINUS, -1.0, 1.0)
"""By a cell's first byte. A comparison would become a branch, which the processor cannot foresee."""
_NO_BYTE = 0x100
_EACH_BYTE = 0x0101010101010101


@dataclass(frozen=True)
class Plain:
    values: np.ndarray
    mark: Mark | None
    mark_is_proven: bool
    is_respelled: bool
    """Some cell cannot be written again from its value."""


def read_plain(grid: Grid, columns: list[int]) -> list[Plain | None]:
    """Each of these columns, correctly rounded, or None if it is not plain. They share one array."""
    values, seen = _read_columns(grid.data, grid.spans, grid.firsts, np.array(columns, np.int64))
    return [_plain(grid, *column) for column in zip(columns, values, seen.tolist())]


def _plain(grid: Grid, column: int, values: np.ndarray, seen: int) -> Plain | None:
    if seen & _OTHER or (seen & _POINT and seen & _COMMA):
        return None
    if seen & _HARD:
        hard = np.isinf(values)
        texts = pc.replace_substring(pc.ascii_trim(grid[hard].texts(column), " "), ",", ".")
        values[hard] = texts.cast(pa.float64())
        if np.isinf(values).any():
            return None
    mark: Mark | None = "." if seen & _POINT else "," if seen & _COMMA else None
    return Plain(values, mark, bool(seen & _PROOF), bool(seen & _RESPELLED))


@kernel
def _read_columns(
    data: np.ndarray, spans: np.ndarray, firsts: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A tile of rows at a time, which stays in cache, and down its columns, whose cells are alike."""
    values, seen = np.empty((len(columns), len(firsts))), np.zeros(len(columns), np.int64)
    height = min(max(_TILE_CELLS // max(len(columns), 1), 32), 256)
    scratch = np.empty((2, height), np.uint64)
    for top in range(0, len(firsts), height):
        rows = firsts[top : top + height]
        for at, column in enumerate(columns):
            if not seen[at] & _OTHER:
                seen[at] = _read_tile(data, spans[column:], rows, seen[at], scratch, values[at, top:])
    return values, seen


@helper
def _read_tile(
    data: np.ndarray, spans: np.ndarray, cells: np.ndarray, seen: int, scratch: np.ndarray, values: np.ndarray
) -> int:
    """Short cells that can add nothing to what was seen are read side by side, and the rest one by one."""
    u, words, sizes = np.uint64, scratch[0], scratch[1]
    are_short = spans[cells[0], 1] - spans[cells[0], 0] <= 8
    if are_short:
        for at in range(len(cells)):
            start, stop = spans[u(cells[at]), 0], spans[u(cells[at]), 1]
            words[at], sizes[at] = word_at(data, start), stop - start
        mark = _DOT if seen & _POINT else _DECIMAL_COMMA
        mark, minus = mark if seen & _PROOF else _NO_BYTE, _MINUS if seen & _RESPELLED else _NO_BYTE
        for at in range(len(cells)):
            values[at] = _short(words[at], sizes[at], u(mark), u(minus))
    for at in range(len(cells)):
        if not are_short or np.isnan(values[at]):
            values[at], kind = _read(data, np.int64(spans[u(cells[at]), 0]), np.int64(spans[u(cells[at]), 1]))
            seen |= kind
    return seen


@helper
def _short(word: np.uint64, size: np.uint64, mark: np.uint64, minus: np.uint64) -> float:
    """A cell of digits with no more than this mark and this sign, or else NaN. It has no branch."""
    u = np.uint64
    is_negative = word & u(0xFF) == minus
    is_zero_led = (word & u(0xF0FF) == u(0x3030)) & (size > u(1))  # the byte 0x30, then any 0x3_
    word = _aligned(word ^ u(is_negative) * u(_MINUS ^ _ZERO), size)
    place = _over_nine(word)
    fits = (u(is_negative) < size) & (size <= u(8)) & ~is_zero_led
    fits &= (place & (place - u(1)) == 0) & (place < u(1 << 56))  # one at most, and not at the end
    fits &= word & place * u(0xFF) == place * (mark ^ u(_ZERO))
    digits, scale = (_without(word, place), place) if place else (word, u(1 << 56))
    value = np.int32(_value(digits)) / np.int32(_value(scale))
    return (-value if is_negative else value) if fits else np.nan


@helper
def _read(data: np.ndarray, start: Any, stop: Any) -> tuple[float, int]:
    """A cell's value, and what it was seen to hold."""
    while start < stop and _byte(data, start) == _SPACE:
        start += 1
    while start < stop and _byte(data, stop - 1) == _SPACE:
        stop -= 1
    lead = _byte(data, start)
    first = start + ((lead == _MINUS) | (lead == _PLUS))
    digits, mark_at, end, is_long = _mantissa(data, first, stop)
    if end - first <= (mark_at >= 0):
        is_missing = stop - start <= _LONGEST_NO_VALUE and is_among(data, start, stop - start, _NO_VALUE)
        return np.nan, (start < stop) * _RESPELLED if is_missing else _OTHER
    seen = _RESPELLED
    if mark_at < 0:
        n_whole, power = end - first, 0
        if end == stop:
            is_exact = not is_long and digits < np.uint64(EXACT_INTEGERS)
            seen = (first > start) * _RESPELLED if is_exact else _OTHER
    else:
        n_whole, power = mark_at - first, mark_at + 1 - end
        is_point = _byte(data, mark_at) == _DOT
        if not (is_point or power):
            return np.nan, _OTHER  # a number may end in a point, but not in a comma
        seen |= _POINT if is_point else _COMMA
        if power != -3 or end < stop or not 0 < n_whole < 4 or _byte(data, first) == _ZERO:
            seen |= _PROOF
    if n_whole > 1 and lead == _ZERO:
        return np.nan, _OTHER  # a code, such as 02134
    if end < stop:
        sign = _byte(data, end + 1)
        after = end + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, stray_at, last, _ = _mantissa(data, after, stop)
        if _byte(data, end) | 0x20 != _EXPONENT or not 0 < stop - after < 5 or stray_at >= 0 or last < stop:
            return np.nan, _OTHER
        power += int(_SIGNS[sign] * exponent)
    value = np.inf if is_long else _scaled(digits, power)
    return _SIGNS[lead] * value, seen | (value == np.inf) * _HARD


@helper
def _byte(data: np.ndarray, at: int) -> int:
    return data[np.uint64(at)]


@helper
def _mantissa(data: np.ndarray, at: int, end: int) -> tuple[np.uint64, int, int, bool]:
    """A run of digits with at most one mark, taken eight bytes at a time.

    Gives them as an integer, the place of the mark or -1, where the run ends, and whether it overflowed.
    """
    u = np.uint64
    value, mark_at, is_long = u(0), -1, False
    while at < end:
        count = min(end - at, 8)
        word, following = _aligned(word_at(data, at), u(count)), at + count
        others = _over_nine(word)
        if others:
            place = following - 8 + (lowest_bit(others) >> 3)
            is_mark = mark_at < 0 and _byte(data, place) | 2 == _DOT  # or a comma
            if not is_mark or others & (others - u(1)):
                end = following - 8 + (lowest_bit(others & (others - u(is_mark))) >> 3)
                continue
            word, mark_at, count = _without(word, others), place, count - 1
        is_long |= value >= _TENS[u(19 - count)]
        value, at = value * _TENS[u(count)] + _value(word), following
    return value, mark_at, end, is_long


@helper
def _aligned(word: np.uint64, size: np.uint64) -> np.uint64:
    """The first bytes as digits from 0 to 9, led by as many zeros as make eight."""
    return (word ^ np.uint64(_ZERO * _EACH_BYTE)) << (np.uint64(64) - np.uint64(8) * size & np.uint64(63))


@helper
def _over_nine(digits: np.uint64) -> np.uint64:
    """1 in each byte that is not a digit: adding 0x76 carries 10 or more into a byte's top bit."""
    return (digits + np.uint64(0x76 * _EACH_BYTE) | digits) >> np.uint64(7) & np.uint64(_EACH_BYTE)


@helper
def _without(digits: np.uint64, place: np.uint64) -> np.uint64:
    before = place - np.uint64(1)
    return (digits & before) << np.uint64(8) | digits & ~before << np.uint64(8)


@helper
def _value(digits: np.uint64) -> np.uint64:
    """Pairs of digits are joined, then fours, and then all eight."""
    u = np.uint64
    digits = digits * u(10 << 8 | 1) >> u(8) & u(0x00FF00FF00FF00FF)
    digits = digits * u(100 << 16 | 1) >> u(16) & u(0x0000FFFF0000FFFF)
    return digits * u(10_000 << 32 | 1) >> u(32)


@helper
def _scaled(digits: np.uint64, power: int) -> float:
    """digits × 10^power, or infinity if its rounding is in doubt."""
    if digits < np.uint64(EXACT_INTEGERS) and -22 <= power <= 0:  # both are exact, so this rounds once
        return float(np.int64(digits)) / _POWERS[np.uint64(_MOST_POWER - power), 0]
    if abs(power) > _MOST_POWER:
        return np.inf
    high = float(digits)
    low, scale = float(np.int64(digits - np.uint64(high))), np.uint64(_MOST_POWER + power)
    value, rest = subtract_product(0.0, 0.0, -high, -low, _POWERS[scale, 0], _POWERS[scale, 1])
    doubt = value * 2.0**-90
    return value if value + (rest + doubt) == value + (rest - doubt) else np.inf
