import numpy as np
import pandas as pd
import pytest

from olserve_core import dump_model, fit, load_model
from olserve_core.prediction.curves import MOST_CURVES, MOST_LABELS, column_spreads, effect_curves
from tests.tables import flats


def curves_of(formula, data, **options):
    return {curve.domain.column: curve for curve in effect_curves(fit(formula, data, **options)).curves}


def test_a_straight_line_has_the_values_and_band_of_the_textbook_formula():
    data = flats()
    curve = curves_of("price ~ area", data)["area"]
    x, deviations = np.array(curve.domain.x), data.area - data.area.mean()
    assert (x[0], x[-1]) == (30, 110)
    assert curve.value == pytest.approx(8.368215861 + 2.219657330 * x)
    variance = 234.3568277 / 6 * (1 / 8 + (x - data.area.mean()) ** 2 / (deviations**2).sum())
    assert curve.upper - curve.value == pytest.approx(2.446911851 * np.sqrt(variance))


def test_the_other_inputs_stay_at_their_median_or_commonest_level():
    data = flats(zone=list("abcbcbab"), lift=[True] * 5 + [False] * 3)
    model = fit("log(price) ~ ns(area, 2) + zone + lift", data)
    found = effect_curves(load_model(dump_model(model)))
    typical = {domain.column: domain.typical for domain in found.domains}
    assert typical == {"area": pytest.approx(data.area.median(), abs=4), "zone": "b", "lift": True}
    assert found.typical.value == pytest.approx(model.predict(pd.DataFrame([typical])).value[0])
    area, zone = (next(c for c in found.curves if c.domain.column == name) for name in ("area", "zone"))
    for curve, column in ((area, {"area": area.domain.x}), (zone, {"zone": zone.labels})):
        assert curve.value == pytest.approx(model.predict(pd.DataFrame(typical | column)).value)
    assert found.curves[0] is area


def test_an_input_that_never_moved_alone_has_no_curve():
    assert set(curves_of("price ~ area + twice + beds", flats(twice=2 * flats().area))) == {"beds"}


def test_levels_treated_alike_share_a_label_and_rare_ones_are_counted():
    random = np.random.default_rng(0)
    levels = [f"L{n:02}" for n in range(30) for _ in range(40 - n)]
    data = pd.DataFrame({"g": levels, "y": random.normal(size=len(levels))})
    means = data.groupby("g").y.mean()
    whole = curves_of("y ~ g", data)["g"]
    assert (whole.labels, whole.n_omitted) == (tuple(means.index[:MOST_LABELS]), 30 - MOST_LABELS)
    assert whole.value == pytest.approx(means[:MOST_LABELS])
    flagged = curves_of('y ~ I(pool(g) == "L29")', data)["g"]
    assert (flagged.labels, flagged.n_omitted) == (("L00 and 28 more", "L29"), 0)


def test_a_list_starts_with_the_items_that_most_rows_have():
    lists = ['["wifi"]', '["wifi", "pool"]', "[]", '["wifi"]'] * 2
    price = [100 + 10 * ("wifi" in each) + 50 * ("pool" in each) for each in lists]
    curve = curves_of('price ~ has(a, "wifi") + has(a, "pool")', flats(a=lists, price=price))["a"]
    expected = {"typical list": 110, "without wifi": 100, "with pool": 160}
    assert dict(zip(curve.labels, curve.value)) == pytest.approx(expected)


def test_a_missing_value_has_its_own_effect():
    data = flats(score=[1.5, 2, None, 4, None, 3, 5, 2.5])
    curve = curves_of("price ~ impute(score) + is.na(score)", data)["score"]
    assert curve.if_missing == pytest.approx((131 + 158) / 2)


def test_dates_are_plotted_in_days_and_an_outlier_does_not_stretch_a_clipped_axis():
    random = np.random.default_rng(0)
    days = pd.Timestamp("1970-01-11") + pd.to_timedelta(np.arange(500), "D")
    data = pd.DataFrame({"day": days, "x": [*random.random(499), 1e9], "y": random.normal(size=500)})
    curves = curves_of("y ~ day + clip(x)", data)
    assert (curves["day"].domain.x[0], curves["day"].domain.tried[0]) == (10, "1970-01-11")
    assert 0 < curves["x"].domain.typical < curves["x"].domain.x[-1] <= 1


def test_a_wide_model_draws_its_strongest_inputs():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(300, 80))).add_prefix("x")
    curves = curves_of("y ~ .", data.assign(y=5 * data.x79 + random.normal(size=300)))
    assert (len(curves), next(iter(curves))) == (MOST_CURVES, "x79")


def test_spreads_are_the_weighted_standard_deviations_of_the_columns():
    data = flats()
    columns = np.column_stack([np.ones(8), data.area, data.zone == "b", data.zone == "c"])
    expected = np.sqrt(np.cov(columns.T, aweights=data.beds, ddof=0).diagonal())
    assert column_spreads(fit("price ~ area + zone", data, weights="beds")) == pytest.approx(expected)
