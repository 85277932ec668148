"""Arrays in a JSON document."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
from scipy import sparse

_MOST_CELLS = 250_000_000


@dataclass(frozen=True)
class Packed:
    """In base64: a bit for each cell, set if it is `stored`, and then the `values` of those cells.

    Zeros are not stored, nor the lower triangle of a symmetric matrix. Small whole numbers take few bytes.
    """

    shape: tuple[int, ...]
    symmetric: bool
    stored: bytes
    values: bytes
    stored_as: Literal["<f8", "<f4", "<i4", "<u2", "|u1"] = "<f8"
    is_index: bool = False

    @classmethod
    def of(cls, array: np.ndarray) -> Packed:
        symmetric = array.ndim == 2 and np.array_equal(array, array.T)
        stored = np.triu(array != 0) if symmetric else array != 0
        values = array[stored]
        kind = _narrowest(values)
        bits = np.packbits(stored).tobytes()
        return cls(
            array.shape,
            symmetric,
            bits,
            values.astype(kind, copy=False).tobytes(),
            kind,
            array.dtype.kind == "i",
        )

    def array(self) -> np.ndarray:
        if not (0 < len(self.shape) < 3 and min(self.shape) >= 0 and prod(self.shape) <= _MOST_CELLS):
            raise ValueError("an array has an impossible shape")
        bits = np.unpackbits(np.frombuffer(self.stored, np.uint8))
        stored = bits[: prod(self.shape)].reshape(self.shape).view(bool)
        array = np.zeros(self.shape, np.int64 if self.is_index else float)
        array[stored] = values = np.frombuffer(self.values, self.stored_as)
        if self.symmetric:
            array.T[stored] = values
        return array


class Packer:
    """msgspec's `enc_hook`. An array is written as its number among the `arrays`, which hold each once."""

    def __init__(self) -> None:
        self.arrays: list[Packed] = []
        self._numbers: dict[int, tuple[int, np.ndarray]] = {}

    def __call__(self, value: Any) -> Any:
        match value:
            case range():
                return value.start, value.stop
            case sparse.csr_array():
                return value.shape, value.data, value.indices, value.indptr
            case np.ndarray():
                if id(value) not in self._numbers:
                    self._numbers[id(value)] = len(self.arrays), value
                    self.arrays.append(Packed.of(value))
                return self._numbers[id(value)][0]
        return value.item()


class Unpacker:
    """msgspec's `dec_hook` for what a `Packer` wrote."""

    def __init__(self, arrays: tuple[Packed, ...]) -> None:
        self._arrays = [each.array() for each in arrays]

    def __call__(self, kind: type, value: Any) -> Any:
        if kind is range:
            start, stop = value
            return range(start, stop)
        if kind is not sparse.csr_array:
            return self._arrays[value]
        shape, *parts = value
        matrix = sparse.csr_array(tuple(self._arrays[part] for part in parts), tuple(shape))
        matrix.check_format()
        return matrix


def _narrowest(values: np.ndarray) -> Any:
    def holds(kind: str, some: np.ndarray) -> bool:
        return bool((some.astype(kind) == some).all())

    with np.errstate(all="ignore"):
        kinds = (kind for kind in ("|u1", "<u2", "<i4", "<f4") if holds(kind, values[:64]))
        return next((kind for kind in kinds if holds(kind, values)), "<f8")
