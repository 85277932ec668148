"""Fits beside those of lme4, mgcv, glmnet, MASS and pyfixest, as recorded in tests/reference."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from olserve_core import dump_model, fit, levels, load_model
from olserve_core.design import layout

REFERENCE = Path(__file__).parents[2] / "reference"
DATA = pd.read_csv(REFERENCE / "shrinkage.csv")
RECORDS = json.loads((REFERENCE / "shrinkage.json").read_text())
SHOWN = DATA[::17]


def cases(kind):
    own = [record for record in RECORDS if record["kind"] == kind]
    return pytest.mark.parametrize("case", own, ids=[record["formula"] for record in own])


def stored(case, data=DATA, **options):
    model = fit(case["formula"], data, weights="w" if case["weighted"] else None, **options)
    return load_model(dump_model(model))


def linear(model, rows, **options):
    priced = model.predict(rows, **options)
    return priced.get("linear", priced.value)


@cases("lmer")
def test_random_effects_agree_with_lme4(case):
    model = stored(case)
    table = model.coefficients.query("not aliased")

    np.testing.assert_allclose(table.estimate, case["estimates"], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(table.std_error, case["errors"], rtol=1e-5)
    np.testing.assert_allclose(model.fit.sigma, case["sigma"], rtol=1e-6)
    sds = [each.sd for each in model.summary.variance_components]
    np.testing.assert_allclose(sds, case["sds"], rtol=2e-5, atol=1e-5)
    np.testing.assert_allclose(linear(model, SHOWN), case["fitted"], rtol=1e-6)
    if case["zones"]:
        zones = levels(model, "zone")[:]
        np.testing.assert_allclose([each.estimate for each in zones], case["zones"]["estimates"], atol=1e-4)
        np.testing.assert_allclose([each.std_error for each in zones], case["zones"]["errors"], rtol=1e-5)


@cases("gam")
def test_smooths_agree_with_mgcv(case):
    model = stored(case)
    response = np.log(DATA.price) if case["formula"].startswith("log") else DATA.price

    np.testing.assert_allclose(linear(model, SHOWN), case["fitted"], atol=1e-3 * response.std())
    assert model.fit.edf == pytest.approx(case["edf"], abs=0.02)
    assert model.coefficients.estimate.iloc[0] == pytest.approx(case["intercept"], rel=1e-3)
    if not case["formula"].startswith("log"):
        priced = model.predict(SHOWN, interval="confidence", level=0.6827)
        np.testing.assert_allclose(priced.upper - priced.value, case["fitted_errors"], rtol=0.01)


@cases("glmnet")
def test_the_lasso_agrees_with_glmnet(case):
    data = DATA[: case["rows"]]
    model = stored(case, data, penalty={"alpha": 1, "lambda": case["lambda"]})

    np.testing.assert_allclose(model.coefficients.estimate, case["estimates"], rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(linear(model, data[::17]), case["fitted"], rtol=1e-7)
    assert model.coefficients.p_value.isna().all()


@cases("rlm")
def test_huber_agrees_with_rlm(case):
    model = stored(case, loss="huber")

    np.testing.assert_allclose(model.coefficients.estimate, case["estimates"], rtol=1e-6)
    np.testing.assert_allclose(model.coefficients.std_error, case["errors"], rtol=1e-6)
    assert model.fit.sigma == pytest.approx(case["sigma"], rel=1e-6)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize(
    "case",
    json.loads((REFERENCE / "absorbed.json").read_text()),
    ids=lambda case: f"{case['formula']}, {case['errors']}",
)
def test_absorbed_factors_agree_with_pyfixest(case, iterative, monkeypatch):
    if iterative:
        monkeypatch.setattr(layout, "_MOST_DENSE_ABSORBED", 0)
        monkeypatch.setattr(layout, "_FEWEST_WIDE_LEVELS", 1)
    errors = case["errors"]
    kinds = {"iid": "classical", "hetero": "HC1"}
    options = {"covariance": kinds[errors]} if isinstance(errors, str) else {"cluster": errors}
    model = load_model(dump_model(fit(case["formula"], DATA, weights=case["weights"], **options)))
    table = model.coefficients.query("not aliased")[["estimate", "std_error", "p_value"]]

    np.testing.assert_allclose(table, case["table"], rtol=1e-8, atol=1e-12)
    residuals = DATA.price[::97].to_numpy() - model.predict(DATA[::97]).value
    np.testing.assert_allclose(residuals, case["residuals"], atol=1e-6)
