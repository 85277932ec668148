"""The automatic model on a synthetic export, whose true prices and faults are known."""

import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, dump_model, evaluate, fit, fit_automatic, load_model, validate
from tests.core.auto.exports import NOISE, export, without_folds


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
    data = export(200, 2)[0].assign(price=lambda t: t.price.where(t.index % 9 > 0))
    automatic = fit_automatic("price", data, group="host_id", exclude=["postcode"])
    again = fit(automatic.summary.formula, data, group="host_id")

    assert "postcode" not in automatic.summary.formula
    assert not automatic.coefficients.aliased.any()
    np.testing.assert_allclose(again.predict(data).value, automatic.predict(data).value, rtol=1e-9)


@pytest.mark.parametrize("absent", [[], ["latitude", "longitude", "rating", "amenities"]])
def test_calibrated_intervals_hold_with_and_without_fields(model, absent):
    found = evaluate(model, export(3000, 3)[0].drop(columns=absent), level=0.9)

    assert (found.interval, found.n_failed, found.n_reduced) == ("calibrated", 0, 3000 * bool(absent))
    assert 0.87 < found.coverage < 0.94


def test_an_effect_that_needs_three_columns_is_found():
    random = np.random.default_rng(10)
    data = pd.DataFrame(random.random((1500, 8)) < 0.5, columns=list("abcdefgh"))
    truth = np.exp(0.3 * data.sum(axis=1) + 0.8 * (data.f & data.g & data.h))
    model = without_folds(data.assign(price=truth * random.lognormal(0, 0.1, 1500)))

    assert np.quantile(np.abs(model.predict(data).value / truth - 1), 0.99) < 0.05


def test_a_shared_word_prices_rare_and_unseen_names():
    random = np.random.default_rng(11)
    sporty = random.random(600) < 0.3
    names = [f"Mk{mark} {'GTI' if s else 'base'}" for mark, s in zip(random.integers(90, size=600), sporty)]
    data = pd.DataFrame({"name": names, "price": np.where(sporty, 150, 100) * random.lognormal(0, 0.1, 600)})
    priced = without_folds(data).predict(pd.DataFrame({"name": ["Mk99 gti", "Mk99 base"]}))

    np.testing.assert_allclose(priced.value, [150, 100], rtol=0.03)


def test_near_copies_do_not_get_enormous_effects_that_cancel():
    random = np.random.default_rng(12)
    area, slip = random.normal(size=(2, 1000))
    price = np.exp(0.3 * area + 0.2 * slip + random.normal(0, 0.1, len(area)))
    data = pd.DataFrame({"area": area, "copy": area + 0.02 * slip, "price": price})
    explanations = without_folds(data).predict(data[:100], explain=True).explanation

    assert max(part.multiplier for each in explanations for part in each.contributions) < 20


def test_weights_decide_which_rows_choose_the_interactions():
    random = np.random.default_rng(13)
    data = pd.DataFrame(random.random((1200, 3)) < 0.5, columns=["a", "b", "trusted"])
    truth = np.exp(0.5 * data.a + 0.5 * data.b + 0.4 * (data.a & data.b))
    price = truth * random.lognormal(0, np.where(data.trusted, 0.05, 1.5))
    data = data.assign(price=price, w=np.where(data.trusted, 900, 1)).drop(columns="trusted")

    np.testing.assert_allclose(without_folds(data, weights="w").predict(data).value, truth, rtol=0.02)


def test_validating_noise_finds_nothing():
    scores = []
    for seed in range(2):
        data = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 21))).add_prefix("x")
        scores.append(validate(fit_automatic("x0", data), data, folds=5).metrics.r_squared)

    assert np.mean(scores) < 0


def test_a_signed_target_keeps_its_scale_and_predictors_limit_its_columns():
    data = export(100, 7)[0].assign(margin=lambda t: t.price - 150)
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


@pytest.mark.parametrize("seed", range(16))
def test_any_small_odd_table_gives_a_model_that_prices_its_rows(seed):
    random = np.random.default_rng(seed)
    n = int(random.choice([5, 12, 40, 80]))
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
