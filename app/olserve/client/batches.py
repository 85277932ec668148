"""Pricing any number of rows on one version of a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

from olserve.client.encoding import Ref, encode, given, path_of
from olserve.client.flows import Call, Conversation, Flow
from olserve.client.options import Predicting
from olserve.client.predictions import Predictions
from olserve.client.problems import Problem
from olserve.client.records import Json
from olserve.client.results import Model, Reference
from olserve.client.uploads import OnProgress, as_stored

BATCH_ROWS = 20_000
BATCH_BYTES = 16 << 20
_FEW_ROWS = 100


def predict(
    server: Conversation, model: Ref, rows: Any, options: Predicting, progress: OnProgress | None
) -> Flow[Predictions]:
    n_rows, fields_of = _slicer(rows)
    settings = given(options)
    size = BATCH_ROWS
    n_failed = 0
    results: list[Json] = []
    first_failure = None
    while True:
        start = len(results)
        size = min(size, n_rows - start)
        pack = partial(_body, settings, fields_of, slice(start, start + size))
        body = pack() if size <= _FEW_ROWS else (yield pack)
        if size > 1 and len(body) > BATCH_BYTES:
            size //= 2
            continue
        try:
            reply = yield from server.json(Call("POST", path_of(Model, model, "predict"), body))
        except Problem as failure:
            if failure.status == 413 and size > 1:
                size //= 2
                continue
            if "predictions" not in failure.json:
                raise
            reply = failure.json
            first_failure = first_failure or failure
        model = Reference(reply["model"])  # so that a promotion meanwhile cannot mix two versions
        results += reply["predictions"]
        n_failed += reply["n_failed"]
        if progress:
            progress(len(results) / n_rows if n_rows else 1.0)
        if len(results) >= n_rows:
            break
    merged = {"model": model.json, "n_failed": n_failed, "predictions": results}
    if first_failure and n_failed == n_rows:
        raise Problem.from_json({**first_failure.json, **merged})
    return Predictions(merged, rows.index if hasattr(rows, "columns") else None)


def _body(settings: Json, fields_of: Callable[[slice], Json], part: slice) -> bytes:
    return encode({**settings, **fields_of(part)})


def _slicer(rows: Any) -> tuple[int, Callable[[slice], Json]]:
    """The number of rows, and a function from a slice of them to the request's `rows` or `columns`."""
    if not hasattr(rows, "columns"):
        rows = [rows] if hasattr(rows, "keys") else rows
        records = [row if isinstance(row, dict) else dict(row) for row in rows]
        return len(records), lambda part: {"rows": records[part]}
    frame = as_stored(rows)
    if frame.columns.empty:
        return _slicer([{}] * len(frame))
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise Problem("invalid_request", f"Two columns are named {repeated!r}. Drop or rename one.")
    return len(frame), lambda part: {"columns": {n: c.tolist() for n, c in frame.iloc[part].items()}}
