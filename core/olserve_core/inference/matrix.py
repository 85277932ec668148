"""The design matrix, as R's `model.matrix`, a few rows at a time."""

import numpy as np

from olserve_core.inference.counterfactuals import sparse_rows
from olserve_core.model import FittedModel
from olserve_core.model.summary import reported_columns
from olserve_core.table import Data


class DesignMatrix:
    """Slice it for an array. It has a column for each of the `names`, and `rows` count from 1 in the data."""

    def __init__(self, model: FittedModel, data: Data) -> None:
        self._design = model.design(data)
        self._columns = reported_columns(model.layout)
        self.names = tuple(row.name for row in model.summary.coefficients)
        self.rows = self._design.rows + 1

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> np.ndarray:
        design = self._design.take(np.arange(*part.indices(len(self))))
        if not len(design):
            return np.empty((0, len(self.names)))
        return sparse_rows(design, np.zeros(design.layout.width))[:, self._columns].toarray()
