"""Writes absorbed.json: what pyfixest fits to shrinkage.csv. Run in this folder: python absorbed.py"""

import json
from pathlib import Path

import pandas as pd
import pyfixest

CASES = [
    ("price ~ area + beds | zone", None, "iid"),
    ("price ~ area + beds + lift | host", None, "iid"),
    ("price ~ area + beds | host", "w", "hetero"),
    ("price ~ area + score | host", None, ["host"]),
    ("price ~ area + score | host + week", None, "iid"),
    ("price ~ area + score | host + week", "w", ["host"]),
    ("price ~ area + beds | week + host + zone", None, ["zone"]),
    ("price ~ area + beds | zone + week", None, ["host", "week"]),
    ("price ~ area + beds | host + week", "w", ["host", "week"]),
    ("price ~ area + coast + age | zone + host", None, "hetero"),
    ("price ~ area + age | zone^kind", None, ["noise"]),
    ("price ~ area + age + beds", "w", ["zone", "week"]),
]


def contrast(model, other):
    """The estimate and error of area less another coefficient. The Wald statistic is their ratio, squared."""
    weights = (model.coef().index == "area") * 1.0 - (model.coef().index == other)
    estimate = weights @ model.coef().to_numpy()
    statistic = model.wald_test(R=weights[None], distribution="chi2")["statistic"]
    return estimate, abs(estimate) / statistic**0.5


data = pd.read_csv("shrinkage.csv")
records = []
for formula, weights, errors in CASES:
    vcov = errors if isinstance(errors, str) else {"CRV1": "+".join(errors)}
    demeaner = pyfixest.MapDemeaner(fixef_tol=1e-12)
    model = pyfixest.feols(formula, data, vcov, weights=weights, fixef_rm="none", demeaner=demeaner)
    table = model.tidy()[["Estimate", "Std. Error", "Pr(>|t|)"]].to_numpy().tolist()
    record = {"formula": formula, "weights": weights, "errors": errors, "table": table}
    other = model.coef().index[-1]
    record["contrast"] = [f"area - {other.replace('lift', 'lift[true]')}", *contrast(model, other)]
    records.append(json.dumps(record | {"residuals": model.resid()[::97].tolist()}))
Path("absorbed.json").write_text("[\n" + ",\n".join(records) + "\n]\n")
