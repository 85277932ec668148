"""With more rows than may be gathered, so that passes and a sample do the work."""

import numpy as np
import pytest

from olserve_core import InputError, evaluate, fit, fit_automatic, select
from olserve_core.design.splits import Scheme
from olserve_core.evaluation.partitioned import evaluate_partitions
from olserve_core.validation.partitioned import validate_partitions
from olserve_core.validation.validating import validate
from tests.partitioned import listings, partitioned

FRAME = listings().assign(fold=lambda frame: frame.week % 4, rare=lambda frame: frame.index // 3)
TABLE = partitioned(FRAME, most_rows=500)


@pytest.mark.parametrize(
    "make",
    [
        lambda data: fit("log(price) ~ log(area) + zone + rating", data, weights="nights"),
        lambda data: fit("log(price) ~ log(area) | rare", data),
        lambda data: fit("price ~ area + factor(host)", data),
        lambda data: fit("log(price) ~ log(area) + (1 | owner)", data),
        lambda data: select("price ~ area + lift + week + age", data).model,
    ],
)
def test_each_refit_uses_all_its_training_rows(make):
    scheme = Scheme(fold_column="fold")
    found = validate_partitions(make(TABLE), TABLE, scheme)
    expected = validate(make(FRAME), FRAME, fold_column="fold")
    assert found.n_obs == expected.n_obs and found.warnings[0].code == "learned_from_sample"
    assert [(f.n_train, f.n_test) for f in found.folds] == [(f.n_train, f.n_test) for f in expected.folds]
    predicted = expected.observations.set_index("row").predicted[found.held_out.rows]
    assert len(predicted) == 500
    np.testing.assert_allclose(found.held_out.predicted, predicted, rtol=1e-7)


def test_random_folds_keep_groups_whole_beyond_the_sample():
    model = fit("log(price) ~ log(area) | rare", TABLE)
    assert validate_partitions(model, TABLE, Scheme(folds=3, group="rare")).n_reduced == 500
    assert validate_partitions(model, TABLE, Scheme(folds=3)).n_reduced < 100


def test_a_holdout_has_its_share_of_all_the_rows():
    model = fit("price ~ area + lift", TABLE, penalty={"alpha": 1})
    (fold,) = validate_partitions(model, TABLE, Scheme("holdout", test_fraction=0.25)).folds
    assert fold.n_test / len(FRAME) == pytest.approx(0.25, abs=0.03)


def test_a_row_with_no_fold_is_an_error():
    table = partitioned(FRAME.assign(fold=FRAME.fold.where(FRAME.index != 7)), most_rows=50)
    with pytest.raises(InputError, match="row 8"):
        validate_partitions(fit("price ~ area", table), table, Scheme(fold_column="fold"))


def test_an_evaluation_has_the_counts_and_means_of_every_row():
    model = fit("log(price) ~ log(area) + zone + rating", FRAME[300:])
    frame = FRAME.assign(price=FRAME.price.where(FRAME.index % 700 > 360))
    found = evaluate_partitions(model, partitioned(frame, most_rows=300), where="nights > 0")
    expected = evaluate(model, frame, where="nights > 0")
    assert found.warnings[0].code == "learned_from_sample" and expected.n_failed and expected.n_dropped
    for name in ("n_obs", "n_dropped", "n_failed", "coverage"):
        assert getattr(found, name) == getattr(expected, name)
    for name in ("mse", "rmse", "mae", "mape", "bias", "r_squared"):
        assert getattr(found.metrics, name) == pytest.approx(getattr(expected.metrics, name), rel=1e-10)
    assert found.metrics.mdape == pytest.approx(expected.metrics.mdape, rel=0.3)


def test_an_automatic_model_says_that_it_saw_a_sample_of_the_rows_that_where_keeps():
    options = {"where": "city != 'Oslo'", "predictors": ["area", "zone"], "interactions": False}
    model = fit_automatic("price", TABLE, **options)
    assert model.fit.n_obs == 500 and "500 of the 1,800 rows" in model.warnings[0].message
    found = validate_partitions(model, TABLE, Scheme("holdout"))
    assert found.warnings[0].code == "learned_from_sample"
    assert found.apparent.mse == pytest.approx(evaluate(model, FRAME[600:]).metrics.mse, rel=0.3)
    assert found.held_out.rows.min() > 600
