"""The peer for fits with factors: pyfixest, which absorbs them."""

import numpy as np
import pandas as pd
from pyfixest import feols

from benchmarks.harness import best_of


def answer(data: pd.DataFrame, formula: str, errors: str | dict[str, str]) -> tuple[float, np.ndarray]:
    """The seconds, and each coefficient's estimate and standard error."""
    seconds, model = best_of(
        3, lambda: feols(formula, data, errors, fixef_rm="none", lean=True, copy_data=False)
    )
    return seconds, model.tidy()[["Estimate", "Std. Error"]].to_numpy()
