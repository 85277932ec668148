"""Findings report real faults, and nothing else."""

import numpy as np
import pandas as pd
import pytest

from olserve_core import diagnose, fit

FORMULA = "price ~ area + age + zone"


def homes(n, seed=0):
    """Clean data, with the `mean` and the standard normal `noise` from which faults can be made."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"area": rng.lognormal(4, 0.4, n), "age": rng.uniform(0, 80, n)})
    data["zone"], data["noise"] = rng.permutation(np.resize(list("abc"), n)), rng.normal(size=n)
    data["mean"] = 150 + 4 * data.area - data.age + 20 * (data.zone == "b")
    return data.assign(price=data["mean"] + 20 * data.noise)


def findings(data, formula=FORMULA, **options):
    return {finding.code: finding for finding in diagnose(fit(formula, data, **options), data).findings}


@pytest.mark.parametrize(
    ("n", "n_seeds"), [(15, 40), (40, 40), (150, 40), (1000, 20), (30_000, 3), (1_000_000, 1)]
)
def test_a_clean_model_has_none(n, n_seeds):
    assert [found for seed in range(n_seeds) if (found := findings(homes(n, seed)))] == []


def test_a_trifle_is_not_reported_however_significant():
    data = homes(200_000).eval("price = mean + (20 + age / 40) * noise + (age - 40) ** 2 / 500")
    found = diagnose(fit(FORMULA, data), data)
    assert found.tests.breusch_pagan.p_value < 1e-10
    assert found.findings == ()


def test_curves_and_interactions_are_not_collinearity():
    assert findings(homes(500), "price ~ area * age + I(area^2) + I(area^3) + zone * area") == {}


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize(
    ("price", "code", "words"),
    [
        ("mean + mean ** 2 / 5000 * noise", "unequal_spread", ["grows with", "log(price)", "HC3"]),
        ("mean + 10 * noise * (1 + 2 * (zone == 'c'))", "unequal_spread", ["changes with zone"]),
        ("price + (age - 40) ** 2 / 30", "curvature", ["ns(age, 4)"]),
        ("price + (area - 50) ** 2 / 40", "curvature", ["ns(area, 4)"]),
        ("mean + 5 * noise ** 3", "heavy_tails", ["calibrate"]),
        ("mean + 20 * exp(noise)", "heavy_tails", ["skewed"]),
        ("price + 30 * sin(index / 10)", "autocorrelation", ["cluster"]),
    ],
)
def test_a_fault_in_the_residuals_comes_first_with_its_remedy(n, price, code, words):
    first, *_ = findings(homes(n).eval(f"price = {price}")).values()
    assert first.code == code and first.evidence
    assert all(word in first.message + first.next_step for word in words)


def test_a_mistyped_row_is_named():
    data = homes(100)
    data.loc[41, "area"] *= 10
    first, *_ = findings(data).values()
    assert (first.code, first.rows) == ("influential_rows", (42,))


def test_collinear_terms_are_named():
    data = homes(200).assign(feet=lambda d: 10.76 * d.area + np.random.default_rng(1).normal(0, 10, 200))
    assert set(findings(data, f"{FORMULA} + feet")["collinearity"].terms) == {"area", "feet"}


@pytest.mark.parametrize(("name", "reported"), [("listing_id", True), ("hostId", True), ("paid", False)])
def test_a_slope_on_an_identifier_is_reported(name, reported):
    data = homes(200).assign(**{name: np.random.default_rng(1).integers(10**7, size=200)})
    assert ("identifier" in findings(data, f"{FORMULA} + {name}")) == reported


def test_advice_that_the_model_follows_is_not_repeated():
    data = homes(500).eval("price = exp(mean / 100 + mean ** 2 / 500000 * noise)")
    step = findings(data, "log(price) ~ area + age + zone", covariance="HC3")["unequal_spread"].next_step
    assert "log" not in step and "HC3" not in step


def test_right_weights_remove_unequal_spread():
    data = homes(500).eval("price = mean + area / 3 * noise").eval("w = area ** -2")
    assert "unequal_spread" in findings(data)
    assert findings(data, weights="w") == {}
