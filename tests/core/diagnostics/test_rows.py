"""Per-row measures against refits, on awkward fits, and on designs that take the other numerical paths."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from olserve_core import InputError, anova, diagnose, effects, fit, influence
from olserve_core.diagnostics.durbin_watson import durbin_watson
from olserve_core.diagnostics.rows import lowest
from tests.tables import flats

LONE_LEVEL = flats(zone=list("abababac"))


def codes(result):
    return {warning.code for warning in result.warnings}


def summary(model, data):
    found = diagnose(model, data)
    tests = [[t["statistic"], t["p_value"]] for t in asdict(found.tests).values()]
    return [*np.ravel(tests), found.press, model.fit.f_statistic]


@pytest.mark.parametrize("seed", range(3))
def test_closed_forms_equal_refitting_without_the_row(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(15, 3)), columns=["y", "a", "b"]).assign(w=rng.uniform(0.1, 5, 15))
    model = fit("y ~ a * b", data, weights="w")
    rows, full = influence(model, data), model.coefficients
    for i in range(0, 15, 4):
        refit = fit("y ~ a * b", data.drop(i), weights="w")
        shrink = refit.fit.sigma / model.fit.sigma
        change = (full.estimate - refit.coefficients.estimate) / (full.std_error * shrink)
        np.testing.assert_allclose(rows.dfbetas(np.array([i]))[0], change, rtol=1e-9)
        moved = rows.fitted - refit.predict(data).value
        assert rows.cooks_distance[i] == pytest.approx(data.w @ moved**2 / 4 / model.fit.sigma**2)


def test_rows_keep_the_datasets_numbers():
    data = flats(w=[1, 0, 1, 1, 1, 1, 1, 1], beds=[1, 1, 2, None, 2, 2, 4, 3])
    model = fit("price ~ area + beds", data, weights="w", where="area < 100")
    assert influence(model, data).frame().index.tolist() == [1, 3, 5, 6, 7]


def test_other_data_is_refused():
    with pytest.raises(InputError, match="not the rows"):
        diagnose(fit("price ~ area", flats()), flats(price=range(8)))


def test_leverage_one_leaves_nulls_with_a_reason():
    model = fit("price ~ area + zone", LONE_LEVEL)
    table, found = influence(model, LONE_LEVEL).frame(), diagnose(model, LONE_LEVEL)
    assert table.leverage[8] == 1
    assert table.cooks_distance.isna().tolist() == [False] * 7 + [True]
    assert (found.press, found.predicted_r_squared) == (None, None)
    assert "leverage_one" in codes(found)
    assert [(f.code, f.rows) for f in found.findings] == [("leverage_one", (8,))]


def test_hc3_is_undefined_at_leverage_one_and_hc1_is_not():
    hc3, hc1 = (fit("price ~ area + zone", LONE_LEVEL, covariance=kind) for kind in ("HC3", "HC1"))
    assert hc3.coefficients.std_error.isna().all() and "leverage_one" in codes(hc3)
    assert hc1.coefficients.std_error["area"] == pytest.approx(0.1038766755, rel=1e-9)


def test_vif_accounts_for_the_intercept():
    found = diagnose(fit("price ~ area + beds", flats()), flats())
    assert [row.gvif for row in found.vif] == pytest.approx([2.211340674] * 2, rel=1e-9)


def test_rows_with_no_group_are_clusters_of_their_own():
    data = flats(host=["a", "a", None, "b", None, "b", "c", "c"], named=list("aaxbybcc"))
    missing, named = (fit("price ~ area", data, covariance="cluster", group=g) for g in ("host", "named"))
    pd.testing.assert_frame_equal(missing.coefficients, named.coefficients)


@pytest.mark.parametrize(
    ("formula", "group", "has_errors"),
    [
        ("price ~ area", "one", False),
        ("price ~ zone", "zone", False),
        ("price ~ area + beds + days", "zone", True),
    ],
)
def test_too_few_clusters_give_no_f_test(formula, group, has_errors):
    model = fit(formula, flats(one=1), covariance="cluster", group=group)
    assert model.fit.f_statistic is None
    assert model.coefficients.std_error.notna().all() == has_errors
    assert codes(model) & {"few_clusters", "singular_covariance"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("covariance", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("price ~ area", flats()[:1]),
        ("price ~ area", flats()[:2]),
        ("price ~ area", flats()[:3]),
        ("price ~ area", flats()[:4]),
        ("price ~ area", flats(price=5)),
        ("price ~ area", flats(area=5)),
        ("price ~ 0 + area", flats(area=0)),
        ("price ~ 1", flats(price=[0, 1] * 4)),
        ("I(area * 0.1) ~ area + zone", flats()),
        ("price ~ area", flats(price=[30, 45, 50, 62, 70, 85, 90, 500])),
        ("price ~ zone", flats(zone=list("abcdefgg"))),
        ("price ~ zone", pd.concat([flats(price=range(8), zone=list("aabbccdd"))] * 20)),
        ("I(price * 1e90) ~ I(area * 1e-40) + beds", flats()),
    ],
)
def test_degenerate_fits_give_finite_numbers_or_a_reason(formula, data, covariance):
    model = fit(formula, data, covariance=covariance)
    found, rows = diagnose(model, data), influence(model, data)
    for result in (found, anova(model, 1), anova(model, 2), effects(model)):
        json.dumps(asdict(result), allow_nan=False)
    assert np.isfinite(rows.frame().to_numpy(float)).all() or rows.warnings
    assert all(test["p_value"] is not None for test in asdict(found.tests).values()) or found.warnings


def test_an_exact_fit_has_no_outliers_in_its_rounding_error():
    found = diagnose(fit("I(area * 0.1 + beds / 3) ~ area + beds", flats()), flats())
    assert (found.n_outliers, found.findings, found.tests.reset.p_value) == (0, (), None)


@pytest.mark.parametrize("covariance", ["HC3", "cluster"])
@pytest.mark.parametrize(("n", "n_levels"), [(300, 3), (30_000, 100)])
def test_collinear_columns_cost_no_digits(covariance, n, n_levels):
    rng = np.random.default_rng(0)
    x = rng.integers(1950, 2020, n).astype(float)
    data = pd.DataFrame({"x": x, "z": rng.normal(size=n), "f": rng.integers(n_levels, size=n).astype(str)})
    data = data.assign(y=np.sin(x / 20) + rng.normal(size=n), g=rng.integers(200, size=n))
    raw, orthogonal = (
        fit(f"y ~ poly(x, 3, raw = {raw}) + f + z", data, covariance=covariance, group="g")
        for raw in ("TRUE", "FALSE")
    )
    np.testing.assert_allclose(summary(raw, data), summary(orthogonal, data), rtol=1e-7)
    np.testing.assert_allclose(raw.coefficients.t_value[3:], orthogonal.coefficients.t_value[3:], rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "n_levels", "group"),
    [
        ("y ~ x * f + k", 40, "host"),
        ("y ~ 0 + f + k + x + I(2 * x)", 80, "city"),
        ("y ~ 0 + f:k", 16, "host"),
        ("y ~ x + f", 2, "city"),
        ("y ~ x + f + k", 130, "host"),
        ("y ~ 0 + f + k + x + I(2 * x)", 110, "city"),
    ],
)
def test_many_rows_and_levels_agree_with_dense_algebra(formula, n_levels, group):
    rng, n = np.random.default_rng(1), 36_000
    data = pd.DataFrame(
        {
            "x": rng.normal(3, 1, n),
            "f": rng.integers(n_levels, size=n).astype(str),
            "k": rng.integers(6, size=n).astype(str),
            "w": rng.uniform(0.5, 2, n),
            "host": rng.integers(9000, size=n),
            "city": np.where(rng.random(n) < 0.6, 0, rng.integers(400, size=n)),
            "y": rng.normal(size=n),
        }
    )
    model = fit(formula, data, weights="w", covariance="cluster", group=group)
    rows, root = influence(model, data), np.sqrt(data[["w"]].to_numpy())
    x = (
        root
        * model.design(data).times(np.eye(model.layout.width), np.zeros(model.layout.width))[
            :, model.layout.columns_of()[~model.coefficients.aliased]
        ]
    )
    bread = np.linalg.inv(x.T @ x)
    np.testing.assert_allclose(rows.leverage, ((x @ bread) * x).sum(axis=1), rtol=1e-9)
    sums = pd.DataFrame(x * rows.pearson[:, None]).groupby(data[group]).sum().to_numpy()
    scaling = len(sums) / (len(sums) - 1) * (n - 1) / model.fit.df_residual
    errors = np.sqrt(scaling * np.square(sums @ bread).sum(axis=0))
    np.testing.assert_allclose(model.coefficients.std_error.dropna(), errors, rtol=1e-8)
    assert durbin_watson(rows)[1] == pytest.approx(dense_durbin_watson(x, bread, rows.pearson), rel=1e-7)


def dense_durbin_watson(x, bread, residuals):
    (n, p), statistic = x.shape, np.square(np.diff(residuals)).sum() / np.square(residuals).sum()
    ax = -np.diff(np.pad(x, ((1, 1), (0, 0)), "edge"), 2, axis=0)
    inner = x.T @ ax @ bread
    mean = (2 * (n - 1) - np.trace(inner)) / (n - p)
    square = 2 * (3 * n - 4) - 2 * np.trace(ax.T @ ax @ bread) + np.trace(inner @ inner)
    return ndtr((statistic - mean) / np.sqrt(2 * (square / (n - p) - mean**2) / (n - p + 2)))


@pytest.mark.parametrize("seed", range(5))
def test_any_page_is_a_stretch_of_the_stable_sort(seed):
    rng = np.random.default_rng(seed)
    key = rng.choice([-np.inf, 0, 1, 2.5, np.nan, *rng.normal(size=20)], 100)
    pages = [lowest(key, start + 7, start) for start in range(0, 110, 7)]
    assert np.concatenate(pages).tolist() == np.argsort(key, kind="stable").tolist()


def test_thinned_plots_keep_the_extremes_at_their_true_quantiles():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["x", "y"])
    data.loc[777, "y"], data.loc[12_345, "x"] = 9, 30
    plots = diagnose(fit("y ~ x", data), data).plots
    for plot in vars(plots).values():
        assert {778, 12_346} <= set(plot.rows) and len(plot.x) == len(plot.y) <= 2000
    assert max(plots.normal_qq.x) == pytest.approx(4.055626981)  # qnorm(19999.5 / 20000)
    assert plots.studentized_vs_fitted.intercept == pytest.approx(1.960082623)  # qt(0.975, 19997)
