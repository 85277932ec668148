"""The automatic model on a synthetic export, whose true prices and faults are known."""

import json

import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, dump_model, evaluate, fit, fit_automatic, load_model, validate

NOISE = 0.15


def export(n, seed):
    random = np.random.default_rng(seed)
    lat, lon = random.normal(51.2, 0.02, n), random.normal(4.4, 0.03, n)
    area, kind = random.lognormal(4.2, 0.45, n), random.choice(["flat", "house", "room"], n)
    postcode, pool = random.choice(np.arange(2000, 2120, 10), n), random.random(n) < 0.3
    rating = np.where(random.random(n) < 0.25, np.nan, random.uniform(3, 5, n))
    truth = np.exp(
        2.5
        + np.where(kind == "room", 0.3, 0.6) * np.log(area)
        + 0.5 * np.exp(-((lat - 51.21) ** 2 + (0.63 * (lon - 4.41)) ** 2) / 0.0003)
        + 0.15 * np.sin(postcode * 1.7)
        + 0.2 * pool
        + np.nan_to_num(0.1 * (rating - 4), nan=0.15)
    )
    price, nights = (truth * random.lognormal(0, NOISE, n)).round(), random.integers(0, 60, n)
    ids = random.permutation(10**6)[:n]
    columns = {
        "id": ids,
        "url": [f"https://example.com/{each}" for each in ids],
        "about": [f"A fine place, number {each}" for each in ids],
        "host_id": random.integers(n // 3, size=n) + seed * n,
        "currency": "EUR",
        "latitude": lat,
        "longitude": lon,
        "area": area,
        "kind": kind,
        "postcode": postcode,
        "rating": rating,
        "amenities": [
            json.dumps(["Wifi", *["Pool"] * int(p), *["TV"] * int(i % 2)]) for p, i in zip(pool, ids)
        ],
        "nights": nights,
        "takings": price * nights,
        "price": price,
    }
    return pd.DataFrame(columns), truth


@pytest.fixture(scope="module")
def model():
    data, _ = export(2400, 0)
    data.loc[[4, 9, 99], "price"] = [99_999, 99_999, 0]
    return load_model(dump_model(fit_automatic("price", data)))


def test_it_comes_close_to_the_true_prices(model):
    data, truth = export(2000, 1)

    assert np.median(np.abs(model.predict(data).value / truth - 1)) < 0.04
    assert model.summary.metrics.mdape == pytest.approx(100 * 0.6745 * NOISE, rel=0.12)


def test_it_lists_what_it_left_out_and_why(model):
    reasons = {each.column: each.reason.split(":")[0] for each in model.summary.excluded}

    assert reasons == {
        "id": "identifier",
        "host_id": "identifier",
        "url": "url",
        "about": "free text",
        "currency": "constant",
        "takings": "leak",
    }
    assert model.summary.set_aside.rows == (5, 10, 100)
    assert any(w.code == "likely_group" and "host_id" in w.message for w in model.warnings)


def test_its_formula_is_an_ordinary_one():
    data = export(500, 2)[0].assign(price=lambda t: t.price.where(t.index % 9 > 0))
    automatic = fit_automatic("price", data, group="host_id", exclude=["postcode"])
    again = fit(automatic.summary.formula, data)

    assert "postcode" not in automatic.summary.formula
    assert not automatic.coefficients.aliased.any()
    np.testing.assert_allclose(again.predict(data).value, automatic.predict(data).value, rtol=1e-9)


@pytest.mark.parametrize("absent", [[], ["latitude", "longitude", "rating", "amenities"]])
def test_calibrated_intervals_hold_with_and_without_fields(model, absent):
    found = evaluate(model, export(3000, 3)[0].drop(columns=absent), level=0.9)

    assert (found.interval, found.n_failed, found.n_reduced) == ("calibrated", 0, 3000 * bool(absent))
    assert 0.87 < found.coverage < 0.94


def test_a_wild_value_is_clipped_and_flagged(model):
    row = export(50, 4)[0][:1]
    result = model.predict(pd.concat([row.assign(area=400), row.assign(area=1e9)]))

    assert result.value[1] == result.value[0]
    assert result.warnings[1][0].code == "out_of_range"


def test_an_effect_that_needs_three_columns_is_found():
    random = np.random.default_rng(10)
    data = pd.DataFrame(random.random((1500, 8)) < 0.5, columns=list("abcdefgh"))
    truth = np.exp(0.3 * data.sum(axis=1) + 0.8 * (data.f & data.g & data.h))
    model = fit_automatic("price", data.assign(price=truth * random.lognormal(0, 0.1, 1500)))

    np.testing.assert_allclose(model.predict(data).value, truth, rtol=0.05)


def test_a_shared_word_prices_rare_and_unseen_names():
    random = np.random.default_rng(11)
    sporty = random.random(600) < 0.3
    names = [f"Mk{mark} {'GTI' if s else 'base'}" for mark, s in zip(random.integers(90, size=600), sporty)]
    data = pd.DataFrame({"name": names, "price": np.where(sporty, 150, 100) * random.lognormal(0, 0.1, 600)})
    priced = fit_automatic("price", data).predict(pd.DataFrame({"name": ["Mk99 gti", "Mk99 base"]}))

    np.testing.assert_allclose(priced.value, [150, 100], rtol=0.03)


def test_near_copies_do_not_get_enormous_effects_that_cancel():
    random = np.random.default_rng(12)
    area, slip = random.normal(size=(2, 40_000))
    price = np.exp(0.3 * area + 0.2 * slip + random.normal(0, 0.1, len(area)))
    data = pd.DataFrame({"area": area, "copy": area + 0.02 * slip, "price": price})
    explanations = fit_automatic("price", data).predict(data[:100], explain=True).explanation

    assert max(part.multiplier for each in explanations for part in each.contributions) < 20


def test_weights_decide_which_rows_choose_the_interactions():
    random = np.random.default_rng(13)
    data = pd.DataFrame(random.random((1200, 3)) < 0.5, columns=["a", "b", "trusted"])
    truth = np.exp(0.5 * data.a + 0.5 * data.b + 0.4 * (data.a & data.b))
    price = truth * random.lognormal(0, np.where(data.trusted, 0.05, 1.5))
    data = data.assign(price=price, w=np.where(data.trusted, 900, 1)).drop(columns="trusted")

    np.testing.assert_allclose(
        fit_automatic("price", data, weights="w").predict(data).value, truth, rtol=0.02
    )


def test_validating_noise_finds_nothing():
    scores = []
    for seed in range(3):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 21))).add_prefix("x")
        scores.append(validate(fit_automatic("x0", data), data, folds=5).metrics.r_squared)

    assert np.mean(scores) < 0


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

    assert [each.column for each in fit_automatic("price", data).summary.excluded] == [column]


