import tracemalloc

import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, fit, select, validate
from olserve_core.design.splits import Scheme
from olserve_core.validation.study import Plan
from olserve_core.validation.validating import ValidationStudy
from tests.core.validation.refits import listings, training_rows
from tests.tables import flats


def codes(result):
    return [warning.code for warning in result.warnings]


def test_validating_a_selection_of_noise_finds_nothing():
    found = []
    for seed in range(8):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 41))).add_prefix("x")
        result = validate(select("x0 ~ .", data, "forward").model, data)
        found.append((result.apparent.r_squared, result.metrics.r_squared))
    apparent, honest = np.mean(found, axis=0)
    assert apparent > 0.4
    assert honest < 0


def test_a_level_in_one_fold_is_priced_without_its_term_and_counted():
    data = flats(zone=list("abababac"), fold=[1, 1, 2, 2, 3, 3, 4, 4])
    found = validate(fit("price ~ area + zone", data), data, fold_column="fold")
    assert (found.n_reduced, [fold.n_reduced for fold in found.folds]) == (1, [0, 0, 0, 1])
    line = np.polyfit(data.area[:6], data.price[:6], 1)
    assert found.observations.predicted[7] == pytest.approx(np.polyval(line, 110))
    assert codes(found) == ["reduced"]


@pytest.mark.parametrize("scheme", [{"fold_column": "fold"}, {"method": "loo"}], ids=str)
def test_a_column_that_is_constant_in_training_is_dropped_and_reported(scheme):
    data = flats(beds=[4] * 7 + [5], fold=[1] * 4 + [2] * 3 + [3])
    found = validate(fit("price ~ area + beds", data), data, **scheme)
    line = np.polyfit(data.area[:7], data.price[:7], 1)
    assert found.observations.predicted[7] == pytest.approx(np.polyval(line, 110))
    assert (found.n_reduced, codes(found)) == (0, ["rank_deficient"])


def test_a_fold_too_small_for_the_selection_keeps_the_scope_and_says_so():
    found = validate(select("price ~ area + beds + days", flats(), "backward").model, flats(), folds=2)
    assert "saturated_scope" in codes(found)
    assert found.term_frequency == {"area": 1, "beds": 1, "days": 1}


def test_rows_keep_their_numbers_and_folds_their_labels():
    data = flats(area=[30, None, 50, 62, 70, 85, 90, 110], side=list("LLRRLLRR"))
    found = validate(fit("price ~ area", data, where="price < 250"), data, fold_column="side")
    assert found.observations.row.tolist() == [1, 3, 4, 5, 6, 7]
    assert found.observations.fold.tolist() == list("LRRLLR")


def test_percentages_skip_and_count_zero_responses():
    data = flats(price=[0, 104, 131, 150, 158, 196, 210, 251])
    found = validate(fit("price ~ area", data), data, "loo")
    rows = found.observations[1:]
    assert found.metrics.mape == pytest.approx((100 * abs(rows.predicted / rows.actual - 1)).mean())
    assert (found.n_zero, codes(found)) == (1, ["zero_response"])


def test_an_undefined_metric_is_none_with_a_reason():
    data = flats(price=0.1)
    found = validate(fit("price ~ area", data), data, folds=4)
    assert (found.metrics.r_squared, codes(found)) == (None, ["constant_response"])


def test_repeated_holdout_scores_each_split_on_both_sides():
    data = listings(0)
    model = fit("y ~ a + b", data)
    found = validate(model, data, "holdout", repeats=3)
    for fold, (train, _) in zip(
        found.folds, training_rows(model, data, method="holdout", repeats=3), strict=True
    ):
        assert (fold.n_train, fold.n_test) == (42, 18)
        assert fold.apparent.r_squared == pytest.approx(fit("y ~ a + b", data.iloc[train]).fit.r_squared)
    assert found.spread.mse == pytest.approx(np.std([fold.metrics.mse for fold in found.folds], ddof=1))


