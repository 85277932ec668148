import numpy as np
import pandas as pd
import pytest
from pytest import approx

from olserve_core import InputError, evaluate, fit, validate
from olserve_core.limits import MAX_SEGMENTS

FORMULA = "log(price) ~ log(area) + zone + noise"


def by_definition(actual, predicted):
    ratios = predicted / actual
    median = np.median(ratios)
    value = 0.5 * actual + 0.5 * predicted / median
    return {
        "median_ratio": median,
        "cod": 100 * np.mean(np.abs(ratios - median)) / median,
        "prd": np.mean(ratios) / np.average(ratios, weights=actual),
        "prb": np.polyfit(np.log(value) / np.log(2), (ratios - median) / median, 1)[0],
        "mae": np.mean(np.abs(predicted - actual)),
    }


def assert_defined(metrics, actual, predicted):
    expected = by_definition(np.asarray(actual), np.asarray(predicted))
    assert {name: getattr(metrics, name) for name in expected} == approx(expected)


def test_an_evaluation_s_segments_are_those_of_a_group_by(homes):
    model = fit(FORMULA, homes)
    homes.loc[:9, "sold"] = pd.NaT
    found = evaluate(model, homes, by=["zone", "lift", "sold", "area"], where="noise > -1", level=0.8)
    rows = homes.join(model.predict(homes, interval="prediction", level=0.8)).query("noise > -1")
    keys = [rows.zone, rows.lift, rows.sold.dt.to_period("M"), pd.qcut(rows.area, 5)]
    groups = [group for key in keys for _, group in rows.groupby(key, dropna=False)]

    assert_defined(found.metrics, rows.price, rows.value)
    assert [each.level for each in found.segments[:9]] == [
        *("Back Bay", "Docks", "Mid-Town", "false", "true", "2024-01", "2024-02", "2024-03", None)
    ]
    assert found.segments[9].level == f"{groups[9].area.min():g} to {groups[9].area.max():g}"
    for segment, group in zip(found.segments, groups, strict=True):
        assert segment.n_obs == len(group)
        assert segment.coverage == approx(group.price.between(group.lower, group.upper).mean())
        assert_defined(segment.metrics, group.price, group.value)


@pytest.mark.parametrize("method", ["kfold", "holdout", "loo"])
def test_a_validation_s_segments_score_its_held_out_rows(homes, method):
    homes.loc[5, "area"] = None
    model = fit(FORMULA, homes)
    found = validate(model, homes, method, by=["zone"])
    rows = found.observations.assign(zone=lambda table: homes.zone.to_numpy()[table.row - 1])

    assert_defined(found.metrics, rows.actual, rows.predicted)
    assert_defined(found.apparent, homes.price.drop(5), model.predict(homes.drop(5)).value)
    assert found.optimism.cod == approx(found.apparent.cod - found.metrics.cod)
    for segment, (zone, group) in zip(found.segments, rows.groupby("zone"), strict=True):
        assert (segment.level, segment.n_obs) == (zone, len(group))
        assert_defined(segment.metrics, group.actual, group.predicted)


def test_segments_are_bounded_and_a_rare_flag_keeps_its_own(homes):
    homes = homes.assign(host=[f"h{n}" for n in range(len(homes))], pool=(homes.index < 9) * 1.0)
    segments = evaluate(fit(FORMULA, homes), homes, by=["host", "pool"]).segments

    assert len(segments) == MAX_SEGMENTS + 3
    assert [(each.level, each.n_obs) for each in segments[-3:]] == [("(other)", 350), ("0", 591), ("1", 9)]


def test_a_response_that_is_not_positive_has_no_ratios(homes):
    metrics = evaluate(fit("noise ~ area", homes), homes).metrics

    assert (metrics.median_ratio, metrics.cod, metrics.prd, metrics.prb) == (None,) * 4


@pytest.mark.parametrize("study", [evaluate, validate])
def test_an_unknown_column_is_named(homes, study):
    with pytest.raises(InputError, match="Did you mean 'zone'"):
        study(fit(FORMULA, homes), homes, by=["zoen"])
