"""A validation's held-out predictions, stored in parts so that a page reads only its own."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from olserve.context import Context
from olserve.storage.parts import Part, read_part
from olserve.storage.resources import Resource
from olserve.validations.packing import pack, unpack
from olserve_core.design.rows import spread_over
from olserve_core.validation.validating import HeldOut, Observation

_PART_ROWS = 50_000


class _Size(msgspec.Struct):
    n_held_out: int


def parts_of(held_out: HeldOut) -> Iterator[Part]:
    for first in range(0, len(held_out.rows), _PART_ROWS):
        part = held_out[first : first + _PART_ROWS]
        yield f"observations/{first}", pack(replace(part, rows=_narrow(part.rows), folds=_narrow(part.folds)))


def _narrow(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max()))


def count(validation: Resource) -> int:
    return msgspec.json.decode(validation.result, type=_Size).n_held_out


def read(context: Context, validation: Resource, start: int, stop: int) -> list[Observation]:
    """Those from `start` to `stop`, in the order of their rows. `stop` is at most their `count`."""
    records: list[Observation] = []
    for first in range(start - start % _PART_ROWS, stop, _PART_ROWS):
        part = unpack(read_part(context.db, validation, f"observations/{first}"), HeldOut)
        records += part[max(start - first, 0) : stop - first].records()
    return records


def sample(context: Context, validation: Resource, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The actual and predicted values of up to `most` rows, spread over them all."""
    positions, pairs = spread_over(np.arange(count(validation)), most), [np.empty((2, 0))]
    for first in np.unique(positions - positions % _PART_ROWS).tolist():
        part = unpack(read_part(context.db, validation, f"observations/{first}"), HeldOut)
        inside = positions[(positions >= first) & (positions < first + _PART_ROWS)] - first
        pairs.append(np.array([part.actual[inside], part.predicted[inside]]))
    actual, predicted = np.hstack(pairs)
    return actual, predicted
