"""Values are R's, exact by construction, or those of a refit."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from olserve_core import fit
from olserve_core.prediction.results import Options
from tests.tables import flats


def price(formula, *rows, data=None, **options):
    predictor = fit(formula, flats(area2=lambda t: 2 * t.area) if data is None else data).predictor
    return predictor.predict(predictor.reader.rows(rows), Options(**options)).records()


def codes(prediction):
    return [warning.code for warning in prediction.warnings or []]


def market(n=300):
    random = np.random.default_rng(5)
    data = pd.DataFrame({"area": random.uniform(30, 150, n), "age": random.uniform(0, 60, n)})
    data = data.assign(zone=random.choice(list("abcdef"), n), lift=random.random(n) < 0.4)
    signal = 0.004 * data.area - 0.008 * data.age + 0.5 * (data.zone > "c") + 0.4 * data.lift
    return data.assign(price=np.exp(4 + signal + random.normal(0, 0.2, n)))


def test_an_unseen_level_is_not_priced_as_the_reference():
    rows = {"area": 60, "zone": "a"}, {"area": 60, "zone": "z"}
    known, unseen = price("price ~ area + zone", *rows)
    _, reduced = price("price ~ area + zone", *rows, unknown="reduce")

    assert known.value == approx(141.8400204)
    assert (unseen.value, unseen.error.code) == (None, "unseen_level")
    assert (reduced.value, codes(reduced)) == (approx(141.5476557), ["reduced"])


def test_an_aliased_column_comes_back_when_its_partner_is_absent():
    assert price("price ~ area + area2", {"area2": 220}, unknown="reduce")[0].value == approx(252.5305222)


def test_a_row_that_breaks_a_dependency_is_flagged():
    kept, broken = price("price ~ area + area2", {"area": 60, "area2": 120}, {"area": 60, "area2": 121})

    assert (codes(kept), codes(broken)) == ([], ["not_estimable"])


def test_a_transform_is_not_learned_again_from_the_request():
    assert price("price ~ scale(area)", {"area": 100})[0].value == approx(230.3339489)


def test_a_null_fails_alone_and_keeps_its_place():
    low, null, high = price("price ~ area", {"area": 40}, {"area": None}, {"area": 80}, interval="prediction")

    assert (low.value, low.lower, low.upper) == approx((97.15450908, 79.83256821, 114.47645))
    assert null.error.code == "missing_field"
    assert (high.value, high.lower, high.upper) == approx((185.9408023, 169.5000662, 202.3815384))


def test_fields_match_by_name_and_take_an_upload_s_spellings():
    plain, spelt = price(
        "price ~ area + beds", {"beds": 2, "area": 60, "x": []}, {"beds": "2", "area": " $60.00"}
    )

    assert plain.value == spelt.value == approx(141.4340855)


@pytest.mark.parametrize("area", [True, 1e308, 10**400, "big", [60], {"m2": 60}])
@pytest.mark.parametrize("unknown", ["error", "reduce"])
def test_nonsense_is_not_priced(area, unknown):
    assert (
        price("price ~ area + beds", {"area": area, "beds": 2}, unknown=unknown)[0].error.code
        == "invalid_value"
    )


def test_a_value_outside_a_transform_s_domain_is_an_error_even_when_reducing():
    (result,) = price("price ~ log(area) + beds", {"area": -1, "beds": 2}, unknown="reduce")

    assert "log(area) is undefined" in result.error.message


def test_rows_beyond_the_training_data_are_flagged_and_training_rows_are_not():
    far, odd, *seen = price(
        "price ~ area + beds", {"area": 500, "beds": 2}, {"area": 30, "beds": 4}, *flats().to_dict("records")
    )

    assert "area is 500 (training had 30 to 110)" in far.warnings[0].message
    assert codes(far) == codes(odd) == ["out_of_range"]
    assert not any(map(codes, seen))


def test_log_prices_come_back_as_median_and_mean():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "price": [50, 200, 100, 400]})
    low, high = price("log(price) ~ x", {"x": 0}, {"x": 1}, data=data)

    assert (low.value, high.value, low.mean, high.mean, low.linear) == approx(
        (100, 200, 125, 250, np.log(100))
    )


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(price)", np.exp),
        ("log1p(price)", np.expm1),
        ("log(price + 5)", lambda v: np.exp(v) - 5),
        ("log(price, base = 2)", np.exp2),
        ("sqrt(price)", np.square),
        ("I(price^(1/3))", lambda v: v**3),
        ("I(3 - log10(price / 100))", lambda v: 100 * 10 ** (3 - v)),
        ("I(-1000 / (price + 400))", lambda v: -1000 / v - 400),
    ],
)
def test_the_mean_is_duan_s_smearing_over_all_residuals(response, undo):
    from olserve_core.design import evaluate

    data = market()
    result = fit(f"{response} ~ area + zone", data).predict(data, interval="prediction")
    residuals = evaluate(response, data).values - result.linear.to_numpy()

    assert list(result.value) == approx(list(undo(result.linear)), rel=1e-12)
    assert result["mean"][0] == approx(undo(result.linear[0] + residuals).mean(), rel=1e-10)
    assert ((result.lower < result.value) & (result.value < result.upper)).all()


@pytest.mark.parametrize("response", ["I(price - area)", "abs(price)", "I((price - 150)^2)"])
def test_a_response_with_no_inverse_is_predicted_as_it_is_and_says_so(response):
    model = fit(f"{response} ~ beds", flats())

    assert [warning.code for warning in model.warnings] == ["response_not_inverted"]
    assert list(model.predict(flats()[:1])) == ["value"]


@pytest.mark.parametrize("start", ["1", "0"])
@pytest.mark.parametrize("absent", [*combinations(["area", "age", "zone", "lift"], 1), ("zone", "age")])
def test_a_reduced_price_is_that_of_a_refit(start, absent):
    data, terms = market(), ["zone", "lift", "ns(area, 3)", "age", "age:lift"]
    kept = [term for term in terms if not any(name in term for name in absent)]
    full = fit(f"log(price) ~ {start} + {' + '.join(terms)}", data)
    reduced = full.predict(data.drop(columns=list(absent)), unknown="reduce", interval="prediction")
    refit = fit(f"log(price) ~ {' + '.join(kept)}", data).predict(data, interval="prediction")

    np.testing.assert_allclose(
        reduced[["value", "lower", "upper"]], refit[["value", "lower", "upper"]], rtol=1e-10
    )


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({}, "quarter"),
        ({"zone": "a"}, "quarter"),
        ({"area": 60, "zoen": "a"}, "misspelling"),
        ({"area": 60, "Zone": "a"}, "misspelling"),
    ],
)
def test_reducing_never_prices_too_little_or_a_misspelling(row, reason):
    assert reason in price("price ~ area + zone", row, unknown="reduce")[0].error.message


def test_a_training_column_with_a_near_name_is_no_misspelling():
    assert price("price ~ area + beds", {"area2": 120, "beds": 2}, unknown="reduce")[0].value is not None


def test_null_takes_the_learned_effect_but_absent_reduces():
    data = market().assign(age=lambda t: t.age.where(t.index % 5 > 0))
    formula, known = (
        "price ~ area + zone + impute(age) + is.na(age)",
        {"area": data.area[0], "zone": data.zone[0]},
    )
    null, absent = price(formula, known | {"age": None}, known, data=data, unknown="reduce")

    assert (null.value, codes(null)) == (approx(fit(formula, data).predict(data).value[0]), [])
    assert absent.value == approx(fit("price ~ area + zone", data).predict(data).value[0])


def test_rows_columns_and_tables_give_the_same_results():
    data = market(40).assign(extras=['["Wifi"]', '["TV", "Wifi"]', "[]", None] * 10)
    predictor = fit("price ~ area + zone + lift + has(extras, 'TV')", data).predictor
    columns = data.astype(object).where(data.notna(), None)
    cells = [
        predictor.reader.rows(columns.to_dict("records")),
        predictor.reader.columns(columns.to_dict("list")),
    ]
    expected = predictor.predict(predictor.reader.table(data), Options()).records()

    assert [predictor.predict(each, Options()).records() for each in cells] == [expected, expected]
    assert sum(row.value is None for row in expected) == 10


@pytest.mark.parametrize(
    ("response", "combine"), [("price", "add"), ("log(price)", "multiply"), ("sqrt(price)", "add")]
)
def test_contributions_combine_to_the_value_largest_first(response, combine):
    rows = {"area": 140, "age": 5, "zone": "e", "lift": True}, {"area": 40, "zone": "a", "lift": False}
    results = price(
        f"{response} ~ ns(area, 3) + age * lift + zone", *rows, data=market(), explain=True, unknown="reduce"
    )

    for row, result in zip(rows, results):
        base, parts = result.explanation.base, result.explanation.contributions
        sizes = [part.amount if combine == "add" else np.log(part.multiplier) for part in parts]
        assert result.explanation.combine == combine
        assert (base + sum(sizes) if combine == "add" else base * np.exp(sum(sizes))) == approx(
            result.value, rel=1e-12
        )
        assert sorted(part.column for part in parts) == sorted(row)
        assert sizes == sorted(sizes, key=abs, reverse=True)


def test_an_undefined_interval_says_so():
    (result,) = price("price ~ area", {"area": 40}, data=flats()[:2], interval="prediction")

    assert np.isnan(result.lower) and codes(result) == ["undefined_interval"]


def test_an_interval_for_an_untypical_weight_says_so():
    result = fit("price ~ area", flats(w=1000), weights="w").predict(flats()[:1], interval="prediction")

    assert result.warnings[0][0].code == "unit_weight"


@pytest.mark.parametrize("covariance", ["classical", "HC0"])
@pytest.mark.parametrize(("n_numbers", "n_levels"), [(30, 5), (3, 90), (20, 120)])
def test_wide_models_have_the_intervals_of_plain_algebra_in_any_batch(n_numbers, n_levels, covariance):
    random, n = np.random.default_rng(0), 900
    data = pd.DataFrame(random.normal(3, 1, (n, n_numbers))).add_prefix("x")
    data = data.assign(f=(np.arange(n) % n_levels).astype(str), g=random.choice(list("abcde"), n))
    x, y = (
        np.column_stack([np.ones(n), pd.get_dummies(data, drop_first=True)]).astype(float),
        random.random(n),
    )
    hat = x @ np.linalg.pinv(x)
    squares, df = (y - hat @ y) ** 2, n - x.shape[1]
    variances = hat**2 @ (squares if covariance == "HC0" else np.full(n, squares.sum() / df))

    model = fit("y ~ .", data.assign(y=y), covariance=covariance)
    batch, alone = (model.predict(rows, interval="confidence") for rows in (data, data[:1]))

    assert batch.value.to_numpy() == approx(hat @ y, rel=1e-10)
    assert (batch.upper - batch.value).to_numpy() == approx(
        stats.t.isf(0.025, df) * variances**0.5, rel=1e-10
    )
    assert (alone.value[0], alone.upper[0]) == (batch.value[0], approx(batch.upper[0], rel=1e-12))
