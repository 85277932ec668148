from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from olserve_core import fit, select, validate
from olserve_core.metrics import N_SCORES, measure
from tests.core.validation.refits import listings, refit_and_predict, selected_terms, training_rows

SCHEMES = [
    {"method": "kfold", "folds": 4},
    {"method": "kfold", "folds": 3, "repeats": 2, "group": "host"},
    {"method": "holdout", "repeats": 2, "stratify": "g"},
    {"method": "loo"},
    {"method": "loo", "group": "host"},
    {"method": "time", "folds": 2, "time_column": "day"},
]


def held_out_by_refits(model, data, terms_of, weights=None, **scheme):
    frames = []
    for train, test in training_rows(model, data, **scheme):
        terms = terms_of(data.iloc[train])
        values, means, reduced = refit_and_predict(terms, data.iloc[train], data.iloc[test], weights)
        frames.append(pd.DataFrame({"row": test + 1, "value": values, "mean": means, "reduced": reduced}))
    return pd.concat(frames).assign(actual=lambda frame: data.y.to_numpy()[frame.row - 1])


def assert_same(found, expected):
    by_row = expected.groupby("row")
    errors = expected["mean"] - expected.actual
    sizes = (expected.value - expected.actual).abs()
    assert found.observations.row.tolist() == list(by_row.groups)
    assert_allclose(found.observations.predicted, by_row.value.mean(), rtol=1e-9)
    assert found.n_reduced == by_row.reduced.any().sum()
    percentages = 100 * sizes / expected.actual
    assert dict([*vars(found.metrics).items()][:N_SCORES]) == pytest.approx(
        {
            "mse": (errors**2).mean(),
            "rmse": (errors**2).mean() ** 0.5,
            "mae": sizes.mean(),
            "mape": percentages.mean(),
            "mdape": percentages.groupby(expected.row).mean().median(),
            "bias": errors.mean(),
            "r_squared": 1 - (errors**2).mean() / expected.actual.var(ddof=0),
        },
        rel=1e-8,
    )


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
@pytest.mark.parametrize(
    ("formula", "weights"), [("a + b + g", "w"), ("a + f * g", None), ("0 + f + a * g", "w")]
)
def test_a_fixed_formula_equals_refits(formula, weights, scheme):
    data = listings(len(formula), n=48)
    model = fit(f"log(y) ~ {formula}", data, weights=weights)
    expected = held_out_by_refits(model, data, lambda _: model.summary.terms, weights, **scheme)
    if scheme == {"method": "loo"}:  # the closed form takes the model's own smearing factor
        own = model.predict(data[:1])
        expected["mean"] = expected.value * (own["mean"] / own.value).item()
    assert_same(validate(model, data, **scheme), expected)


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_a_held_out_level_takes_the_pooled_slope(method):
    data = listings(0).query("f != 'y' & f != 'Y'").reset_index(drop=True)
    model = fit("log(y) ~ f/a", data)
    found = validate(model, data, method).observations.predicted
    for train, test in training_rows(model, data, method=method):
        for row in test[data.f[test].isin(["A", "z"])]:
            pooled = fit("log(y) ~ a", data.iloc[train]).predict(data.iloc[[row]])
            assert found[row] == pytest.approx(pooled.value.item())


@pytest.mark.parametrize(
    "strategy",
    [
        ("forward", "aic"),
        ("backward", "bic"),
        ("stepwise", "cv"),
        ("best_subset", "cp"),
        ("all_subsets", "boot"),
    ],
)
def test_a_selection_is_repeated_in_every_fold(strategy):
    data, scope, chosen = listings(1), "log(y) ~ a * g + b + c + d", Counter()

    def terms_of(train):
        chosen.update(terms := selected_terms(scope, train, *strategy, weights="w"))
        return terms

    model = select(scope, data, *strategy, weights="w").model
    found = validate(model, data, folds=3)
    assert_same(found, held_out_by_refits(model, data, terms_of, "w", folds=3))
    assert found.term_frequency == {term: chosen[term] / 3 for term in ("a", "g", "b", "c", "d", "a:g")}


