import numpy as np
import pytest

from olserve_core import InputError, compare, fit, select, validate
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
    worse, better = fit("y ~ c", data, group=group), fit("log(y) ~ a", data)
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
        errors = (models[each.index].predict(new).value - new.y)[2:]
        assert each.metrics.mse == pytest.approx((errors**2).mean())
    with pytest.raises(InputError, match="'c' is missing"):
        compare(models, new.drop(columns="c"), None)


def test_models_of_different_columns_are_refused():
    data = listings(0)
    with pytest.raises(InputError, match="different things: y, w"):
        compare([fit("log(y) ~ a", data), fit("w ~ a", data)], data)
