"""Pricing every row of a table, a slice at a time so that memory does not grow with its length."""

from collections.abc import Callable
from math import ceil

import numpy as np
import pyarrow as pa

from olserve_core.cost import row_seconds
from olserve_core.parallel import in_threads
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options, Predictions
from olserve_core.progress import Progress, silent
from olserve_core.table import Table

_SLICE_SECONDS = 0.01
_LEAST_ROWS, _MOST_PRODUCTS = 2000, 1e10
"""A slice has a cost for each column, and must end soon enough to report progress."""


def predict_in_slices[T](
    model: Model,
    table: Table,
    options: Options,
    keep: Callable[[Predictions], T],
    progress: Progress = silent,
) -> list[T]:
    """What is to `keep` of each slice's results, in row order."""
    predictor, layout = model.predictor, model.layout
    least = min(_LEAST_ROWS, _MOST_PRODUCTS / (len(layout.dense) * model.n_narrow))
    size = int(max(_SLICE_SECONDS / row_seconds(layout), least))

    def price(index: int, _: Progress) -> T:
        cells = predictor.reader.table(table.take(slice(index * size, (index + 1) * size)))
        return keep(predictor.predict(cells, options))

    return in_threads(price, ceil(table.n_rows / size) or 1, progress)


def score_table(model: Model, table: Table, options: Options, progress: Progress = silent) -> pa.Table:
    """The results as columns, named as in a prediction."""
    return pa.concat_tables(predict_in_slices(model, table, options, _as_columns, progress))


def _as_columns(result: Predictions) -> pa.Table:
    columns = {name: pa.array(values, mask=~np.isfinite(values)) for name, values in result.numbers().items()}
    for name, by_row in result.notes().items():
        texts = pa.array(list(by_row.values()), pa.string()).dictionary_encode()
        codes = np.full(len(result.value), -1, np.int32)
        codes[list(by_row)] = texts.indices.to_numpy()
        columns[name] = pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), texts.dictionary)
    return pa.table(columns)
