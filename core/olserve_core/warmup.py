"""Compiling the kernels, or loading them from Numba's cache, before a user has to wait for them."""

import numpy as np
import pyarrow as pa

from olserve_core.moments import cross_products
from olserve_core.prediction.results import Options
from olserve_core.training import fit, fit_automatic, select
from olserve_core.validation.validating import validate


def warm_up() -> None:
    """Run every kernel once on a small table."""
    warm_up_models()


def warm_up_models() -> None:
    """The kernels of fitting and predicting come first."""
    rows = np.arange(20.0)
    data = pa.table({"y": np.sin(rows) + rows + 1, "x": rows, "f": list("abcde" * 4)})
    model = fit("y ~ x + f", data)
    model.predictor.predict(model.predictor.reader.table(data), Options())
    cross_products(model.design(data))
    validate(fit("y ~ x", data), data, "bootstrap", resamples=2)
    validate(model, data, "loo")
    select("y ~ x + f", data, "stepwise")
    select("y ~ x + f", data, "all_subsets", "boot")
    fit_automatic("y", data[:6])
    many = np.arange(6000.0)  # enough rows and levels for leverage to keep a factor as codes
    fit("y ~ factor(level)", pa.table({"y": np.sin(many), "level": many % 200}))
