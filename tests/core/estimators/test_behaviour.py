"""What the shrinking and robust estimators promise, against dense algebra and refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from olserve_core import (
    InputError,
    anova,
    diagnose,
    dump_model,
    evaluate,
    fit,
    levels,
    load_model,
    select,
    validate,
)
from olserve_core.design import layout
from tests.core.estimators.test_against_peers import DATA

KINDS = {
    "random": ("log(price) ~ log(area) + age + (1 | host) + (0 + score | zone)", {}),
    "smooth": ("price ~ s(area) + s(age, by = kind) + kind + beds", {}),
    "surface": ("price ~ s(area, age) + beds", {}),
    "absorbed": ("price ~ area + age + beds | host + week", {"cluster": ["host"]}),
    "lasso": ("price ~ area + age + beds + zone", {"penalty": {"alpha": 1}}),
    "ridge": ("price ~ area + age + beds + zone", {"penalty": {"alpha": 0, "lambda": "min"}}),
    "monotone": ("price ~ area + s(age) + beds", {"monotone": {"age": "increasing"}}),
    "huber": ("price ~ area + age + beds + (1 | zone)", {"loss": "huber"}),
}


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    formula, options = KINDS[request.param]
    return formula, options, load_model(dump_model(fit(formula, DATA, **options)))


def test_explanations_combine_to_the_value_and_intervals_hold(kind):
    *_, model = kind
    priced = model.predict(DATA, interval="prediction", level=0.9, explain=True)
    first = priced.explanation[0]
    parts = [each.amount if first.combine == "add" else each.multiplier for each in first.contributions]
    whole = first.base + sum(parts) if first.combine == "add" else first.base * np.prod(parts)

    assert whole == pytest.approx(priced.value[0], rel=1e-12)
    assert 0.84 < ((priced.lower < DATA.price) & (DATA.price < priced.upper)).mean() < 0.97
    assert evaluate(model, DATA).n_obs == len(DATA)
    np.testing.assert_allclose(model.predict(DATA[:1]).value, priced.value[:1], rtol=1e-13)


def test_each_fold_is_a_fit_of_its_own(kind):
    formula, options, model = kind
    if "s(" in formula:  # knots are learned once
        formula = "price ~ area + beds + (1 | zone)"
        model = fit(formula, DATA, **(options := {}))
    data = DATA.assign(fold=np.arange(len(DATA)) % 3)
    held_out = validate(model, data, fold_column="fold").observations.query("fold == 0")
    again = fit(formula, data.query("fold != 0"), **options).predict(
        data.query("fold == 0"), unknown="reduce"
    )

    np.testing.assert_allclose(held_out.predicted, again.value, rtol=1e-5)


def test_a_reduced_price_is_that_of_the_fit_without_the_term(kind):
    formula, options, model = kind
    if "penalty" in options or "loss" in options:  # these keep the full fit's strength or weights
        assert model.predict(DATA.drop(columns="beds"), unknown="reduce").value.notna().all()
        return
    lost = "beds" if "beds" in formula else "age"
    reduced = model.predict(DATA.drop(columns=lost), unknown="reduce")

    np.testing.assert_allclose(
        reduced.value, fit(formula.replace(f" + {lost}", ""), DATA, **options).predict(DATA).value, rtol=1e-5
    )


def test_what_is_only_for_least_squares_is_null_or_refused(kind):
    formula, options, model = kind
    found = diagnose(model, DATA)

    assert (found.press, found.condition_number, found.tests.breusch_pagan.p_value) == (None, None, None)
    assert "not_least_squares" in [each.code for each in found.warnings]
    for call in (lambda: anova(model), lambda: select(formula, DATA, **options)):
        with pytest.raises(InputError) as raised:
            call()
        assert raised.value.code == "not_least_squares"


@pytest.mark.parametrize("factor", ["zone", "host"])
def test_an_unseen_level_is_priced_at_the_mean_with_its_factor_s_variance(factor):
    model = fit(f"price ~ area + (1 | {factor})", DATA)
    row = model.predict(pd.DataFrame({"area": [60], factor: ["new"]}), interval="prediction").iloc[0]
    z = pd.get_dummies(DATA[factor]).to_numpy(float)
    x = np.column_stack([np.ones(len(DATA)), DATA.area])
    sigma, sd = model.fit.sigma, model.summary.variance_components[0].sd
    fixed = np.linalg.inv(x.T @ np.linalg.solve(sigma**2 * np.eye(len(x)) + sd**2 * z @ z.T, x))
    margin = stats.t.isf(0.025, model.fit.df_residual) * np.sqrt([1, 60] @ fixed @ [1, 60] + sigma**2 + sd**2)

    assert row.value == pytest.approx(model.coefficients.estimate @ [1, 60])
    assert row.upper - row.value == pytest.approx(margin)
    assert factor in row.warnings[0].message


def test_a_group_level_slope_is_tested_on_the_groups():
    """In a balanced design, that is the regression of the groups' means."""
    random = np.random.default_rng(0)
    groups = pd.DataFrame({"g": range(8), "x": random.normal(size=8), "u": random.normal(size=8)})
    data = groups.loc[groups.index.repeat(20)].assign(y=lambda t: t.x + t.u + random.normal(size=160))
    means = fit("y ~ x", data.groupby("g").mean())

    np.testing.assert_allclose(
        fit("y ~ x + (1 | g)", data).coefficients.p_value, means.coefficients.p_value, 1e-5
    )