@pytest.mark.parametrize("method", ["holdout", "kfold", "loo", "bootstrap"])
def test_no_group_of_the_model_or_the_request_is_split(method):
    data = listings(0, 120).assign(street=lambda frame: (frame.index + 1) // 2, block=np.arange(120) // 3)
    for train, test in training_rows(fit("y ~ a", data, group="block"), data, method=method, group="street"):
        for column in (data.block, data.street):
            assert set(column[train]).isdisjoint(column[test])


@pytest.mark.parametrize("seed", range(3))
def test_strata_are_spread_evenly(seed):
    data = listings(seed, 100)
    model = fit("y ~ a", data)
    folds = validate(model, data, folds=5, stratify="f", seed=seed).observations.fold
    table = pd.crosstab(data.f, folds)
    assert (table.max(axis=1) - table.min(axis=1)).max() <= 1
    tested = validate(model, data, "holdout", stratify="y", seed=seed).observations.row - 1
    assert (pd.qcut(data.y, 10)[tested].value_counts() == 3).all()


@pytest.mark.parametrize("days", [np.arange(40)[::-1], [0] * 36 + [1, 2, 3, 4], [0, 1, 2, 3] + [4] * 36])
def test_time_trains_only_on_earlier_rows(days):
    data = listings(0, 40).assign(day=days)
    splits = list(
        training_rows(fit("y ~ a", data, group="host"), data, method="time", time_column="day", folds=4)
    )
    assert len(splits) == 4
    for train, test in splits:
        assert set(train) == set(np.flatnonzero(data.day < data.day[test].min())) != set()
    assert sum(map(len, splits[-1])) == 40


@pytest.mark.parametrize("scheme", [Scheme(repeats=3, seed=5), Scheme("bootstrap", resamples=30, seed=5)])
def test_a_seed_gives_one_result_however_the_chunks_are_run(scheme):
    data = listings(0)
    model = select("y ~ a + b + c + f", data, "stepwise").model

    def study():
        made = ValidationStudy(model, data, scheme)
        made.plan = Plan(30, 7, 0)
        return made

    apart = [study().run_chunk(chunk) for chunk in reversed(study().plan.chunks())][::-1]
    np.testing.assert_equal(
        [vars(tally) for (tally,) in apart],
        [vars(tally) for (tally,) in map(study().run_chunk, study().plan.chunks())],
    )
    whole, other = (validate(model, data, **vars(scheme) | {"seed": seed}) for seed in (5, 6))
    combined = study().combine(apart)
    assert combined.folds == whole.folds != other.folds
    assert vars(combined.metrics) == pytest.approx(vars(whole.metrics), rel=1e-12)


def test_memory_does_not_grow_as_resamples_times_rows():
    data = listings(0, 5000)
    model = fit("y ~ a", data)
    validate(model, data, "bootstrap", resamples=1)
    tracemalloc.start()
    validate(model, data, "bootstrap", resamples=300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 5000 * 8 / 4


def test_leave_one_out_is_limited_only_where_it_refits():
    data = listings(0, 10_001)
    found = validate(fit("y ~ a", data), data, "loo")
    assert (found.n_held_out, found.folds) == (10_001, ())
    with pytest.raises(InputError, match="10,001 refits"):
        validate(select("y ~ a", data).model, data, "loo")


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        ({"folds": 9}, "9 folds need as many rows, and there are 8"),
        ({"folds": 4, "group": "zone"}, "as many groups, and there are 3"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 5, "repeats": 2001}, "10,005 splits"),
        ({"method": "bootstrap", "resamples": 10_001}, "limit is 10,000"),
        ({"method": "bootstrap", "group": "city"}, "2 or more groups"),
        ({"method": "loo", "repeats": 2}, "repeats does not apply to loo"),
        ({"method": "holdout", "test_fraction": 1}, "between 0 and 1"),
        ({"method": "holdout", "validation_fraction": 0.2}, "only to comparisons"),
        ({"method": "time"}, "needs time_column"),
        ({"method": "time", "time_column": "zone"}, "dates or numbers"),
        ({"method": "time", "time_column": "beds", "folds": 4}, "5 distinct times"),
        ({"fold_column": "beds", "group": "zone"}, "rows 1 and 4 in different folds"),
        ({"fold_column": "city"}, "only one value"),
        ({"fold_column": "gap"}, "no value in rows 8"),
        ({"fold_column": "zone", "repeats": 2}, "cannot be repeated"),
        ({"fold_column": "zone", "folds": 2}, "has 3 folds"),
        ({"stratify": "zoen"}, "Did you mean 'zone'"),
    ],
)
def test_a_bad_scheme_is_refused_with_its_cause(scheme, message):
    data = flats(city="x", gap=[1, 2] * 3 + [1, None])
    with pytest.raises(InputError, match=message):
        validate(fit("price ~ area", data), data, **scheme)
