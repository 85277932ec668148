"""Inputs on which regression tools are known to go wrong. Values are R's, or exact by construction."""

import numpy as np
import pytest
from pytest import approx

from olserve_core import InputError, fit
from tests.tables import flats

PLAIN = [8.368215861, 2.219657330]


def estimates(model):
    return list(model.coefficients.estimate)


def codes(model):
    return [warning.code for warning in model.warnings]


def test_a_redundant_column_is_aliased_and_named():
    model = fit("price ~ area + area2", flats(area2=lambda t: 2 * t.area))

    assert estimates(model)[:2] == approx(PLAIN)
    assert model.coefficients.loc["area2"].drop(["term", "aliased"]).isna().all()
    assert "area2" in model.warnings[0].message


def test_a_large_column_does_not_wipe_out_the_others():
    model = fit("price ~ beds + ts", flats(ts=lambda t: 1_700_000_000 + 86_400 * t.days))

    assert estimates(model) == approx([3264.772001, 55.72658501, -1.887041040e-6], rel=1e-9)
    assert model.fit.r_squared == approx(0.6630039105, rel=1e-9)


@pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
def test_a_large_offset_does_not_hide_a_small_spread(offset):
    assert estimates(fit("price ~ ts", flats(ts=lambda t: offset + t.area)))[1] == approx(PLAIN[1], rel=1e-9)


def test_a_copy_that_differs_only_by_rounding_is_aliased():
    model = fit("price ~ ts + area", flats(ts=lambda t: 1.7e9 + t.area / 3))

    assert list(model.coefficients.aliased) == [False, False, True]


def test_r_squared_without_an_intercept_is_said_to_be_uncentred():
    model = fit("price ~ 0 + beds", flats())

    assert model.fit.r_squared == approx(0.9368874285, rel=1e-9)
    assert codes(model) == ["uncentred_r_squared"]


def test_the_log_of_zero_names_the_row_and_where_mends_it():
    data = flats(price=[0, 104, 131, 150, 158, 196, 210, 251])
    with pytest.raises(InputError, match=r"log\(price\).* row 1\."):
        fit("log(price) ~ area", data)

    model = fit("log(price) ~ area", data, where="price > 0")
    assert estimates(model) == approx([4.179850607, 0.01266511607], rel=1e-9)
    assert (model.fit.n_obs, model.fit.n_dropped) == (7, 0)


def test_zero_weights_do_not_count_as_rows():
    model = fit("price ~ area", flats(w=[1, 1, 1, 1, 1, 0, 0, 0]), weights="w")

    assert estimates(model) == approx([5.685362802, 2.274603837], rel=1e-9)
    assert list(model.coefficients.std_error) == approx([14.86784105, 0.2792950969], rel=1e-9)
    assert model.fit.df_residual == 3


@pytest.mark.parametrize(
    ("name", "written"),
    [("1st floor", "`1st floor`"), ("area-beds", "`area-beds`"), ("a`b", r"`a\`b`"), ("TRUE", "`TRUE`")]
    + [(name, name) for name in ("sq.ft", "class", "C", "log", "größe", "T")],
)
def test_odd_column_names(name, written):
    data = flats()[["area", "price"]].rename(columns={"area": name})
    for formula in (f"price ~ {written}", "price ~ ."):
        assert fit(formula, data).coefficients.estimate.to_dict() == approx(
            dict(zip(["(Intercept)", written], PLAIN))
        )


def test_aic_and_bic_count_the_variance_as_r_does():
    statistics = fit("price ~ area", flats()).fit

    assert (statistics.aic, statistics.bic) == approx((55.72224307, 55.96056769), rel=1e-9)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (flats()[:2], "no_residual_df"),
        (flats(price=7.1), "constant_response"),
        (flats(price=lambda t: 0.3 * t.area + 0.1), "perfect_fit"),
    ],
)
def test_what_is_undefined_is_none_with_a_reason(data, code):
    model = fit("price ~ area", data)

    assert codes(model) == [code]
    assert model.fit.f_statistic is model.summary.coefficients[1].p_value is None


def test_more_columns_than_rows_aliases_the_later_ones():
    model = fit("price ~ area + beds + days + zone", flats()[:3])

    assert list(model.coefficients.aliased) == [False] * 3 + [True] * 3


def test_a_factor_with_one_level_is_aliased():
    model = fit("price ~ area + city", flats(city="Ghent"))

    assert estimates(model)[:2] == approx(PLAIN)
    assert model.coefficients.aliased["city[Ghent]"]


def test_incomplete_rows_are_counted_by_column():
    data = flats(
        beds=[np.nan, np.nan, 2, 3, 2, 2, 4, 3], zone=[None, *"bcabca", None], w=[1, 1, 1, np.nan, 1, 1, 1, 1]
    )
    statistics = fit("price ~ beds + zone", data, weights="w").fit

    assert (statistics.n_obs, statistics.n_dropped) == (4, 4)
    assert statistics.dropped_by_column == {"beds": 2, "zone": 2, "w": 1}


@pytest.mark.parametrize(
    ("formula", "options", "code"),
    [
        ("price ~ area", {"weights": "zone"}, "invalid_weights"),
        ("price ~ area", {"weights": "debt"}, "invalid_weights"),
        ("price ~ area", {"where": "area > 500"}, "no_rows"),
        ("price ~ area", {"where": "area"}, "wrong_type"),
        ("price ~ area", {"group": "host"}, "unknown_column"),
        ("price ~ empty", {}, "no_rows"),
        ("price ~ I(area * 1e200)", {}, "not_finite"),
        ("price ~ sqrt(debt)", {}, "not_finite"),
        ("zone ~ area", {}, "wrong_type"),
        ("price ~ 0", {}, "invalid_formula"),
    ],
)
def test_unusable_requests_are_refused(formula, options, code):
    with pytest.raises(InputError) as raised:
        fit(formula, flats(debt=-1, empty=np.nan), **options)

    assert raised.value.code == code
