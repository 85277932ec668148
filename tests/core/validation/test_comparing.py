import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, compare, evaluate, fit, select, validate
from tests.core.validation.refits import listings, training_rows


def squared_errors(model, data, **scheme):
    rows = validate(model, data, **scheme).observations
    return (rows.predicted - rows.actual) ** 2


@pytest.mark.parametrize("method", ["kfold", "loo", "bootstrap"])
def test_models_of_a_column_and_of_its_log_are_ranked_as_they_validate(method):
    data = listings(0)
    models = [fit("y ~ c", data), select("log(y) ~ a + b + g", data).model, fit("y ~ a", data)]
    ranking = compare(models, data, method).ranking
    assert [each.index for each in ranking] == [1, 2, 0]
    for each in ranking:
        assert vars(each.metrics) == pytest.approx(vars(validate(models[each.index], data, method).metrics))
        assert each.differences.mae.estimate == each.metrics.mae - ranking[0].metrics.mae


@pytest.mark.parametrize("group", [None, "host"])
def test_the_standard_error_is_of_paired_differences(group):
    data = listings(0).assign(host=np.arange(60) // 3)
    worse, better = fit("y ~ c", data, group=group), fit("y ~ a", data)
    gaps = squared_errors(worse, data) - squared_errors(better, data, group=group)
    difference = compare([worse, better], data).ranking[1].differences.mse
    assert difference.estimate == pytest.approx(gaps.mean())
    assert difference.std_error == pytest.approx((gaps.groupby(data.host).mean() if group else gaps).sem())


@pytest.mark.parametrize("method", ["kfold", "bootstrap"])
def test_only_the_rows_that_all_models_have_are_used(method):
    data = listings(0)
    data.loc[:9, "b"] = np.nan
    found = compare([fit("y ~ a", data, where="day > 2"), fit("y ~ b", data)], data, method)
    common = data.dropna().query("day > 2")
    assert (found.n_obs, found.warnings[0].code) == (len(common), "common_rows")
    assert found.ranking[0].metrics.mse == pytest.approx(
        validate(fit("y ~ a", common), common, method).metrics.mse
    )


def test_a_three_way_split_ranks_without_the_test_rows_and_tests_only_the_winner():
    data, options = listings(0, 100), {"test_fraction": 0.2, "validation_fraction": 0.3}
    formulas = ["y ~ c", "y ~ a"]
    found = compare([fit(formula, data) for formula in formulas], data, "holdout", **options)
    ((train, test),) = training_rows(fit("y ~ a", data), data, method="holdout", test_fraction=0.2)
    errors = fit("y ~ a", data.iloc[train]).predict(data.iloc[test]).value - data.y[test].to_numpy()
    assert (found.n_held_out, found.test.index, found.test.n_test) == (30, 1, 20)
    assert found.test.metrics.mse == pytest.approx((errors**2).mean())

    data.loc[test, "y"] = 1e6
    again = compare([fit(formula, data) for formula in formulas], data, "holdout", **options)
    assert [each.metrics.mse for each in again.ranking] == pytest.approx(
        [each.metrics.mse for each in found.ranking]
    )


def test_on_new_data_the_models_stay_as_they_are_and_share_their_rows():
    old, new = listings(0), listings(1)
    new.loc[0, "g"], new.loc[1, "y"] = "unseen", np.nan
    models = [fit("y ~ c", old), fit("log(y) ~ a + g", old)]
    found = compare(models, new, None)
    assert (found.n_obs, [warning.code for warning in found.warnings]) == (
        58,
        ["rows_dropped", "common_rows"],
    )
    for each in found.ranking:
        predicted = models[each.index].predict(new)
        assert each.metrics.mae == pytest.approx((predicted.value - new.y)[2:].abs().mean())
        errors = (predicted.get("mean", predicted.value) - new.y)[2:]
        assert each.metrics.mse == pytest.approx((errors**2).mean())
    with pytest.raises(InputError, match="'c' is missing"):
        compare(models, new.drop(columns="c"), None)


def test_models_of_different_columns_are_refused():
    data = listings(0)
    with pytest.raises(InputError, match="different things: y, w"):
        compare([fit("log(y) ~ a", data), fit("w ~ a", data)], data)


def log_normal(seed, n=3000):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    return pd.DataFrame({"x": x, "price": np.exp(4.5 + 0.4 * x + 0.7 * random.normal(size=n))})


def test_the_true_log_model_wins_by_squared_error_and_has_no_bias():
    """Its median is 22% under the mean, or about 27."""
    data, new = log_normal(0), log_normal(1, 30_000)
    models = [fit("price ~ x", data), fit("log(price) ~ x", data, calibrate=True)]

    for found in (compare(models, data), compare(models, new, None)):
        assert found.ranking[0].index == 1
        assert abs(found.ranking[0].metrics.bias) < 4
    assert abs(models[1].summary.metrics.bias) < 4
    assert evaluate(models[1], new).metrics == found.ranking[0].metrics


def test_verdicts_follow_the_metric_and_a_disagreement_is_stated():
    """With skewed errors, the true mean wins by squared error, and a fit nearer the median by absolute."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=4000), "noise": random.normal(size=4000)})
    data["y"] = 20 + data.x + random.lognormal(size=4000)
    models = [fit("y ~ x", data), fit("y ~ x", data, loss="huber"), fit("y ~ x + noise", data)]

    by_mse, by_mae = (compare(models, data, metric=metric) for metric in ("mse", "mae"))

    verdicts = {each.index: each.verdict for each in by_mse.ranking}
    assert (verdicts[1], {verdicts[0], verdicts[2]}) == ("worse", {"best", "tie"})
    assert [each.verdict for each in by_mae.ranking] == ["best", "worse", "worse"]
    assert (by_mae.metric, by_mae.ranking[0].index) == ("mae", 1)
    assert by_mse.warnings[0].code == "metrics_disagree"
    assert "model 2 is clearly better by mae" in by_mse.warnings[0].message


def test_a_copy_of_the_training_rows_is_not_new_data():
    data = listings(0)
    models = [fit("y ~ a", listings(1)), fit("log(y) ~ a + f", data, weights="w", where="day > 3")]
    with pytest.raises(InputError, match=r"Model 2 .* Leave out dataset"):
        compare(models, data.sample(frac=1, random_state=0), None)


def test_rows_without_a_group_are_counted():
    data = listings(0).assign(host=lambda frame: frame.host.where(frame.index >= 7))
    plain = fit("y ~ a", data)
    results = [
        fit("y ~ a", data, group="host", calibrate=True),
        fit("y ~ a", data, group="host", covariance="cluster"),
        validate(plain, data, group="host"),
        compare([plain, plain], data, group="host"),
    ]
    for result in results:
        (warning,) = (each for each in result.warnings if each.code == "missing_clusters")
        assert "missing in 7 rows" in warning.message
