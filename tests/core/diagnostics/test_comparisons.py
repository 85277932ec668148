"""Nested models, and slopes with and without the other terms."""

import numpy as np
import pytest

from olserve_core import InputError, anova, effects, fit, nested_anova
from tests.tables import flats

FLATS = flats(w=[1, 2] * 4, gap=[1, None, 3, 1, 5, 9, 2, 6], other_gap=[None, 2, 3, 1, 5, 9, 2, 6])


def test_nested_f_test_in_either_order():
    small, large = fit("price ~ area", FLATS), fit("price ~ area + zone", FLATS)
    added, rest = nested_anova(small, large, FLATS).rows
    assert (added.term, added.df, rest.term, rest.df) == ("zone", 2, "Residuals", 4)
    assert added.sum_sq == pytest.approx(234.3568277 - 131.6135957)
    assert added.p_value == pytest.approx((131.6135957 / 234.3568277) ** 2)  # exact for F(2, 4)
    assert nested_anova(large, small, FLATS).rows == (added, rest)


def test_nesting_is_judged_by_the_columns_and_not_by_their_names():
    models = [
        fit(f"price ~ {terms}", FLATS, weights="w") for terms in ("area", "poly(area, 2)", "area + I(area^2)")
    ]
    assert nested_anova(*models[:2], FLATS).rows[0].f_value == pytest.approx(anova(models[2]).rows[1].f_value)


@pytest.mark.parametrize(
    ("formula", "other", "options", "code"),
    [
        ("price ~ area", "price ~ area + gap", {}, "different_rows"),
        ("price ~ other_gap", "price ~ area + gap", {}, "different_rows"),
        ("price ~ area", "log(price) ~ area + beds", {}, "different_rows"),
        ("price ~ area", "price ~ area + beds", {"weights": "w"}, "different_rows"),
        ("price ~ area", "price ~ beds + zone", {}, "not_nested"),
        ("price ~ area", "price ~ 0 + area + beds + days", {}, "not_nested"),
    ],
)
def test_models_that_no_f_test_compares_are_refused(formula, other, options, code):
    with pytest.raises(InputError) as caught:
        nested_anova(fit(formula, FLATS), fit(other, FLATS, **options), FLATS)
    assert caught.value.code == code


def test_slopes_alone_use_the_models_rows_and_weights():
    model = fit("price ~ beds + area + gap + zone", FLATS, weights="w")
    rows, complete = effects(model).rows, FLATS.dropna(subset="gap")
    assert [row.term for row in rows] == ["beds", "area", "gap"]
    for row in rows:
        assert row.alone == pytest.approx(
            np.polyfit(complete[row.term], complete.price, 1, w=complete.w**0.5)[0]
        )
        assert row.adjusted == pytest.approx(model.coefficients.estimate[row.term])
    assert rows[0].confounder == "area"
