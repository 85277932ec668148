import numpy as np
import pandas as pd
import pytest

from olserve_core.design import evaluate

NAN = np.nan
DATA = pd.DataFrame(
    {
        "x": [1.0, NAN, -3.0, 4.0],
        "ok": [True, False, False, True],
        "zone": ["a", "b", None, "b"],
        "other": ["a", "a", "c", "c"],
        "id": ["900000000000000001", "900000000000000002", "7", "8"],
        "day": pd.to_datetime(["2024-02-29", "2024-03-01", None, "1969-12-31"]),
        "extras": ['["Wifi", "TV"]', '{TV,"Hot tub"}', "Wifi; Pool", None],
    }
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-x^2", [-1, NAN, -9, -16]),
        ("2^-1^2 + x * 0", [0.5, NAN, 0.5, 0.5]),
        ("x %% 2", [1, NAN, 1, 0]),
        ("x > 0 & ok", [1, 0, 0, 1]),
        ("x > 0 | !ok", [1, 1, 1, 1]),
        ("!x > 0", [0, NAN, 1, 0]),
        ("zone != 'a'", [0, 1, NAN, 1]),
        ("'b' > zone", [1, 0, NAN, 0]),
        ("zone == other", [1, 0, NAN, 0]),
        ("zone %in% c('b', 'z')", [0, 1, 0, 1]),
        ("2 %in% c(3, 1, -2)", [0, 0, 0, 0]),
        ("-2 %in% c(3, 1, -2) & 3 %in% c(3, 1, -2)", [1, 1, 1, 1]),
        ("x %in% 4:-2", [1, 0, 0, 1]),
        ("(x / 2) %in% c(-1e9:1e9)", [0, 0, 0, 1]),
        ("id %in% 5:7", [0, 0, 1, 0]),
        ("row_number() * 2 + dplyr::row_number()", [3, 6, 9, 12]),
        ("findInterval(x, c(0, 4))", [1, NAN, 0, 2]),
        ("between(x, 1, 4) + is.finite(1 / (x - 1))", [1, NAN, 1, 2]),
        ("day - as.Date('2024-02-28') > 0", [1, 1, NAN, 0]),
        ("id == 900000000000000002", [0, 1, 0, 0]),
        ("ok == 't'", [1, 0, 0, 1]),
        ("day >= '2024-03-01'", [0, 1, NAN, 0]),
        ("is.na(zone) + is.na(x)", [0, 1, 1, 0]),
        ("ifelse(x > 0, log(x), NA)", [0, NAN, NAN, np.log(4)]),
        ("impute(x)", [1, 1, -3, 4]),
        ("clip(x, -1, 2)", [1, NAN, -1, 2]),
        ("has(extras, 'Wifi')", [1, 0, 1, NAN]),
        ("has(extras, 'Hot tub') + n_items(extras)", [2, 3, 2, NAN]),
        ("has_word(extras, 'WIFI') + has_word(extras, 'tub') + has_word(extras, 'tu')", [1, 1, 1, NAN]),
    ],
)
def test_values_follow_r(expression, expected):
    np.testing.assert_allclose(evaluate(expression, DATA).values, expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("ifelse(ok, 'yes', zone)", ["yes", "b", None, "yes"]),
        ("impute(zone)", ["a", "b", "(missing)", "b"]),
        ("pool(zone, 2)", ["(other)", "b", None, "b"]),
        ("factor(x)", ["1", None, "-3", "4"]),
        ("cut(x, c(-3, 1, Inf))", ["(-3,1]", None, None, "(1,Inf]"]),
        ("cut(x, c(-3, 1, 4), right = F, include.lowest = T)", ["[1,4]", None, "[-3,1)", "[1,4]"]),
        ("interaction(zone, ok)", ["a.true", "b.false", None, "b.true"]),
    ],
)
def test_text_results(expression, expected):
    column = evaluate(expression, DATA)

    assert [[*column.levels, None][code] for code in column.values] == expected


def test_calendar_parts_agree_with_pandas_over_four_centuries():
    days = pd.date_range("1799-12-25", "2200-01-05", unit="s")
    for name, expected in [("year", days.year), ("month", days.month), ("weekday", days.day_of_week + 1)]:
        assert (evaluate(f"{name}(day)", pd.DataFrame({"day": days})).values == expected).all()


def test_date_arithmetic_keeps_its_type():
    assert [evaluate(text, DATA).type for text in ("day + 7", "day - day", "day * 2")] == [
        "date",
        "number",
        "number",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "sign",
        "trunc",
        "tan",
        "asin",
        "acos",
        "atan",
        "expm1",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
    ],
)
def test_composed_functions_keep_their_digits(name):
    sizes = np.concatenate(
        [10 ** np.random.default_rng(0).uniform(-30, 2.5, 2000), [0, 1, 1 - 1e-12, 1 + 1e-12]]
    )
    x = np.concatenate([sizes, -sizes, [NAN]])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)

    np.testing.assert_allclose(evaluate(f"{name}(x)", pd.DataFrame({"x": x})).values, expected, rtol=1e-12)


def test_a_derived_cut_keeps_the_order_of_its_intervals():
    assert evaluate("cut(x, c(-5, 2, 10, 20))", DATA).reading.levels == ("(-5,2]", "(2,10]", "(10,20]")
