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
    """Cells, none of them null, grouped by shape."""

    def __init__(self, texts: pa.StringArray) -> None:
        self.texts = texts
        data, bounds = buffers_of(texts)
        is_digit = (data >= ord("0")) & (data <= ord("9"))
        follows_digit = np.append(False, is_digit)
        follows_digit[bounds] = False
        masked = np.where(is_digit & (follows_digit[:-1] | (data != ord("0"))), np.uint8(ord("9")), data)
        shapes = pa.StringArray.from_buffers(len(texts), pa.py_buffer(bounds), pa.py_buffer(masked))
        encoded = shapes.dictionary_encode()
        self.shapes = [shape if len(shape) <= LONGEST else "" for shape in encoded.dictionary.to_pylist()]
        codes = encoded.indices.to_numpy()
        self._order = np.argsort(codes.astype(np.min_scalar_type(len(self.shapes))), kind="stable")
        self._ends = np.cumsum(np.bincount(codes)).tolist()

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each shape, with the positions of its cells."""
        for shape, start, end in zip(self.shapes, [0, *self._ends], self._ends):
            yield shape, self._order[start:end]