def test_a_strong_honest_predictor_is_no_leak():
    random = np.random.default_rng(6)
    area = random.uniform(30, 200, 300)
    data = pd.DataFrame({"area": area, "price": 3000 * area * random.lognormal(0, 0.03, 300)})

    assert fit_automatic("price", data).summary.excluded == ()


def test_a_signed_target_keeps_its_scale_and_predictors_limit_the_search():
    data = export(300, 7)[0].assign(margin=lambda t: t.price - 150)
    model = fit_automatic("margin", data, predictors=["area", "kind"])

    assert model.summary.formula.startswith("margin ~")
    assert set(model.layout.inputs) == {"area", "kind"}


@pytest.mark.parametrize(
    ("target", "options", "code"),
    [
        ("kind", {}, "wrong_type"),
        ("prise", {}, "unknown_column"),
        ("price", {"exclude": ["x"]}, "unknown_column"),
        ("price", {"where": "area > 1e9"}, "no_rows"),
    ],
)
def test_unusable_requests_are_refused(target, options, code):
    with pytest.raises(InputError) as raised:
        fit_automatic(target, export(30, 8)[0], **options)

    assert raised.value.code == code


@pytest.mark.parametrize("seed", range(25))
def test_any_small_odd_table_gives_a_model_that_prices_its_rows(seed):
    random = np.random.default_rng(seed)
    n = int(random.choice([5, 12, 40, 150]))
    makers = [
        lambda: random.normal(size=n) * 10.0 ** random.integers(-6, 9),
        lambda: random.poisson(0.3, n) - random.integers(3),
        lambda: random.random(n) < 0.5,
        lambda: random.choice(['say "a"', "b\\", "`c`", "(other)", "(missing)"], n),
        lambda: random.choice(["[]", '["a\\"b"]', '["c", "d"]'], n),
        lambda: pd.to_datetime(random.integers(0, 900, n), unit="D"),
    ]
    names = ["lat", "lon", "a b", "zone_id", "T", "x`y", "in", "."]
    data = pd.DataFrame({name: makers[random.integers(6)]() for name in names}).convert_dtypes()
    data = data.mask(random.random(data.shape) < random.choice([0, 0.1, 0.9], len(names)))
    signal = sum(pd.Series(pd.factorize(data[name], sort=True)[0]).rank(pct=True) for name in names[:5])
    model = fit_automatic("y", data.assign(y=np.exp(signal + random.normal(0, 0.1, n))))

    assert load_model(dump_model(model)).predict(data, interval="calibrated").upper.notna().all()


def plain(seed=9):
    return export(800, seed)[0][["area", "kind", "nights", "price"]].round()


@pytest.mark.parametrize(("value", "n"), [(1, 60), (99_999_999, 50), (0, 120), (-1, 8)])
def test_a_stock_value_in_many_rows_is_set_aside(value, n):
    data = plain()
    data.loc[: n - 1, "price"] = value
    summary = fit_automatic("price", data).summary

    assert summary.set_aside.n == n and summary.formula.startswith("log(price)")


def test_zeros_among_counts_are_real():
    data = plain().assign(price=lambda t: np.random.default_rng(0).poisson(t.area / 20))

    assert fit_automatic("price", data).summary.set_aside.n == 0


@pytest.mark.parametrize(("factor", "n"), [(0.02, 30), (200, 12)])
def test_a_cheap_or_dear_segment_is_priced_and_not_set_aside(factor, n):
    data = plain()
    data.loc[: n - 1, "kind"], data.loc[: n - 1, "price"] = "other", data.price[:n] * factor
    priced = fit_automatic("price", data).predict(data[:n])

    assert np.median(priced.value / data.price[:n]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("name", "noise"), [("last_price", 0.2), ("appraisal", 0.04)])
def test_an_earlier_price_is_no_leak(name, noise):
    data = plain().assign(**{name: lambda t: t.price * np.random.default_rng(1).lognormal(0, noise, len(t))})

    assert fit_automatic("price", data).summary.excluded == ()


def test_a_leak_that_is_asked_for_is_kept_with_a_warning():
    model = fit_automatic("price", plain().assign(copy=lambda t: 2 * t.price), predictors=["copy", "area"])

    assert "copy" in model.layout.inputs and model.warnings[0].code == "possible_leak"


@pytest.mark.parametrize("name", ["host", "hostid", "owner_no", "AgentCode", "member"])
def test_an_owner_s_number_is_a_likely_group_and_no_predictor(name):
    model = fit_automatic("price", plain().assign(**{name: np.random.default_rng(2).integers(200, size=800)}))

    assert ([each.column for each in model.summary.excluded], model.warnings[0].code) == (
        [name],
        "likely_group",
    )
