"""A grid with weights, aliasing, interactions and clusters: see tests/reference/inference.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from olserve_core import anova, covariance, fit, hypotheses, margins, nested_anova

REFERENCE = Path(__file__).parents[2] / "reference"
CASES = json.loads((REFERENCE / "inference.json").read_text())
ABSORBED = json.loads((REFERENCE / "absorbed.json").read_text())
HOMES = pd.read_csv(REFERENCE / "shrinkage.csv")


def agree(ours, theirs):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=1e-8)


def options_of(errors, weights):
    return {"weights": weights} | (
        {"cluster": errors} if isinstance(errors, list) else {"covariance": errors}
    )


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['formula']}, {c['errors']}, {c['weighted']}")
def test_inference_agrees_with_r(case):
    errors = case["errors"] if "host" in case["errors"] else case["errors"][0]
    options = options_of(errors, "w" if case["weighted"] else None)
    model = fit(case["formula"], HOMES, **options)

    matrix = np.array(covariance(model).matrix, float)
    known = np.isfinite(matrix.diagonal())
    assert (~known).tolist() == model.coefficients.aliased.tolist()
    agree([*matrix[1, known], *matrix.diagonal()[known]], case["covariance"])

    asked = ["2 * area - `kind[room]` = 0.5"], ["area", "kind[house] = kind[room]"]
    for equations, expected in zip(asked, case["hypotheses"]):
        found = hypotheses(model, equations)
        agree([found.rows[0].estimate, found.rows[0].std_error, found.joint.statistic], expected[:3])
        assert (found.joint.df_residual, found.joint.p_value) == pytest.approx((case["df"], expected[3]))

    means = margins(model, HOMES, by="kind").rows
    agree([(row.estimate, row.std_error, row.conf_low) for row in means], case["means"])
    (slope,) = margins(model, HOMES, slope="area").rows
    agree([slope.estimate, slope.std_error, slope.conf_low, slope.elasticity], case["slope"])

    agree([row.f_value for row in anova(model).rows[:-1]], case["type1"])
    type2 = [row.f_value for row in anova(model, 2).rows[:-1] if row.term != "I(2 * age)"]
    has_test = [value is not None for value in type2]  # age adds nothing after I(2 * age)
    agree(np.compress(has_test, type2), np.compress(has_test, case["type2"]))
    assert has_test.count(False) == model.coefficients.aliased.sum()
    agree(nested_anova(model, fit(case["smaller"], HOMES, **options), HOMES).rows[0].f_value, case["nested"])


@pytest.mark.parametrize("case", ABSORBED, ids=lambda case: f"{case['formula']}, {case['errors']}")
def test_absorbed_models_agree_with_pyfixest(case):
    errors = case["errors"]
    errors = errors if isinstance(errors, list) else {"iid": "classical", "hetero": "HC1"}[errors]
    model = fit(case["formula"].replace("^", ":"), HOMES, **options_of(errors, case["weights"]))

    found = hypotheses(model, case["contrast"][0])
    (slope,) = margins(model, HOMES, slope="area").rows

    agree([found.rows[0].estimate, found.rows[0].std_error], case["contrast"][1:])
    estimate, error, _ = case["table"][model.coefficients.index.get_loc("area")]
    agree(covariance(model, ["area"]).matrix, [[error**2]])
    agree([slope.estimate, slope.std_error], [estimate, error])
