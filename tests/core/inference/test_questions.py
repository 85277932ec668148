"""Expected values are those of predictions, of another form of the same model, or of a known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from olserve_core import InputError, anova, covariance, diagnose, fit, hypotheses, margins, nested_anova
from olserve_core.inference.matrix import DesignMatrix
from tests.tables import flats

HOMES = pd.read_csv(Path(__file__).parents[2] / "reference" / "shrinkage.csv")


def mean_prediction(model, data, **changes):
    predicted = model.predict(data.assign(**changes))
    return predicted.get("linear", predicted.value).mean()


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    ("formula", "by", "options"),
    [
        ("log(price) ~ area + host", "host", {"covariance": "HC0"}),
        ("log10(price) ~ area * factor(beds) + host", "beds", {"weights": "w"}),
        ("price ~ poly(beds, 2) + beds:area + lift", "beds", {}),
        ("price ~ area * lift", "lift", {}),
        ("price ~ area + kind + I(area * (kind == 'flat'))", "kind", {}),
        ("log(price) ~ s(area, by = kind) + kind + (1 | zone)", "kind", {}),
        ("price ~ area + (1 | zone) + (0 + score | zone)", "zone", {}),
        ("price ~ area + kind | host", "kind", {}),
        ("price ~ area + kind | zone", "zone", {}),
        ("price ~ area + kind", "kind", {"loss": "huber"}),
        ("price ~ area + kind", "kind", {"penalty": {"lambda": 1}}),
    ],
)
def test_margins_are_mean_predictions(formula, by, options):
    model = fit(formula, HOMES, **options)
    values = sorted(HOMES[by].unique())

    means = margins(model, HOMES, by=by).rows
    (slope,) = margins(model, HOMES, slope="area").rows

    assert [row.level for row in means] == [str(value).lower() for value in values]
    for index in (0, -1):
        assert means[index].estimate == approx(mean_prediction(model, HOMES, **{by: values[index]}), rel=1e-9)
    above, below = (mean_prediction(model, HOMES, area=HOMES.area + step) for step in (1e-3, -1e-3))
    assert slope.estimate == approx((above - below) / 2e-3, rel=1e-6)
    assert (slope.std_error is None) == ("penalty" in options)


def test_margins_by_month_are_a_price_index():
    data = HOMES.assign(sold=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * HOMES.week, "D"))
    model = fit("log(price) ~ log(area) + factor(month(sold))", data)

    expected = [100, *100 * np.exp(model.coefficients.estimate[2:])]
    for by in ("sold", "factor(month(sold))"):
        assert [row.index for row in margins(model, data, by=by).rows] == approx(expected)
    elasticity = margins(model, data, slope="area").rows[0].elasticity
    assert elasticity == approx(model.coefficients.estimate["log(area)"], rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"cluster": "week"}])
def test_a_wide_factor_has_the_errors_of_its_dummies(options):
    data = HOMES[HOMES.groupby("host").week.transform("nunique") > 1]
    wide = fit("price ~ area + kind + host", data, **options)
    narrow = fit("price ~ area + kind + host:one", data.assign(one=1.0), **options)
    assert wide.layout.wide
    assert not narrow.layout.wide

    for by in ("host", "kind"):
        errors = [
            [row.std_error for row in margins(m, data.assign(one=1.0), by=by).rows] for m in (wide, narrow)
        ]
        assert errors[0] == approx(errors[1], rel=1e-7)
    assert anova(wide).rows[1].f_value == approx(anova(narrow).rows[1].f_value)
    assert np.diagonal(covariance(wide).matrix) ** 0.5 == approx(wide.coefficients.std_error.to_numpy())


def test_what_the_data_cannot_tell_is_null_or_refused():
    data = HOMES.query("kind != 'room' or not lift").assign(double=lambda frame: 2 * frame.area)
    model = fit("price ~ kind * lift + area + double", data)

    means = margins(model, data, by="kind")

    assert ([row.estimate is None for row in means.rows], codes(means)) == ([0, 0, 1], ["not_estimable"])
    assert margins(model, data, slope="area").rows[0].estimate is None
    assert codes(hypotheses(model, "area = 1")) == ["aliased"]
    with pytest.raises(InputError, match="Other columns determine double"):
        hypotheses(model, "double = 1")


def test_errors_that_a_model_lacks_are_null():
    lasso = fit("price ~ area + age", HOMES, penalty={"lambda": 1})
    absorbed = fit("price ~ area + kind | zone", HOMES, cluster="host")
    mixed = fit("price ~ area + coast + (1 | zone)", HOMES)

    found = hypotheses(lasso, "area = 0")
    assert (found.rows[0].p_value, found.joint.p_value, covariance(lasso).matrix[1][1]) == (None, None, None)
    means = margins(absorbed, HOMES, by="kind")
    assert (means.rows[0].std_error, codes(means)) == (None, ["no_std_error"])
    assert hypotheses(mixed, "coast").rows[0].p_value == approx(mixed.coefficients.p_value["coast"])


@pytest.mark.parametrize(
    ("text", "multiples"),
    [
        ("(Intercept) + 60 * log(area) == 3", {"(Intercept)": 1, "log(area)": 60, None: -3}),
        ("-(zone[b] - `zone[c]`) / 2 = -1e-1", {"zone[b]": -0.5, "zone[c]": 0.5, None: 0.1}),
        ("log(area):zone[b]-zone[b]*2", {"log(area):zone[b]": 1, "zone[b]": -2}),
        ("I(beds == 2)[true] = `1st floor`", {"I(beds == 2)[true]": 1, "`1st floor`": -1}),
    ],
)
def test_equations_are_read_as_typed(text, multiples):
    data = HOMES.assign(zone=np.resize(list("abc"), len(HOMES)), **{"1st floor": HOMES.age})
    model = fit("price ~ log(area) * zone + I(beds == 2) + `1st floor`", data)
    estimates = {None: 1, **model.coefficients.estimate}
    expected = sum(multiple * estimates[name] for name, multiple in multiples.items())
    assert hypotheses(model, text).rows[0].estimate == approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aera = 1", "Did you mean 'area'"),
        ("zone[a] = 0", "reference level"),
        ("area * area = 1", "not linear"),
        ("area / 0", "not linear"),
        ("area > 1", "not a sum"),
        ("area - area = 1", "no coefficient"),
        ("area = 1 = 2", "not an equation"),
        ("area = 1e300 * 1e300", "not finite"),
    ],
)
def test_a_bad_equation_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        hypotheses(fit("price ~ area + zone", flats()), text)


def test_an_implied_hypothesis_adds_nothing_and_a_contradiction_has_no_test():
    model = fit("price ~ area + zone", flats())
    joint = hypotheses(model, ["zone[b]", "zone[c]", "zone[b] = zone[c]"]).joint

    assert (joint.df, joint.statistic) == (2, approx(anova(model).rows[1].f_value))
    assert hypotheses(model, ["area = 1", "area = 2"]).joint.statistic is None


def test_the_design_matrix_is_that_of_r():
    matrix = DesignMatrix(fit("price ~ area * zone", flats(), where="area > 40"), flats())

    assert matrix.rows[:2].tolist() == [2, 3]
    assert matrix[:2].tolist() == [[1, 45, 1, 0, 45, 0], [1, 50, 0, 1, 0, 50]]


def test_tests_of_clustered_noise_keep_their_size():
    """Twelve clusters of 25. Classical tests reject in most runs."""
    random = np.random.default_rng(0)
    group = np.arange(300) // 25
    rejected = []
    for _ in range(100):
        data = pd.DataFrame(random.normal(size=(12, 2))[group], columns=["z", "y"])
        data = data.assign(group=group, x=random.normal(size=300), y=data.y + random.normal(size=300))
        small, plain = fit("y ~ x", data, cluster="group"), fit("y ~ x + z", data)
        table = nested_anova(small, plain, data)
        rejected.append([table.rows[0].p_value < 0.05, anova(plain).rows[1].p_value < 0.05])

    robust, classical = np.mean(rejected, axis=0)
    assert (table.covariance, table.df_test) == ("cluster", 11)
    assert robust < 0.15 < 0.4 < classical


def test_a_finding_quotes_the_row_that_is_furthest_out(shared_data):
    """which.max(abs(rstandard(fit))) in R."""
    ames = pd.read_csv(shared_data / "textbook" / "ames.csv")
    findings = diagnose(fit("price ~ area + Overall.Qual + Year.Built", ames), ames).findings
    (message,) = (each.message for each in findings if each.code == "heavy_tails")
    assert "reach 10.3 standard deviations, in row 1499" in message
