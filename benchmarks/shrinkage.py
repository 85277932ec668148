"""The lasso, random effects, smooths and absorbed factors, each beside its usual tool."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import olserve_core
from benchmarks.harness import Row, best_of, draw, in_peers, in_r, installed, race, with_factors

_TIMED = "seconds <- min(replicate(3, system.time(model <<- {})[['elapsed']]))"


def run() -> Iterator[Row]:
    for work in (_lasso, _random_intercepts, _smooths, _absorbed):
        yield work()


def _lasso() -> Row:
    data = draw(100_000, 200, 20)
    seconds, model = best_of(5, lambda: olserve_core.fit("y ~ .", data, penalty={"lambda": "min"}))
    peers = {}
    if installed("sklearn"):
        from sklearn.linear_model import LassoCV

        x = data.drop(columns="y").to_numpy()
        peers["LassoCV"], peer = best_of(3, lambda: LassoCV(cv=10, eps=1e-4).fit(x, data["y"]))
        # The folds differ, so the chosen strengths differ a little.
        np.testing.assert_allclose(model.coefficients.estimate[1:], peer.coef_, atol=0.02)
    return race("Lasso path with 10-fold CV, 100k × 200", seconds, peers, 10)


def _random_intercepts() -> Row:
    data = with_factors(draw(200_000, 10, 5), 20_000, 300)
    formula = f"y ~ {_numbers(data)} + (1 | f0) + (1 | f1)"
    seconds, model = best_of(5, lambda: olserve_core.fit(formula, data))
    peers = {}
    if installed("R:lme4"):
        call = "lmer(as.formula(arguments[1]), data, control = lmerControl(calc.derivs = FALSE))"
        script = f"library(lme4); {_TIMED.format(call)}; answer <- c(seconds, fixef(model))"
        peers["lmer"], *estimates = in_r(script, data, formula)
        np.testing.assert_allclose(model.coefficients.estimate, estimates, atol=1e-4)
    return race("Random intercepts of 20,000 and 300 levels, 200k × 10", seconds, peers, 10)


def _smooths() -> Row:
    data = draw(200_000, 8, 4)
    data["y"] += sum(2 * np.sin(j / 3 * data[f"x{j}"]) for j in range(8))
    terms = [f"s(x{j})" for j in range(8)]
    seconds, model = best_of(7, lambda: olserve_core.fit(f"y ~ {' + '.join(terms)}", data))
    peers = {}
    if installed("R:mgcv"):
        # Left alone, bam puts its knots among the rounded values, which is another model than gam's.
        knots = "knots <- lapply(data[names(data) != 'y'], place.knots, 10)"
        call = "bam(as.formula(arguments[1]), data = data, knots = knots, discrete = TRUE)"
        answer = "answer <- c(seconds, fitted(model)[1:1000])"
        script = f"library(mgcv); {knots}; {_TIMED.format(call)}; {answer}"
        formula = "y ~ " + " + ".join(term.replace(")", ",bs='cr')") for term in terms)
        peers["bam"], *fitted = in_r(script, data, formula)
        assert np.abs(model.predict(data[:1000]).value - fitted).mean() < 0.01 * data["y"].std()
    return race("Eight smooths, 200k rows", seconds, peers, 3)


def _absorbed() -> Row:
    data = with_factors(draw(2_000_000, 10, 5), 200_000, 365)
    formula = f"y ~ {_numbers(data)} | f0 + f1"
    seconds, model = best_of(5, lambda: olserve_core.fit(formula, data, cluster=["f0"]))
    peers = {}
    if installed("peer:pyfixest"):
        peers["pyfixest"], table = in_peers("pyfixest_peer", data, formula, {"CRV1": "f0"})
        np.testing.assert_allclose(model.coefficients[["estimate", "std_error"]], table, rtol=1e-6, atol=1e-8)
    return race("Absorbed factors of 200,000 and 365 levels, clustered, 2M × 10", seconds, peers, 4)


def _numbers(data: pd.DataFrame) -> str:
    return " + ".join(name for name in data if name.startswith("x"))
