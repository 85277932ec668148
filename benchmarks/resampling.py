"""Repeated k-fold beside scikit-learn, and the bootstrap of a backward selection beside R's rms.

python benchmarks/resampling.py
"""

import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

import olserve_core
from olserve_core.validation.splits import Scheme, make_splits

RMS = """
suppressMessages(library(rms))
data <- read.csv(commandArgs(TRUE))
fit <- ols(reformulate(setdiff(names(data), "y"), "y"), data, x = TRUE, y = TRUE)
once <- function() {
  set.seed(0)
  seconds <- system.time(capture.output(
    found <- validate(fit, B = 200, bw = TRUE, rule = "aic", type = "individual")
  ))[["elapsed"]]
  c(seconds, found["MSE", "index.corrected"])
}
cat(apply(replicate(3, once()), 1, min))
"""


def draw(n: int, p: int, k: int, seed: int = 0) -> pd.DataFrame:
    """Predictors with correlation 0.5^|i - j|, of which k have coefficient 1, and noise with σ = 5."""
    random = np.random.default_rng(seed)
    x = (
        random.normal(size=(n, p))
        @ np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(p), range(p)))).T
    )
    y = x[:, random.choice(p, k, replace=False)].sum(axis=1) + random.normal(0, 5, n)
    return pd.DataFrame({f"x{j}": x[:, j].copy() for j in range(p)} | {"y": y})


def best_of(times: int, run: Callable[[], float | None]) -> tuple[float, float]:
    """The least seconds, and the answer."""
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - started)
    return min(seconds), answer or np.nan


def report(title: str, ours: tuple[float, float], peer: str, theirs: tuple[float, float]) -> None:
    print(
        f"{title}: {ours[0]:.3f} s; {peer} {theirs[0]:.1f} s; {theirs[0] / ours[0]:.0f}x "
        f"(MSE {ours[1]:.4f} and {theirs[1]:.4f})"
    )


def repeated_k_fold() -> None:
    """Both take the same folds, so their errors must be equal."""
    data = draw(100_000, 50, 20)
    model, x, y = olserve_core.fit("y ~ .", data), data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    splits = make_splits(Scheme(repeats=10), model.design(data), None)
    folds = [(np.delete(np.arange(len(y)), split.test), split.test) for split in splits.each(range(100))]
    ours = best_of(7, lambda: olserve_core.validate(model, data, repeats=10).metrics.mse)
    theirs = best_of(
        3,
        lambda: -cross_val_score(LinearRegression(), x, y, cv=folds, scoring="neg_mean_squared_error").mean(),
    )
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-10)
    report("10 x 10-fold, 100k x 50", ours, "scikit-learn", theirs)


def bootstrap_of_backward_selection() -> None:
    """The resamples differ, and rms approximates the selection, so the errors agree only within noise."""
    data = draw(3000, 40, 15)
    model = olserve_core.select("y ~ .", data, "backward").model
    ours = best_of(7, lambda: olserve_core.validate(model, data, "bootstrap").metrics.mse)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        printed = subprocess.run(
            ["Rscript", "-e", RMS, file.name], check=True, capture_output=True, text=True
        )
    seconds, mse = map(float, printed.stdout.split())
    np.testing.assert_allclose(ours[1], mse, rtol=0.01)
    report("200 bootstrap resamples of backward selection, 3000 x 40", ours, "rms", (seconds, mse))


if __name__ == "__main__":
    repeated_k_fold()
    bootstrap_of_backward_selection()
