"""With `group`, the criteria that resample take whole groups, and the others say that they do not."""

import numpy as np
import pandas as pd
import pytest

from olserve_core import InputError, select, simulate, validate
from olserve_core.design import prepare
from olserve_core.moments import cross_products
from olserve_core.progress import silent
from olserve_core.selection import Search, Strategy, row_criteria
from olserve_core.selection.subspace import Space

NOISE = [f"z{j}" for j in range(10)]
SCOPE = "y ~ x + " + " + ".join(NOISE)


def clustered(seed, sizes=(25,) * 40):
    """One real x, an effect for each group, and ten columns of noise that are constant within groups."""
    rng = np.random.default_rng(seed)
    host = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    data = pd.DataFrame(rng.normal(size=(len(sizes), 10))[host], columns=NOISE)
    x = rng.normal(size=len(host))
    y = x + 2 * rng.normal(size=len(sizes))[host] + 0.5 * rng.normal(size=len(host))
    return data.assign(x=x, y=y, host=host, w=rng.uniform(0.5, 2, len(host)))


def squared_errors(data, terms, weights):
    """Each row's weighted squared error under the fit with these weights."""
    x = np.column_stack([np.ones(len(data)), data[list(terms)]])
    root = np.sqrt(np.asarray(weights))
    coefficients = np.linalg.lstsq(x * root[:, None], data.y * root)[0]
    return data.w * (data.y - x @ coefficients) ** 2


def refitted_cv(data, terms):
    parts = [(data.host == host) for host in data.host.unique()]
    return sum(squared_errors(data, terms, data.w * ~out)[out].sum() for out in parts) / len(data)


def test_cv_equals_refitting_without_each_group():
    data = clustered(0, [1, 1, 2, 2, 3, 5, 5, 8, 13, 30] * 2)
    options = {"weights": "w", "group": "host"}

    for criterion in ("cv", "aic"):
        table = select(SCOPE, data, "all_subsets", criterion, **options).subsets
        assert [row.cv for row in table] == pytest.approx([refitted_cv(data, row.terms) for row in table])
    for move in select(SCOPE, data, "backward", "cv", **options).steps[0].candidates:
        assert move.score == pytest.approx(refitted_cv(data, sorted({"x", *NOISE} - {move.term})))


def test_boot_equals_refitting_on_draws_of_whole_groups():
    data = clustered(1, [3, 5, 8] * 5)
    row = select("y ~ x + z0", data, "all_subsets", "boot", weights="w", group="host", seed=7).subsets[-1]

    rng = np.random.default_rng(7)
    optimism = []
    for _ in range(200):
        counts = np.bincount(rng.integers(15, size=15), minlength=15)[data.host]
        errors = squared_errors(data, row.terms, data.w * counts)
        optimism.append(errors.mean() - np.average(errors, weights=counts))
    assert row.score == pytest.approx(squared_errors(data, row.terms, data.w).mean() + np.mean(optimism))


def test_a_groups_copies_in_a_resample_are_left_out_together():
    data = clustered(2, [4, 9] * 6)
    counts = np.array([1, 2, 3] * 4)[data.host]
    design, _ = prepare("y ~ x + z0", data, weights="w", group="host")
    search = Search.of(design.layout, Strategy("forward", "cv"))
    space = Space.of(search, cross_products(design, True, counts))
    estimate_errors = row_criteria.error_estimator("cv", design, 0, "host", counts)

    expected = refitted_cv(data.loc[data.index.repeat(counts)], ["x", "z0"])
    assert estimate_errors(space, (), [(0, 1)], silent) == pytest.approx([expected])


@pytest.mark.parametrize("criterion", ["cv", "boot"])
def test_noise_that_only_tells_groups_apart_is_mostly_left_out(criterion):
    def noise_kept(**options):
        results = [select(SCOPE, clustered(seed), "all_subsets", criterion, **options) for seed in range(4)]
        assert all("x" in result.selected.terms for result in results)
        return np.mean([len(result.selected.terms) - 1 for result in results])

    assert noise_kept(group="host") < 4 and noise_kept() > 7


def test_a_validation_and_a_simulation_select_by_group_too(monkeypatch):
    data = clustered(3, [10] * 20)
    model = select("y ~ x + z0 + z1", data, "forward", "cv", group="host").model
    monkeypatch.delattr(row_criteria, "leave_row_out")

    assert validate(model, data, folds=4).metrics.mse > 0
    assert validate(model, data, "bootstrap", resamples=3).metrics.mse > 0
    found = simulate(model, data, "y ~ x + z0 + z1", [Strategy("forward", "cv")], runs=3)
    assert found.strategies[0].term_frequency["x"] == 1


@pytest.mark.parametrize("criterion", ["aic", "bic", "cp", "adj_r2", "cv"])
def test_a_formula_criterion_says_that_it_takes_rows_as_independent(criterion):
    data = clustered(4).assign(own=range(1000))

    def warns(group):
        result = select("y ~ x + z0", data, "forward", criterion, group=group)
        return "rows_taken_as_independent" in [warning.code for warning in result.warnings]

    assert warns("host") == (criterion != "cv")
    assert not warns("own") and not warns(None)


def test_a_level_that_only_one_group_has_leaves_cv_undefined():
    data = clustered(5).assign(kind=lambda d: np.where(d.host == 0, "rare", "usual"))
    result = select("y ~ x + kind", data, "all_subsets", "cv", group="host", top=2)

    assert all((row.cv is None) == ("kind" in row.terms) for row in result.subsets)


@pytest.mark.parametrize("criterion", ["cv", "boot"])
def test_one_group_is_refused(criterion):
    with pytest.raises(InputError, match="two or more groups"):
        select("y ~ x", clustered(6).assign(host=1), "all_subsets", criterion, group="host")
