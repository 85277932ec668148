"""Which rows and columns an automatic model uses, and as what."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.core.auto.exports import export, planned, without_folds


def test_thousands_of_columns_take_little_memory_and_keep_what_matters():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(200, 2000))).add_prefix("x")
    data["price"] = np.exp(0.5 * data.x1900 + random.normal(0, 0.2, 200))
    data["margin"] = data.price - data.x5
    tracemalloc.start()
    found = planned(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 120e6  # one matrix of all the pairs takes 32 MB, and the screen needs over ten
    assert "curve(x1900)" in found.recipe.formula
    assert {each.reason.split(":")[0] for each in found.excluded} == {"surplus", "leak"}


def test_numbers_are_codes_only_if_they_act_as_codes():
    random = np.random.default_rng(1)
    quarter, age = random.integers(1, 30, (2, 2000))
    price = np.exp(random.normal(0, 0.3, 30)[quarter] - 0.03 * age + random.normal(0, 0.1, 2000))
    formula = planned(pd.DataFrame({"quarter": quarter, "age": age, "price": price})).recipe.formula

    assert formula == "log(price) ~ curve(quarter) + (1 | quarter) + curve(age) + similar()"


def test_time_is_the_only_date_or_the_one_named():
    data = plain().assign(sold=lambda t: pd.to_datetime(t.index, unit="D"))
    both = data.assign(built=lambda t: pd.to_datetime(t.nights, unit="D"))

    assert "timeline(sold)" in planned(data).recipe.formula
    assert "timeline" not in planned(both).recipe.formula
    assert "timeline(sold) + curve(built)" in planned(both, time="sold").recipe.formula


def test_impossible_coordinates_are_named():
    data = export(200, 1)[0][["latitude", "longitude", "price"]]
    data.loc[2, ["latitude", "longitude"]] = 0
    data.loc[6, "latitude"] = 512.1
    (warning,) = planned(data).warnings

    assert warning.code == "impossible_coordinates" and "rows 3, 7." in warning.message


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("per_m2", lambda t: (t.price / t.area).round(2)),
        ("index", lambda t: (10 * t.price / t.area).round()),
        ("revenue", lambda t: t.price * t.nights * np.random.default_rng(0).uniform(0.95, 1.05, len(t))),
        ("total_due", lambda t: t.price + t.nights + t.area),
        ("in_dollars", lambda t: (1.08 * t.price).round()),
        ("total", lambda t: t.price + t.nights),
        ("price_band", lambda t: pd.qcut(t.price, 5, labels=list("abcde")).astype(str)),
    ],
)
def test_other_leaks_are_found_and_their_partners_kept(column, values):
    data = export(300, 5)[0][["area", "nights", "kind", "price"]].round().assign(**{column: values})

    assert [each.column for each in planned(data).excluded] == [column]


def test_a_strong_honest_predictor_is_no_leak():
    random = np.random.default_rng(6)
    area = random.uniform(30, 200, 300)
    data = pd.DataFrame({"area": area, "price": 3000 * area * random.lognormal(0, 0.03, 300)})

    assert planned(data).excluded == ()


def plain(seed=9):
    return export(800, seed)[0][["area", "kind", "nights", "price"]].round()


@pytest.mark.parametrize(("value", "n"), [(1, 60), (99_999_999, 50), (0, 120), (-1, 8)])
def test_a_stock_value_in_many_rows_is_set_aside(value, n):
    data = plain()
    data.loc[: n - 1, "price"] = value
    found = planned(data)

    assert found.set_aside.n == n and found.recipe.formula.startswith("log(price)")


def test_zeros_among_counts_are_real():
    data = plain().assign(price=lambda t: np.random.default_rng(0).poisson(t.area / 20))

    assert planned(data).set_aside.n == 0


@pytest.mark.parametrize(("factor", "n"), [(0.02, 30), (200, 12)])
def test_a_cheap_or_dear_segment_is_priced_and_not_set_aside(factor, n):
    data = plain()
    data.loc[: n - 1, "kind"], data.loc[: n - 1, "price"] = "other", data.price[:n] * factor
    priced = without_folds(data).predict(data[:n])

    assert np.median(priced.value / data.price[:n]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("name", "noise"), [("last_price", 0.2), ("appraisal", 0.04)])
def test_an_earlier_price_is_no_leak(name, noise):
    data = plain().assign(**{name: lambda t: t.price * np.random.default_rng(1).lognormal(0, noise, len(t))})

    assert planned(data).excluded == ()


def test_a_leak_that_is_asked_for_is_kept_with_a_warning():
    model = planned(plain().assign(copy=lambda t: 2 * t.price), predictors=["copy", "area"])

    assert "curve(copy)" in model.recipe.formula and model.warnings[0].code == "possible_leak"


@pytest.mark.parametrize("name", ["host", "hostid", "owner_no", "AgentCode", "member"])
def test_an_owner_s_number_is_a_likely_group_and_no_predictor(name):
    model = planned(plain().assign(**{name: np.random.default_rng(2).integers(200, size=800)}))

    assert ([each.column for each in model.excluded], model.warnings[0].code) == (
        [name],
        "likely_group",
    )
