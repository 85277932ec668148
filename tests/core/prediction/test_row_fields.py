"""What a row's other fields mean. Values are those of a refit, or coverage of a known truth."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from olserve_core import compare, dump_model, evaluate, fit, load_model, validate
from olserve_core.prediction.results import Options
from tests.tables import flats


def price(model, *rows, **options):
    predictor = load_model(dump_model(model)).predictor
    return predictor.predict(predictor.reader.rows(rows), Options(**options)).records()


def codes(prediction):
    return [warning.code for warning in prediction.warnings or []]


@pytest.fixture(scope="module")
def homes():
    random = np.random.default_rng(3)
    n = 1500
    data = pd.DataFrame({"area": random.uniform(30, 150, n), "age": random.uniform(0, 60, n)})
    for name, size in (("zone", 6), ("kind", 3), ("host", 120)):
        data[name] = [f"{name[0]}{code}" for code in random.integers(0, size, n)]
    signal = np.log(data.area) * (1 + 0.02 * (data.zone > "z2")) - 0.002 * data.age + 0.2 * (data.kind > "k0")
    return data.assign(price=np.exp(signal + random.normal(0, 0.1, n)), w=random.uniform(0.5, 2, n))


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
@pytest.mark.parametrize(
    ("full", "absent", "pooled"),
    [
        ("zone/log(area)", ["zone"], "log(area)"),
        ("log(area):kind + age", ["kind"], "log(area) + age"),
        ("zone/kind/poly(area, 2)", ["kind"], "zone/poly(area, 2)"),
        ("zone/kind/area", ["zone", "kind"], "area"),
        ("zone:kind + area", ["zone"], "kind + area"),
        ("host + zone/area + kind:age", ["zone", "kind"], "host + area + age"),
        ("host/area", ["host"], "area"),
        ("zone/area", ["zone"], "area"),
        ("zone/area | host", ["zone"], "area | host"),
        ("cut(age, 4)/area + (1 | host)", ["age"], "area + (1 | host)"),
    ],
)
def test_a_lost_factor_leaves_its_interactions_pooled(homes, full, absent, pooled, options):
    row = {"area": 50, "age": 20, "zone": "z4", "kind": "k1", "host": "h7"}
    given = {name: value for name, value in row.items() if name not in absent}
    asked = {"interval": "prediction", "unknown": "reduce", "explain": True}

    (found,) = price(fit(f"log(price) ~ {full}", homes, **options), given, **asked)
    (refit,) = price(fit(f"log(price) ~ {pooled}", homes, **options), given, **asked)

    assert (found.value, found.lower, found.upper) == approx((refit.value, refit.lower, refit.upper))
    assert {each.column: each.multiplier for each in found.explanation.contributions} == approx(
        {each.column: each.multiplier for each in refit.explanation.contributions}
    )


@pytest.mark.parametrize("others", ["", "+ host"])
def test_a_pooled_fit_keeps_robust_errors(homes, others):
    row = {"area": 50, "zone": "new", "host": "h7"}
    asked = {"interval": "confidence", "unknown": "reduce"}

    (found,) = price(fit(f"log(price) ~ zone/area {others}", homes, covariance="HC0"), row, **asked)

    def columns(formula, data):
        design = fit(formula, homes).design(data)
        return design.times(np.eye(design.layout.width), 0 * design.shift)[:, :-1]

    full, small = (columns(f"log(price) ~ {terms} {others}", homes) for terms in ("zone/area", "area"))
    residuals = np.log(homes.price) - full @ np.linalg.lstsq(full, np.log(homes.price))[0]
    new = small[np.argmax(homes.host == "h7")].copy()
    new[1] = 50
    error = np.linalg.norm(new @ np.linalg.pinv(small) * residuals)
    assert np.log(found.upper / found.value) == approx(1.9616 * error, rel=1e-3)


def test_a_row_outside_where_is_warned_of_if_it_has_the_fields():
    where = "zone != 'c' & (beds < 4 | days > 300) & price > 80 & row_number() != 2"
    model = fit("price ~ area", flats(), where=where)
    rows = [
        {"zone": "a", "beds": 2, "days": 0, "price": 1},
        {"zone": "c"},
        {"zone": None, "beds": 5},
        {"beds": 5, "days": 10},
        {},
    ]

    found = price(model, *({"area": 70} | row for row in rows))

    assert list(map(codes, found)) == [[], ["outside_where"], [], ["outside_where"], []]
    assert 'zone != "c"' in found[1].warnings[0].message.replace("'", '"')
    assert "outside_where" in [warning.code for warning in evaluate(model, flats()).warnings]


@pytest.mark.parametrize("weights", ["w", "1/variance"])
@pytest.mark.parametrize("interval", ["prediction", "calibrated"])
def test_intervals_cover_rows_of_every_weight(interval, weights):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=12_000), "w": random.choice([1.0, 25.0], 12_000)})
    data = data.assign(y=data.x + random.normal(size=len(data)) / np.sqrt(data.w), variance=1 / data.w)
    model = load_model(dump_model(fit("y ~ x", data[:4000], weights=weights, calibrate=True)))

    for _, new in data[4000:].groupby("w"):
        assert evaluate(model, new, interval=interval, level=0.9).coverage == approx(0.9, abs=0.02)


def test_a_weight_gives_the_interval_of_r():
    """predict(lm(price ~ area, weights = beds), data.frame(area = 60), interval = "prediction", weights)"""
    model = fit("price ~ area", flats(), weights="beds")
    rows = ({"area": 60} | extra for extra in ({"beds": 4}, {}, {"beds": -1}, {"beds": 0}))

    heavy, plain, negative, zero = price(model, *rows, interval="prediction")

    assert (heavy.lower, heavy.upper, plain.lower, plain.upper) == approx(
        (131.28847584, 154.86735586, 121.77704672, 164.37878498)
    )
    assert negative.error.code == "invalid_value"
    assert codes(zero) == ["undefined_interval"]


@pytest.mark.parametrize("response", ["log(price / area)", "log10(100 * price / area)"])
def test_a_price_per_area_comes_back_in_money(homes, response):
    model = fit(f"{response} ~ age + kind", homes, calibrate=True)
    offset = fit("log(price) ~ age + kind + offset(log(area))", homes, calibrate=True)
    row = {"age": 20, "kind": "k1"}
    rows = row | {"area": 50}, row, row | {"area": None}, row | {"area": 0}

    found, without, null, zero = price(model, *rows, interval="prediction", explain=True)
    (same,) = price(offset, rows[0], interval="prediction")

    assert (found.value, found.mean, found.lower) == approx((same.value, same.mean, same.lower))
    multipliers = [each.multiplier for each in found.explanation.contributions]
    assert found.explanation.base * np.prod(multipliers) == approx(found.value)
    assert (without.value, codes(without)) == (approx(found.linear), ["response_not_inverted"])
    assert (null.error.code, zero.error.code) == ("missing_field", "invalid_value")
    assert model.summary.metrics.mae == approx(offset.summary.metrics.mae)
    for study in (evaluate, validate):
        assert vars(study(model, homes).metrics) == approx(vars(study(offset, homes).metrics))
    assert compare([model, offset], homes).ranking[1].differences.mse.estimate == approx(0, abs=1e-8)


def test_a_reduced_fit_keeps_its_clusters():
    """Hosts share most of their error, so classical intervals are far too narrow."""
    random = np.random.default_rng(0)
    host = np.arange(1200) // 20
    size, error = random.normal(size=(2, 60))[:, host]
    data = pd.DataFrame({"host": host, "size": size, "baths": random.normal(size=1200)})
    data["price"] = 3 * size + 0.3 * data.baths + error + random.normal(0, 0.3, 1200)
    asked = {"interval": "confidence", "unknown": "reduce"}

    found, refit, classical = (
        price(fit(formula, data, **options), {"size": 1}, **asked)[0]
        for formula, options in [
            ("price ~ size + baths", {"cluster": "host"}),
            ("price ~ size", {"cluster": "host"}),
            ("price ~ size", {}),
        ]
    )

    assert found.value == approx(refit.value)
    assert found.upper - found.lower == approx(refit.upper - refit.lower, rel=0.05)
    assert found.upper - found.lower > 3 * (classical.upper - classical.lower)