@pytest.mark.parametrize("iterative", [False, True])
def test_absorbed_levels_are_those_of_dummies(iterative, monkeypatch):
    monkeypatch.setattr(layout, "_MOST_DENSE_ABSORBED", 0 if iterative else 1500)
    model = fit("price ~ area | host + week", DATA, weights="w")
    dummies = fit("price ~ 0 + host + factor(week) + area", DATA, weights="w")
    hosts, weeks = levels(model, "host")[:], levels(model, "week")[1:]
    found = pd.DataFrame(map(vars, [*hosts, *weeks]))

    np.testing.assert_allclose(found.estimate, dummies.coefficients.estimate[:-1], rtol=1e-7)
    assert [each.n_obs for each in hosts] == DATA.host.value_counts().sort_index().tolist()
    if not iterative:
        np.testing.assert_allclose(found.std_error, dummies.coefficients.std_error[:-1], rtol=1e-8)
        ours, theirs = (each.predict(DATA, interval="confidence").upper for each in (model, dummies))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
def test_the_elastic_net_meets_its_optimality_conditions(alpha):
    columns = ["area", "age", "beds", "score", "coast", "week"]
    model = fit(f"price ~ {' + '.join(columns)}", DATA, weights="w", penalty={"alpha": alpha, "lambda": 1.5})
    weights = DATA.w.to_numpy() / DATA.w.sum()
    x = DATA[columns].to_numpy() - weights @ DATA[columns].to_numpy()
    scales = np.sqrt(weights @ x**2)
    b = model.coefficients.estimate.to_numpy()[1:] * scales
    slopes = (weights * (DATA.price - model.predict(DATA).value)) @ x / scales - 1.5 * (1 - alpha) * b

    np.testing.assert_allclose(slopes[b != 0], 1.5 * alpha * np.sign(b[b != 0]), atol=1e-9)
    assert (np.abs(slopes[b == 0]) <= 1.5 * alpha).all()


def test_cross_validating_the_strength_keeps_groups_whole():
    random = np.random.default_rng(1)
    groups = pd.DataFrame(random.normal(size=(30, 21))).add_prefix("x").assign(g=range(30))
    data = groups.loc[groups.index.repeat(25)].assign(y=lambda t: t.x0 + random.normal(0, 0.1, 750))
    formula = "y ~ . - x0 - g"
    by_group, by_row = (fit(formula, data, penalty={}, group=group) for group in ("g", None))

    assert by_group.fit.edf < 3 < 10 < by_row.fit.edf
    assert min(each.cv_mse for each in by_group.summary.penalty.path) > 0.7 * data.y.var()


