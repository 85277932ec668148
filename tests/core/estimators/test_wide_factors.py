"""A factor that is kept diagonal gives what it gives as ordinary columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from olserve_core import anova, diagnose, dump_model, effects, fit, influence, load_model, select, validate
from olserve_core.design import layout, prepare
from olserve_core.moments import accumulating, cross_products, precision, solve


def listings(seed=0, n=1500):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": random.normal(3, 1, n), "z": random.normal(size=n), "w": random.uniform(1, 3, n)}
    )
    data = data.assign(f=random.integers(110, size=n).astype(str), k=random.choice(list("abcdef"), n))
    data = data.assign(g=random.integers(400, size=n), of_f=data.f.astype(int) % 7)
    return data.assign(y=data.x + np.sin(data.f.astype(int)) + random.normal(size=n) * data.x / 3)


def answers(formula, data, options):
    model = load_model(dump_model(fit(formula, data, weights="w", **options)))
    found = diagnose(model, data)
    numbers = [
        model.coefficients.iloc[:, 1:-1],
        [model.fit.f_statistic, model.fit.r_squared, found.condition_number, found.press],
        [each.gvif for each in found.vif],
        [each.p_value for each in vars(found.tests).values()],
        influence(model, data).dfbetas(np.arange(3)),
        [row.f_value for kind in (1, 2) for row in anova(model, kind).rows],
        [row.alone for row in effects(model).rows],
        validate(model, data, folds=3).observations.predicted,
        validate(model, data, "loo").observations.predicted,
    ]
    for rows in (data[:20], data[:2].drop(columns="k"), data[:2].assign(f="new")):
        priced = model.predict(rows, interval="confidence", unknown="reduce", explain=True)
        numbers += [priced[["value", "upper"]], [each.amount for each in priced.explanation[0].contributions]]
    return model, [np.array(each, float) for each in numbers]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + f + k + z", {}),
        ("y ~ x * k + f", {"covariance": "HC3"}),
        ("y ~ 0 + f + x + k + I(2 * x)", {"covariance": "HC1"}),
        ("y ~ x + f + k + of_f", {"cluster": ["g"]}),
        ("y ~ of_f + x + f + k", {}),
    ],
)
def test_every_answer_is_that_of_dense_columns(formula, options, monkeypatch):
    monkeypatch.setattr(precision, "_SMALL_WORK", 0)
    monkeypatch.setattr(accumulating, "_MOST_DENSE_SUMS", 0 if options else 10**6)
    model, diagonal = answers(formula, listings(), options)
    monkeypatch.setattr(layout, "_FEWEST_WIDE_LEVELS", 10**6)
    _, dense = answers(formula, listings(), options)

    assert bool(model.estimate.root.elimination) != formula.startswith("y ~ of_f")
    for ours, theirs in zip(diagonal, dense, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("method", ["forward", "backward", "best_subset"])
def test_selection_chooses_as_with_dense_columns(method, monkeypatch):
    monkeypatch.setattr(precision, "_SMALL_WORK", 0)
    diagonal = select("y ~ z + x + f + k", listings(), method)
    monkeypatch.setattr(layout, "_FEWEST_WIDE_LEVELS", 10**6)
    dense = select("y ~ z + x + f + k", listings(), method)

    assert diagonal.selected.terms == dense.selected.terms
    assert diagonal.model.fit.aic == pytest.approx(dense.model.fit.aic)


@pytest.mark.parametrize("n_levels", [5, 110])
@pytest.mark.parametrize("lone", ["0", "3"])
def test_what_rests_on_one_row_has_no_robust_error(n_levels, lone, monkeypatch):
    monkeypatch.setattr(precision, "_SMALL_WORK", 0)
    data = listings().assign(f=lambda t: (t.f.astype(int) % n_levels).astype(str))
    data = data[(data.f != lone) | ~data.f.duplicated()]
    model = fit("y ~ x + f", data, covariance="HC1")
    priced = model.predict(pd.DataFrame({"x": 3, "f": [lone, "1"]}), interval="confidence")

    assert priced.upper.isna().tolist() == [True, False]
    assert priced.warnings[0][-1].code == "undefined_interval"
    assert model.coefficients.std_error.isna().sum() == (n_levels if lone == "0" else 1)
    assert "leverage_one" in [each.code for each in model.warnings]


def test_moments_of_parts_add_up_only_under_one_shift():
    design, _ = prepare("y ~ x + f + k", listings())
    first, second = design.take(np.arange(700)), design.take(np.arange(700, 1500))
    columns = design.layout.columns_of()
    merged = solve(cross_products(first) + cross_products(second), columns)

    np.testing.assert_allclose(merged.coefficients, solve(cross_products(design), columns).coefficients)
    with pytest.raises(ValueError, match="shift"):
        cross_products(first) + cross_products(replace(second, shift=second.shift * 2))
