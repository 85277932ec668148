"""What a host would check of a price: short forms, smoothness, time, intervals and explanations."""

import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, dump_model, fit, fit_automatic, load_model
from tests.core.auto.exports import export, without_folds

FORM = ["area", "kind", "postcode"]


@pytest.fixture(scope="module")
def new():
    return export(1500, 1)[0]


def codes(result):
    return [[notice.code for notice in row or ()] for row in result.get("warnings", [()] * len(result))]


def test_a_short_form_is_as_good_as_a_model_of_its_fields(model, new):
    alone = without_folds(export(2400, 0)[0], predictors=FORM)
    ours, best = (np.abs(np.log(each.predict(new[FORM]).value / new.price)).mean() for each in (model, alone))

    assert ours < 1.05 * best


def test_losing_a_field_that_hardly_matters_hardly_moves_a_price(model, new):
    moved = model.predict(new.drop(columns="nights")).value / model.predict(new).value

    assert np.quantile(np.abs(moved - 1), 0.95) < 0.02


def test_nulls_are_absent_fields_only_where_they_plainly_are(model, new):
    others = [name for name in model.layout.inputs if name not in FORM]
    absent = model.predict(new[FORM][:20])
    null = model.predict(new[FORM][:20].assign(**dict.fromkeys(others, np.nan)))
    unrated = model.predict(new[:20].assign(rating=np.nan))

    np.testing.assert_array_equal(null.value, absent.value)
    assert set(null.warnings[0][0].absent) == set(others)
    assert not any("reduced" in row for row in codes(unrated))


def test_a_refusal_names_fields_that_are_enough(model, new):
    (error,) = model.predict(new[["nights"]][:1]).error
    named = error.message.partition("enough to add ")[2].rstrip(".").split(", ")

    assert len(named) <= 2
    assert model.predict(new[["nights", *named]][:1]).value.notna().all()


def test_an_unseen_level_is_named_and_widens_the_interval(model, new):
    seen, unseen = (model.predict(new[:1].assign(kind=k), interval="calibrated") for k in ("flat", "igloo"))

    assert (unseen.warnings[0][0].unseen, unseen.warnings[0][0].absent) == (("kind",), ())
    assert (unseen.upper / unseen.lower)[0] > 1.3 * (seen.upper / seen.lower)[0]


def test_prices_are_smooth_and_keep_a_damped_trend(model, new):
    moved = model.predict(new.assign(area=1.01 * new.area)).value / model.predict(new).value
    areas = [250, 400, 800, 1e9]
    large = model.predict(pd.concat([new[:1].assign(area=area, kind="house") for area in areas]))

    assert np.abs(moved - 1).max() < 0.03
    assert (np.diff(large.value) > 0).all() and large.value[3] < 20 * large.value[0]
    assert codes(large)[2:] == [["out_of_range"]] * 2


def test_a_column_that_hardly_matters_is_never_out_of_range(model, new):
    assert codes(model.predict(new[:1].assign(nights=500))) == [[]]


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (151.2, 4.4)])
def test_impossible_coordinates_are_flagged_and_not_used(model, new, lat, lon):
    result = model.predict(new[:1].assign(latitude=lat, longitude=lon))

    assert result.value[0] == model.predict(new[:1].drop(columns=["latitude", "longitude"])).value[0]
    assert "impossible" in result.warnings[0][-1].message


@pytest.mark.parametrize("absent", [[], ["rating", "postcode"]])
def test_an_explanation_multiplies_to_the_price(model, new, absent):
    result = model.predict(new[:30].drop(columns=absent), explain=True)
    parts = [{part.column: part.multiplier for part in each.contributions} for each in result.explanation]
    products = [each.base * np.prod([*part.values()]) for each, part in zip(result.explanation, parts)]

    np.testing.assert_allclose(products, result.value, rtol=1e-9)
    assert {"location", "combination", "area"} <= parts[0].keys() and "latitude" not in parts[0]


def test_every_column_is_accounted_for_once(model, new):
    shares = {each.column: each.share for each in model.summary.importance}
    named = [*shares, *(each.column for each in model.summary.excluded), "price"]

    assert sorted(named) == sorted(new.columns)
    assert sum(shares.values()) == pytest.approx(1)
    assert list(shares)[:2] == ["kind", "area"] and shares["nights"] < 0.002


def test_a_price_is_the_same_in_any_batch(model, new):
    assert model.predict(new[:1]).value[0] == model.predict(new).value[0]


def test_no_cluster_is_under_five_rows(model):
    assert model.estimate.pricing.clusters.weights.min() >= 5


def test_more_rows_move_few_prices_and_their_order_none(new):
    data = export(840, 3)[0]
    formula = "log(price) ~ curve(area) + (1 | kind) + place(latitude, longitude) + similar()"
    before, after, shuffled = (
        fit(formula, rows).predict(new).value for rows in (data[:800], data, data.sample(frac=1))
    )

    assert (np.abs(after / before - 1) > 0.1).mean() < 0.02
    np.testing.assert_allclose(shuffled, after, rtol=0.02)