@pytest.mark.parametrize("seed", range(30))
def test_no_monotone_model_ever_moves_the_wrong_way(seed):
    random = np.random.default_rng(seed)
    n = int(random.choice([40, 300]))
    data = pd.DataFrame({"x": random.lognormal(0, 0.7, n), "z": random.normal(size=n)})
    data = data.assign(
        b=random.random(n) < 0.5, f=random.choice(list("abc"), n), g=random.integers(9, size=n)
    )
    signal = np.sin(random.uniform(1, 4) * data.x) + random.normal() * data.b + 2 * data.z
    data["y"] = np.exp(0.2 * (signal + random.normal(0, 0.3, n))) + 1
    term = random.choice(
        ["x", "log(x)", "s(x)", "s(log(x), k = 6)", "ns(x, 4)", "s(x, by = f)", "I(-2 * x) + I(x > 1)"]
    )
    formula = (
        f"{random.choice(['y', 'log(y)', 'I(1/y)'])} ~ {term} + b + z + {random.choice(['f', '(1 | g)'])}"
    )
    signs = dict(zip("xb", random.choice([1, -1], 2).tolist()))
    monotone = {name: "increasing" if sign > 0 else "decreasing" for name, sign in signs.items()}
    model = fit(formula, data, monotone=monotone, loss=random.choice(["squared", "huber"]))

    for name, values in (("x", np.geomspace(1e-3, 60, 400)), ("b", [False, True])):
        rows = data.loc[[0] * len(values)].assign(**{name: values})
        for form in (rows, rows.drop(columns=["f", "g"]), rows.assign(g=99)):
            prices = model.predict(form, unknown="reduce").value.dropna().to_numpy()
            assert (signs[name] * np.diff(prices) >= 0).all()


def test_bounds_that_do_not_bind_change_nothing_and_one_that_does_drops_its_term():
    free, held = (
        fit("price ~ area + age", DATA, monotone={"area": way}) for way in ("increasing", "decreasing")
    )

    np.testing.assert_allclose(
        free.coefficients.iloc[:, 1:4], fit("price ~ area + age", DATA).coefficients.iloc[:, 1:4]
    )
    np.testing.assert_allclose(held.predict(DATA).value, fit("price ~ age", DATA).predict(DATA).value)
    assert held.coefficients.estimate["area"] == 0 and np.isnan(held.coefficients.p_value["area"])


@pytest.mark.parametrize(
    ("formula", "options", "code", "words"),
    [
        ("price ~ area * age", {"monotone": {"area": "increasing"}}, "not_monotone", "area:age"),
        ("price ~ poly(area, 2)", {"monotone": {"area": "increasing"}}, "not_monotone", "poly"),
        ("price ~ I(area^2)", {"monotone": {"area": "increasing"}}, "not_monotone", "either way"),
        ("price ~ factor(beds)", {"monotone": {"beds": "increasing"}}, "not_monotone", "factor"),
        ("price ~ s(area, age)", {"monotone": {"area": "increasing"}}, "not_monotone", "s(area, age)"),
        ("price ~ kind", {"monotone": {"kind": "increasing"}}, "not_monotone", "text"),
        ("price ~ area", {"monotone": {"aera": "increasing"}}, "unknown_column", "'area'"),
        ("price ~ (area | zone)", {}, "invalid_formula", "(1 | zone) + (0 + area | zone)"),
        ("price ~ area * (1 | zone)", {}, "invalid_formula", "as a term"),
        ("price ~ s(area):kind", {}, "invalid_formula", "by ="),
        ("price ~ s(zone)", {}, "wrong_type", "text"),
        ("price ~ s(area)", {"penalty": {}}, "invalid_request", "penalty"),
        ("price ~ s(area)", {"covariance": "HC1"}, "invalid_request", "least squares"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_reason(formula, options, code, words):
    with pytest.raises(InputError) as raised:
        fit(formula, DATA, **options)

    assert raised.value.code == code and words in raised.value.message


def test_a_random_factor_that_cannot_be_told_apart_is_zero_or_refused():
    assert fit("price ~ zone + (1 | zone)", DATA).summary.variance_components[0].sd == 0
    with pytest.raises(InputError, match="every row"):
        fit("price ~ area + (1 | row)", DATA.assign(row=DATA.index))