@pytest.mark.parametrize(("scope", "group"), [("a + b + c + d + g", None), ("a + b + f", "host")])
def test_the_bootstrap_equals_refits_of_rows_with_their_copies(scope, group):
    data, formula = listings(2), f"log(y) ~ {scope}"
    model = select(formula, data, "backward", weights="w", group=group).model
    gaps, out_of_bag = [], np.full((6, len(data)), np.nan)
    for index, (train, test) in enumerate(training_rows(model, data, method="bootstrap", resamples=6)):
        terms = selected_terms(formula, data.iloc[train], "backward", "aic", weights="w")
        values, means, _ = refit_and_predict(terms, data.iloc[train], data, "w")
        squares = (means - data.y.to_numpy()) ** 2
        gaps.append(squares[train].mean() - squares.mean())
        out_of_bag[index, test] = values[test]
    found, apparent = (
        validate(model, data, "bootstrap", resamples=6),
        measure(data.y.values, model.predict(data)["mean"].values),
    )
    assert found.apparent.mse == pytest.approx(apparent.mse)
    assert found.optimism.mse == pytest.approx(np.mean(gaps))
    assert found.metrics.rmse == pytest.approx((apparent.mse - np.mean(gaps)) ** 0.5)
    assert_allclose(found.observations.predicted, pd.DataFrame(out_of_bag).mean().dropna())


def test_the_boot_criterion_equals_refits():
    data = listings(3).assign(y=lambda frame: np.log(frame.y), rare=[1.0] + [0.0] * 59)
    found = select("y ~ a + rare + b + g", data, "all_subsets", "boot", weights="w", top=2, seed=7)
    for subset in found.subsets:
        formula, random = f"y ~ {' + '.join(subset.terms)}", np.random.default_rng(7)
        design = fit(formula, data).design(data)
        x, y = np.hsplit(
            design.times(np.eye(design.layout.width), 0 * design.shift) * np.sqrt(data[["w"]].values), [-1]
        )
        gaps = []
        for rows in (random.integers(60, size=60) for _ in range(200)):
            squares = (y - x @ np.linalg.lstsq(x[rows], y[rows])[0]) ** 2  # an empty column gets 0
            gaps.append(squares.mean() - squares[rows].mean())
        assert subset.score == pytest.approx(subset.rss / 60 + np.mean(gaps), rel=1e-9)
    assert found.selected.score == min(subset.score for subset in found.subsets)


def exact_predictions(x, y, train, test):
    """Least squares in rational arithmetic."""
    x, y = (np.vectorize(Fraction, [object])(each) for each in (x, y))
    system = x[train].T @ np.column_stack([x[train], y[train]])
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system = system - np.outer(system[:, k], pivot)
        system[k] = pivot
    return (x[test] @ system[:, -1]).astype(float)


@pytest.mark.parametrize("scheme", [{"folds": 3}, {"folds": 3, "repeats": 2}, {"method": "loo"}], ids=str)
@pytest.mark.parametrize("trouble", ["collinear", "outlier in x", "outlier in y", "offset"])
def test_folds_keep_their_digits(trouble, scheme):
    random = np.random.default_rng(0)
    a, b, y = random.normal(size=(3, 15))
    a, b, y = {
        "collinear": (a, a + 1e-7 * b, y),
        "outlier in x": (np.append(a[1:], 1e13), b, y),
        "outlier in y": (a, b, np.append(y[1:], 1e13)),
        "offset": (a + 1.7e9, b, y + 1e6),
    }[trouble]
    data = pd.DataFrame({"a": a, "b": b, "y": y})
    model, expected = fit("y ~ a + b", data), np.zeros(15)
    for train, test in training_rows(model, data, **scheme):
        expected[test] += exact_predictions(np.column_stack([np.ones(15), a, b]), y, train, test)
    found = validate(model, data, **scheme).observations.predicted
    assert_allclose(found, expected / scheme.get("repeats", 1), rtol=1e-7)
