"""Repeated k-fold beside scikit-learn, and the bootstrap of a backward selection beside R's rms."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, best_of, draw, in_r, installed, race
from olserve_core import fit, select, validate
from olserve_core.design.splits import Scheme, make_splits

RMS = """
library(rms)
fit <- ols(reformulate(setdiff(names(data), "y"), "y"), data, x = TRUE, y = TRUE)
once <- function() {
  set.seed(0)
  seconds <- system.time(found <- validate(fit, B = 200, bw = TRUE, rule = "aic", type = "individual"))
  c(seconds[["elapsed"]], found["MSE", "index.corrected"])
}
answer <- apply(replicate(3, once()), 1, min)
"""


def repeated_k_fold() -> Row:
    """Both take the same folds, so their errors must be equal."""
    data, peers = draw(100_000, 50, 20), {}
    model = fit("y ~ .", data)
    seconds, found = best_of(7, lambda: validate(model, data, repeats=10))
    if installed("sklearn"):
        from sklearn.linear_model import LinearRegression
        from sklearn.model_selection import cross_val_score

        x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
        splits = make_splits(Scheme(repeats=10), model.design(data), None).each(range(100))
        folds = [(np.delete(np.arange(len(y)), split.test), split.test) for split in splits]
        peers["scikit-learn"], scores = best_of(
            3, lambda: cross_val_score(LinearRegression(), x, y, cv=folds, scoring="neg_mean_squared_error")
        )
        np.testing.assert_allclose([fold.metrics.mse for fold in found.folds], -scores, rtol=1e-10)
    return race("10 × 10-fold CV, 100k × 50", seconds, peers, 50)


def bootstrap_of_backward_selection() -> Row:
    """The resamples differ, so the errors agree only within their noise."""
    data, peers = draw(3000, 40, 15), {}
    model = select("y ~ .", data, "backward").model
    seconds, found = best_of(7, lambda: validate(model, data, "bootstrap"))
    if installed("R:rms"):
        peers["rms"], mse = in_r(RMS, data)
        np.testing.assert_allclose(found.metrics.mse, mse, rtol=0.01)
    return race("200 bootstrap resamples with backward selection, 3000 × 40", seconds, peers, 50)


def run() -> Iterator[Row]:
    yield repeated_k_fold()
    yield bootstrap_of_backward_selection()
