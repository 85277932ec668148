"""A validation's held-out predictions, stored in parts so that a page reads only its own."""

from collections.abc import Iterator

import msgspec
import numpy as np

from olserve.context import Context
from olserve.datasets.store import open_dataset
from olserve.storage.parts import Part, read_part
from olserve.storage.resources import Resource, resolve
from olserve.validations.packing import pack, unpack
from olserve_core.results import FoldLabel, HeldOut, Observation
from olserve_core.serving import spread_over
from olserve_core.table import as_table

_PART_ROWS = 50_000


class _Size(msgspec.Struct):
    n_held_out: int


class _Part(msgspec.Struct):
    """`HeldOut` in few bytes, as writing them is most of what a large validation costs the service.

    With `firsts`, the `rows` and `folds` are steps from those. `actual` may be left in its `source`: a
    dataset, which outlives the validation, and a column.
    """

    rows: np.ndarray
    folds: np.ndarray
    labels: tuple[FoldLabel, ...]
    predicted: np.ndarray
    actual: np.ndarray | None = None
    source: tuple[str, str] | None = None
    firsts: tuple[int, int] | None = None


def parts_of(held_out: HeldOut, dataset: Resource) -> Iterator[Part]:
    for first in range(0, len(held_out.rows), _PART_ROWS):
        own = held_out[first : first + _PART_ROWS]
        part = _Part(_steps(own.rows), _steps(own.folds), own.labels, own.predicted)
        part.firsts = int(own.rows[0]), int(own.folds[0])
        if held_out.column is None or len(held_out.rows) <= _PART_ROWS:
            part.actual = own.actual
        else:
            part.source = dataset.id, held_out.column
        yield f"observations/{first}", pack(part)


def count(validation: Resource) -> int:
    return msgspec.json.decode(validation.result, type=_Size).n_held_out


def read(context: Context, validation: Resource, start: int, stop: int) -> list[Observation]:
    """Those from `start` to `stop`, in the order of their rows. `stop` is at most their `count`."""
    parts = _at(context, validation, np.arange(start, stop))
    return [record for part in parts for record in part.records()]


def sample(context: Context, validation: Resource, most: int) -> list[Observation]:
    """Up to `most` rows, spread over them all."""
    parts = _at(context, validation, spread_over(np.arange(count(validation)), most))
    return [record for part in parts for record in part.records()]


def _steps(numbers: np.ndarray) -> np.ndarray:
    """The differences, in the narrowest type, and only one if they are all alike."""
    steps = np.diff(numbers)
    steps = steps[:1] if (steps == steps[:1]).all() else steps
    return steps.astype(np.min_scalar_type(-1 - int(np.abs(steps).max(initial=0))))


def _numbers(first: int, steps: np.ndarray, n: int) -> np.ndarray:
    return np.append(first, np.broadcast_to(steps, n - 1)).cumsum()


def _at(context: Context, validation: Resource, positions: np.ndarray) -> Iterator[HeldOut]:
    """The observations at ascending positions, part by part."""
    for first in np.unique(positions - positions % _PART_ROWS).tolist():
        part = unpack(read_part(context.db, validation, f"observations/{first}"), _Part)
        inside = positions[(positions >= first) & (positions < first + _PART_ROWS)] - first
        rows, folds = part.rows, part.folds
        if part.firsts:
            rows, folds = (_numbers(*each, len(part.predicted)) for each in zip(part.firsts, (rows, folds)))
        actual = _in_source(context, part, rows[inside]) if part.actual is None else part.actual[inside]
        yield HeldOut(rows[inside], folds[inside], part.labels, actual, part.predicted[inside])


def _in_source(context: Context, part: _Part, rows: np.ndarray) -> np.ndarray:
    assert part.source
    dataset, column = part.source
    data = open_dataset(context, resolve(context.db, "dataset", dataset))
    return as_table(data.select([column]).take(rows - 1))[column].values
