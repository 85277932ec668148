"""The peer for fits: glum, without a penalty."""

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor

from benchmarks.harness import best_of


def answer(data: pd.DataFrame) -> tuple[float, np.ndarray]:
    """The seconds, and the slopes of y on the other columns."""
    x = data.drop(columns="y")
    y = data["y"].to_numpy()
    matrix = np.asfortranarray(x) if x.select_dtypes("category").empty else x
    glum = GeneralizedLinearRegressor(alpha=0, drop_first=True)
    return best_of(3, lambda: glum.fit(matrix, y).coef_)
