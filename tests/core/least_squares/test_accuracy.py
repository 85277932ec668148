"""Digits, against NIST's certified values and against exact rational arithmetic."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

from olserve_core import fit

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def digits(actual, expected):
    expected = np.array(expected, float)
    errors = np.abs(np.array(actual) - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -np.log10(max(errors.max(), 1e-17))


def exact_estimates(x, y):
    rows = [[Fraction(value) for value in row] for row in np.column_stack([x, y]).tolist()]
    size = x.shape[1]
    system = [[sum(row[i] * row[j] for row in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for k in set(range(size)) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i])]
    return [float(row[-1]) for row in system]


@pytest.mark.parametrize("name", SETS)
def test_nist_certified_values(name, shared_data):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = fit(
        certified["formula"], pyarrow.csv.read_csv(shared_data / "nist" / certified["file"])
    ).coefficients

    assert digits(table.estimate, certified["coefficients"]) >= (7 if name == "Filip" else 13)
    assert digits(table.std_error, certified["standard_errors"]) >= (7 if name == "Filip" else 12)


@pytest.mark.parametrize("closeness", [1, 1e-3, 1e-6, 1e-8])
def test_nearly_dependent_columns_keep_their_digits(closeness):
    random = np.random.default_rng(1)
    x = random.normal(size=(60, 1)) + closeness * random.normal(size=(60, 3)) + [0, 50, 0]
    y = x.sum(axis=1) + random.normal(size=60)
    table = fit("y ~ .", pd.DataFrame(x, columns=list("abc")).assign(y=y)).coefficients

    assert digits(table.estimate, exact_estimates(np.column_stack([np.ones(60), x]), y)) >= 13


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("closeness", [1, 1e-5])
def test_a_threaded_fit_with_factors_equals_a_dense_one(weighted, closeness):
    random, n = np.random.default_rng(2), 120_000
    data = pd.DataFrame(random.normal(size=(n, 18)) + 10, columns=[f"x{j}" for j in range(18)])
    data["x1"] = data.x0 + closeness * data.x1
    data = data.assign(f=random.choice(list("abcdefg"), n), w=random.uniform(0.5, 2, n))
    data["y"] = data.x0 + (data.f == "c") * data.x2 + random.normal(size=n)
    data.loc[::97, "x3"] = np.nan
    model = fit("y ~ . - w + f:x2", data, weights="w" if weighted else None)

    rows = data.dropna()
    dummies = pd.get_dummies(rows.f, drop_first=True).to_numpy(float)
    x = np.column_stack([np.ones(len(rows)), rows.iloc[:, :18], dummies, dummies * rows[["x2"]].to_numpy()])
    root = np.sqrt(rows.w.to_numpy() if weighted else np.ones(len(rows)))
    expected, (rss,), *_ = np.linalg.lstsq(x * root[:, None], rows.y * root)
    np.testing.assert_allclose(model.coefficients.estimate, expected, rtol=1e-7, atol=1e-10)
    assert model.fit.rss == pytest.approx(rss, rel=1e-10)
    assert model.fit.dropped_by_column == {"x3": n - len(rows)}


def test_an_everyday_dependency_leaves_a_large_fit_on_the_quick_path():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(60_000, 30))).add_prefix("x")
    model = fit("x0 ~ .", data.assign(total=data.x1 + data.x2, fixed=0.1))

    assert not model.estimate.moments.precise
    assert list(model.coefficients.query("aliased").index) == ["total", "fixed"]
    assert model.fit.rss == pytest.approx(fit("x0 ~ .", data).fit.rss, rel=1e-12)
