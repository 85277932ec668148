"""Fits and intervals beside R's `lm`, from tests/reference/formulas.R."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import olserve_core

REFERENCE = Path(__file__).parents[2] / "reference"
CASES = json.loads((REFERENCE / "formulas.json").read_text())
HOMES = pd.read_csv(REFERENCE / "homes.csv", parse_dates=["sold"])


def close(actual, expected):
    np.testing.assert_allclose(np.array(actual, float), np.array(expected, float), rtol=1e-8, atol=1e-13)


def as_r_names_it(name):
    return re.sub(r"\[(.*?)\]", r"\1", name.replace("[true]", "TRUE").replace("[false]", "FALSE"))


@pytest.fixture(params=[True, False], ids=["precise", "plain floats"])
def precision(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(sys.modules["olserve_core.moments.precision"], "_SMALL_WORK", 0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"] + " weighted" * case["weighted"])
def test_a_formula_means_what_it_does_in_r(case, precision):
    fitted = olserve_core.fit(case["formula"], HOMES, weights="w" if case["weighted"] else None)
    model = olserve_core.load_model(olserve_core.dump_model(fitted))

    assert list(model.summary.terms) == case["terms"]
    assert [as_r_names_it(name) for name in model.coefficients.index] == case["names"]
    close(model.coefficients[["estimate", "std_error", "p_value", "conf_low", "conf_high"]], case["table"])
    close([getattr(model.fit, name) for name in case["fit"]], list(case["fit"].values()))
    rows = HOMES[:6]
    if case["weighted"]:
        rows = rows.drop(columns="w")  # R's intervals are for a weight of 1
    for interval in ("confidence", "prediction"):
        predicted = model.predict(rows, interval=interval, level=0.9)
        close(predicted[["value", "lower", "upper"]], in_units(case["formula"], np.array(case[interval])))


def in_units(formula, linear):
    return {
        "log(price)": np.exp,
        "log10(price)": lambda v: 10**v,
        "sqrt(price)": np.square,
        "I(price / 1000)": lambda v: v * 1000,
        "I(price / area)": lambda v: v * HOMES[["area"]][:6].to_numpy(),
        "scale(price)": lambda v: v * HOMES.price.std() + HOMES.price.mean(),
    }.get(formula.split(" ~")[0], np.array)(linear)
