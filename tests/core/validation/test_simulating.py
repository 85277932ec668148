import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, Strategy, fit, select, simulate
from olserve_core.design.splits import generator
from tests.core.validation.refits import listings

SCOPE = "log(y) ~ a + b + c + d + g"


@pytest.mark.parametrize("strategy", [("backward", "aic"), ("all_subsets", "cv"), ("all_subsets", "boot")])
def test_a_simulation_equals_selecting_on_each_redrawn_response(strategy):
    data = listings(0)
    truth, runs = fit("log(y) ~ a + b + g", data, weights="w"), []
    mean, sigma = truth.predict(data).linear, truth.fit.sigma
    for run in range(5):
        redrawn = data.assign(y=np.exp(mean + generator(3, run).normal(0, sigma, 60) / np.sqrt(data.w)))
        chosen = select(SCOPE, redrawn, *strategy, weights="w", seed=run)
        runs.append((chosen, fit(SCOPE, redrawn, weights="w")))

    def error(model):
        return sigma**2 + (data.w * (model.predict(data).linear - mean) ** 2).mean()

    found, full = simulate(truth, data, SCOPE, [Strategy(*strategy)], runs=5, seed=3).strategies
    terms = [chosen.selected.terms for chosen, _ in runs]
    assert found.term_frequency == {term: np.mean([term in each for each in terms]) for term in "abcdg"}
    assert found.true_model_share == np.mean([each == ("a", "b", "g") for each in terms])
    assert found.prediction_error_ratio == pytest.approx(
        sum(error(chosen.model) for chosen, _ in runs) / sum(error(whole) for _, whole in runs)
    )
    estimates = pd.DataFrame([chosen.model.coefficients.estimate for chosen, _ in runs])
    for row in found.coefficients:
        own, true = (
            estimates.get(row.name, pd.Series([0] * 5)).fillna(0),
            truth.coefficients.estimate.get(row.name, 0),
        )
        assert (row.truth, row.bias, row.mse, row.quantiles["0.25"]) == pytest.approx(
            (true, own.mean() - true, ((own - true) ** 2).mean(), own.quantile(0.25))
        )
    scores = np.sum(
        [(chosen.selected.score, chosen.subsets[-1].score) for chosen, _ in runs if chosen.subsets], 0
    )
    assert found.estimated_error_ratio == (
        None if strategy[1] == "aic" else pytest.approx(scores[0] / scores[1])
    )
    assert (full.method, full.prediction_error_ratio, full.estimated_error_ratio) == ("full", 1, None)


def test_a_truth_outside_the_scope_is_never_found():
    data = listings(0)
    found = simulate(fit("y ~ a + b", data), data, "y ~ a", [Strategy("forward")], runs=5)
    assert [each.true_model_share for each in found.strategies] == [0, 0]
    assert found.warnings[0].code == "truth_outside_scope"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + b", {}, r"the model's response, log\(y\)"),
        ("log(y) ~ a + e", {}, "no column 'e'"),
        ("log(y) ~ factor(a)", {}, "fits all 60 rows exactly"),
        (SCOPE, {"runs": 10_001}, "limit is 10,000"),
        (SCOPE, {"runs": 0}, "1 or more runs"),
    ],
)
def test_a_bad_simulation_is_refused_with_its_cause(formula, options, message):
    data = listings(0)
    with pytest.raises(InputError, match=message):
        simulate(fit("log(y) ~ a", data), data, formula, [Strategy("forward")], **options)


def test_intervals_cover_less_after_selection():
    """Selection keeps a null term only when its estimate is large, so its interval then often misses 0."""
    data = listings(0, 200)
    strategy = Strategy("backward", "bic", keep=("c",), max_size=3)
    found = simulate(fit("y ~ a", data, level=0.9), data, "y ~ a + c + d", [strategy], runs=400)
    selected, full = ({each.name: each.coverage for each in own.coefficients} for own in found.strategies)

    assert list(full.values()) == pytest.approx([0.9] * 4, abs=0.045)
    assert (selected["c"], selected["d"]) == (pytest.approx(0.9, abs=0.045), 0)
    assert (found.strategies[0].keep, found.strategies[0].max_size) == (("c",), 3)