@pytest.mark.parametrize("absent", [[], ["noise"], ["size"]])
def test_monotone_holds_though_the_data_says_otherwise(absent):
    random = np.random.default_rng(4)
    data = pd.DataFrame(random.uniform(1, 9, (400, 3)), columns=["baths", "size", "noise"])
    data["pool"] = random.random(400) < 0.5
    shape = data.baths * data["size"] / 30 + np.sin(data.baths) / 3 + 0.2 * data.pool
    formula = "log(price) ~ curve(baths) + curve(size) + curve(noise) + curve(pool) + similar()"
    data["price"] = np.exp(shape + random.normal(0, 0.1, 400))
    model = fit(formula, data, monotone={"baths": "increasing", "pool": "decreasing"})
    rows = data[:50].drop(columns=absent)
    by_baths = np.array([model.predict(rows.assign(baths=x)).value for x in np.linspace(-20, 40, 90)])

    assert (np.diff(by_baths, axis=0) >= 0).all() and (by_baths[-1] > by_baths[0]).all()
    assert (model.predict(rows.assign(pool=True)).value <= model.predict(rows.assign(pool=False)).value).all()


def test_without_interactions_effects_add_up():
    data = export(300, 5)[0]
    model = load_model(dump_model(fit_automatic("price", data, interactions=False)))
    ratios = model.predict(data.assign(area=90)).value / model.predict(data.assign(area=50)).value

    assert np.ptp(ratios) < 1e-12


def calendar(days, n, seed):
    random = np.random.default_rng(seed)
    dates = pd.Timestamp("2022-03-01") + pd.to_timedelta(random.choice(days, n), unit="D")
    area = random.lognormal(4, 0.4, n)
    years = (dates - pd.Timestamp("2022-01-01")).days.to_numpy() / 365.25
    truth = area**0.6 * np.exp(
        0.2 * (dates.day_of_week >= 5) - 0.2 * np.cos(2 * np.pi * years) + 0.12 * years
    )
    return pd.DataFrame({"date": dates, "area": area, "price": truth * random.lognormal(0, 0.15, n)}), truth


def test_weekday_season_and_trend_are_carried_four_months_ahead():
    past = calendar(np.arange(700), 3000, 0)[0]
    model = fit("log(price) ~ timeline(date) + curve(area) + similar()", past)
    future, truth = calendar(np.arange(700, 822), 300, 1)
    priced = model.predict(future.assign(area=future.area.clip(20, 150)))
    undated = model.predict(future[["area"]])

    assert np.quantile(np.abs(priced.value / truth - 1), 0.95) < 0.05
    assert not any(codes(priced))
    np.testing.assert_array_equal(undated.value, model.predict(future.assign(date=past.date.max())).value)
    assert undated.warnings[0][0].absent == ("date",)


def test_the_words_of_a_title_count():
    random = np.random.default_rng(6)
    words = random.choice(["cosy", "bright", "flat", "near", "park", "Penthouse", "quiet", "old"], (500, 2))
    titles = [f"{first} {second}, no. {1000 + n}" for n, (first, second) in enumerate(words)]
    price = np.where((words == "Penthouse").any(axis=1), 150, 100) * random.lognormal(0, 0.1, 500)
    model = without_folds(pd.DataFrame({"title": titles, "price": price}))
    priced = model.predict(pd.DataFrame({"title": ["A quiet PENTHOUSE!", "A quiet flat"]}))

    np.testing.assert_allclose(priced.value, [150, 100], rtol=0.04)


def test_intervals_follow_the_noise_of_each_segment():
    def listings(n, seed):
        random = np.random.default_rng(seed)
        is_new, area = random.random(n) < 0.3, random.lognormal(4, 0.4, n)
        price = area * random.lognormal(0, np.where(is_new, 0.4, 0.15))
        rating = np.where(is_new, np.nan, random.uniform(3, 5, n))
        return pd.DataFrame({"area": area, "rating": rating, "price": price})

    later = listings(6000, 1)
    priced = fit_automatic("price", listings(2000, 0), interactions=False).predict(
        later, interval="calibrated", level=0.9
    )
    coverage = later.price.between(priced.lower, priced.upper).groupby(later.rating.isna()).mean()

    assert coverage.between(0.87, 0.93).all()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"time": "area"}, "wrong_type"),
        ({"monotone": {"kind": "increasing"}}, "not_monotone"),
        ({"monotone": {"currency": "increasing"}}, "invalid_request"),
        ({"loss": "huber"}, "invalid_request"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, code):
    with pytest.raises(InputError) as raised:
        fit_automatic("price", export(30, 8)[0], **options)

    assert raised.value.code == code


def test_a_null_that_counts_as_absent_is_no_misspelling(model, new):
    others = [name for name in model.layout.inputs if name not in FORM]
    rows = new[FORM][:5].assign(**dict.fromkeys(others, np.nan), **{f"{others[0]}_2": 1})

    assert model.predict(rows).value.notna().all()
