"""A cell's shape is its text with the digits masked: `$1,204.05` has the shape `$9,999.09`.

A million cells have a few dozen shapes. So the grammars run once for each shape, in Python, and say where
the digits stand; the digits are then read from one cell, or from all the cells of that shape at once.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

LONGEST = 400
"""No number or date is longer, so longer cells stay out of the grammars and their caches."""

FEW_CELLS = 32
"""Up to this many cells, a Python loop is faster than a chain of Arrow calls."""

_SLICE = 2**16
_MASKED = re.compile(r"[1-8]|(?<=[0-9])0")


def shape_of(text: str) -> str:
    """Every digit becomes 9, except a 0 that starts a run of digits."""
    return _MASKED.sub("9", text) if len(text) <= LONGEST else ""


def buffers_of(texts: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all the cells, and the offsets that delimit them."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


class Shapes:
    """Cells, none of them null, in groups of one shape."""

    def __init__(self, texts: pa.StringArray) -> None:
        self.texts = texts
        self._groups = [
            (shape, positions + np.int32(start))
            for start in range(0, len(texts), _SLICE)
            for shape, positions in _grouped(texts[start : start + _SLICE])
        ]

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each group's shape, and the positions of its cells. A common shape has several groups."""
        return iter(self._groups)


def _grouped(texts: pa.StringArray) -> Iterator[tuple[str, np.ndarray]]:
    data, bounds = buffers_of(texts)
    is_digit = (data >= ord("0")) & (data <= ord("9"))
    follows_digit = np.append(False, is_digit)
    follows_digit[bounds] = False
    masked = np.where(is_digit & (follows_digit[:-1] | (data != ord("0"))), np.uint8(ord("9")), data)
    shapes = pa.StringArray.from_buffers(len(texts), pa.py_buffer(bounds), pa.py_buffer(masked))
    encoded = shapes.dictionary_encode()
    codes = encoded.indices.to_numpy()
    order = np.argsort(codes.astype(np.uint16), kind="stable").astype(np.int32)
    ends = np.cumsum(np.bincount(codes)).tolist()
    for shape, start, end in zip(encoded.dictionary.to_pylist(), [0, *ends], ends):
        yield shape if len(shape) <= LONGEST else "", order[start:end]
