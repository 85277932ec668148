"""Compiling the kernels, or loading them from Numba's cache, before a user has to wait for them."""

from functools import cache

import numpy as np
import pyarrow as pa

from olserve_core.moments import Moments, cross_products, solve
from olserve_core.prediction.results import Options
from olserve_core.training import fit, select
from olserve_core.validation.validating import validate


def warm_up() -> None:
    """Run every kernel once on a small table."""
    warm_up_models()
    warm_up_studies()


@cache
def warm_up_solving() -> None:
    """Those of `warm_up_models` that read no rows. It reaches them last, so another process can go ahead."""
    solve(Moments.of(np.eye(2), np.zeros(2), 2), np.arange(1))


@cache
def warm_up_models() -> None:
    """All that a fit, an automatic model or a price needs."""
    data = _table()
    model = fit("y ~ x + f", data)
    model.predictor.predict(model.predictor.reader.table(data), Options())
    fit("y ~ curve(x) + (1 | f) + similar()", pa.concat_tables([data] * 3))
    cross_products(model.design(data))


@cache
def warm_up_studies() -> None:
    """The other estimators, validation and selection."""
    data = _table()
    validate(fit("y ~ x", data, cluster=["f"]), data, "bootstrap", resamples=2)
    validate(fit("y ~ x", data, penalty={}), data, "holdout")
    validate(fit("y ~ x + f", data), data, "loo")
    rows = np.arange(15_000)  # so many levels that their sums are sparse
    fit("y ~ 1 | a + b", pa.table({"y": np.sin(rows), "a": rows // 2, "b": rows % 301}))
    select("y ~ x + f", data, "stepwise")
    select("y ~ x + f", data, "all_subsets", "boot")


def _table() -> pa.Table:
    rows = np.arange(20.0)
    return pa.table({"y": np.sin(rows) + rows + 1, "x": rows, "f": list("abcde" * 4)})
