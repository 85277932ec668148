"""A grid of models against R's stats, car, sandwich and lmtest: see tests/reference/diagnostics.R."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from olserve_core import anova, diagnose, fit, influence

REFERENCE = Path(__file__).parents[2] / "reference"
CASES = json.loads((REFERENCE / "diagnostics.json").read_text())
HOMES = pd.read_csv(REFERENCE / "homes.csv")


def agree(ours, theirs, atol=0):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=1e-8, atol=atol)


@pytest.fixture(
    scope="module", params=CASES, ids=lambda c: f"{c['formula']}, {c['n']}{', w' * c['weighted']}"
)
def case(request):
    r = SimpleNamespace(**request.param)
    r.data, r.weights = HOMES[: r.n], "w" if r.weighted else None
    r.model = fit(r.formula, r.data, weights=r.weights)
    r.diagnostics = diagnose(r.model, r.data)
    return r


def test_influence_measures(case):
    rows = influence(case.model, case.data)
    table = rows.frame()
    agree(table.loc[case.rows, "fitted":"dffits"], case.measures)
    agree(rows.dfbetas(table.index.get_indexer(case.rows)), case.dfbetas, atol=1e-11)
    agree(table.bonferroni_p[case.bonferroni[0]], case.bonferroni[1])
    agree(case.diagnostics.press, case.press)


@pytest.mark.parametrize("name", ["breusch_pagan", "jarque_bera", "durbin_watson", "reset"])
def test_assumption_tests(case, name):
    test, expected = getattr(case.diagnostics.tests, name), getattr(case, name)
    if expected is None or (name == "reset" and expected[0] < 1e-9):
        assert test.statistic is None
        assert "test_undefined" in {warning.code for warning in case.diagnostics.warnings}
    else:
        agree([test.statistic, test.p_value, test.df, test.df_residual][: len(expected)], expected)


def test_collinearity(case):
    agree(case.diagnostics.condition_number, case.condition_number)
    if case.vif:
        agree([row.gvif for row in case.diagnostics.vif], case.vif)


@pytest.mark.parametrize("kind", [1, 2])
def test_anova(case, kind):
    expected = getattr(case, f"type{kind}") or case.type1
    rows = anova(case.model, kind).rows
    assert [row.term for row in rows] == expected["terms"]
    agree([[row.df, row.sum_sq, row.f_value, row.p_value] for row in rows], expected["table"])


def test_robust_errors_reach_p_values_intervals_and_the_f_test(case):
    for kind, expected in case.robust.items():
        model = fit(case.formula, case.data, weights=case.weights, covariance=kind, group="age")
        table = model.coefficients.query("not aliased")[["std_error", "p_value", "conf_low", "conf_high"]]
        # R gives a number even to a coefficient that rests on a row of leverage 1.
        is_measured = table.std_error.notna().to_numpy()
        assert is_measured.all() == ("leverage_one" not in [each.code for each in model.warnings])
        agree(table[is_measured], np.array(expected["table"])[is_measured])
        agree(model.fit.f_statistic, expected["f"])
