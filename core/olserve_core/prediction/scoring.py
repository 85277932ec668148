"""Pricing every row of a table, a slice at a time so that memory does not grow with its length."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from olserve_core.model import Model
from olserve_core.prediction.results import Options, Predictions
from olserve_core.progress import Progress, silent
from olserve_core.table import Table

_SLICE_CELLS = 1 << 21


def predict_in_slices(
    model: Model, table: Table, options: Options, progress: Progress = silent
) -> Iterator[Predictions]:
    predictor, layout = model.predictor, model.layout
    size = max(_SLICE_CELLS // max(layout.program.width, len(layout.dense) * layout.width // 64), 256)
    for start in range(0, max(table.n_rows, 1), size):
        progress(start / max(table.n_rows, 1))
        yield predictor.predict(predictor.reader.table(table.take(slice(start, start + size))), options)


def score(model: Model, table: Table, options: Options, progress: Progress = silent) -> pa.Table:
    """The results as columns, named as in a prediction."""
    slices = []
    for result in predict_in_slices(model, table, options, progress):
        numbers = {
            name: pa.array(values, mask=~np.isfinite(values)) for name, values in result.numbers().items()
        }
        slices.append(
            pa.table(
                numbers
                | {
                    name: pa.array(texts, pa.string()).dictionary_encode()
                    for name, texts in result.notes().items()
                }
            )
        )
    return pa.concat_tables(slices)
