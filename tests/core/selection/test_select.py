import time
from dataclasses import astuple
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import olserve_core
from olserve_core import InputError, parallel, select
from olserve_core.design import prepare
from olserve_core.moments import cross_products
from olserve_core.selection import Search, Strategy, choose
from olserve_core.selection.exact import rounds
from tests.core.selection.problems import correlated
from tests.tables import flats

B = flats()
METHODS = ["forward", "backward", "stepwise", "best_subset", "all_subsets"]


def codes(result):
    return [warning.code for warning in result.warnings]


def test_the_score_is_that_of_step_and_the_aic_that_of_a_model():
    result = select("price ~ area", B, "all_subsets")

    assert result.selected.score == pytest.approx(31.01922654)
    assert (result.subsets[0].aic, result.subsets[0].bic) == pytest.approx((55.72224307, 55.96056769))
    assert (result.optimal, result.gap) == (True, 0)


def test_a_path_by_adjusted_r_squared_climbs():
    result = select("price ~ area + days", B, "forward", "adj_r2", max_size=1)

    scores = [olserve_core.fit(f"price ~ {term}", B).fit.adj_r_squared for term in ("area", "days")]
    assert [move.score for move in result.steps[0].candidates] == pytest.approx(scores)
    assert result.selected.score == pytest.approx(scores[0])


def test_a_factor_moves_whole():
    table = select("price ~ area + zone", B, "all_subsets", top=10).subsets

    assert [(row.size, row.terms) for row in table] == [(1, ("area",)), (2, ("zone",)), (3, ("area", "zone"))]
    assert [row.rss for row in table] == pytest.approx([234.3568277, 23037.16667, 131.6135957])


@pytest.mark.parametrize("method", METHODS)
def test_the_earlier_of_two_copies_wins_and_keeps_its_own_coefficient(method):
    result = select("price ~ area + area2 + beds + zone", B.assign(area2=2 * B.area), method, max_size=1)

    assert result.model.fit.rss == pytest.approx(234.3568277)
    assert result.model.coefficients.estimate.to_dict() == pytest.approx(
        {"(Intercept)": 8.368215861, "area": 2.21965733}
    )


def test_the_winner_remembers_its_recipe_and_the_rows_of_its_scope():
    data = correlated(0, 200, 4, 0).assign(y=lambda d: d.y + 9 * d.x0)
    data.loc[:59, "x3"] = np.nan
    result = select("y ~ .", data, "backward", "bic", keep=["x1"])
    model = olserve_core.load_model(olserve_core.dump_model(result.model))

    assert model.summary.formula == "y ~ x0 + x1"
    assert (model.recipe.formula, model.recipe.selection) == ("y ~ .", Strategy("backward", "bic", ("x1",)))
    assert model.design(data).rows.tolist() == list(range(60, 200))
    assert codes(model)[:2] == ["post_selection", "complete_cases"] and "x3 (60)" in model.warnings[1].message
    new = pd.DataFrame({"x0": [0.5], "x1": [-1.0]})
    assert model.predict(new).value[0] == pytest.approx(
        olserve_core.fit("y ~ x0 + x1", data[60:]).predict(new).value[0]
    )


def test_keep_takes_a_term_however_it_is_spelt_and_brings_its_margins():
    data = B.rename(columns={"beds": "bed rooms"})
    result = select(
        "price ~ days + area * `bed rooms`",
        data,
        "forward",
        keep=["`bed rooms` : area", "bed rooms"],
        max_size=3,
    )

    assert result.selected.terms == ("area", "`bed rooms`", "area:`bed rooms`")


def test_an_interaction_needs_the_term_that_its_coding_leans_on():
    data = correlated(0, 80, 1, 1).assign(f=list("ab") * 40, g=list("aabb") * 20)

    for row in select("y ~ f:x0 + g:x0", data, "all_subsets", top=5).subsets:
        assert row.rss == pytest.approx(olserve_core.fit("y ~ " + " + ".join(row.terms), data).fit.rss)


def test_more_candidates_than_rows():
    data = correlated(1, 30, 80, 0).assign(y=lambda d: d.y / 50 + 3 * d.x7 + 2 * d.x50)
    forward = select("y ~ .", data, "forward")

    assert [step.term for step in forward.steps[1:3]] == ["x7", "x50"]
    assert forward.model.fit.df_residual >= 1
    assert select("y ~ .", data, "best_subset", max_size=2).selected.terms == ("x7", "x50")


@pytest.mark.parametrize("method", METHODS)
def test_a_perfect_fit_takes_no_term_that_it_does_not_need(method):
    data = correlated(2, 60, 25, 0).assign(y=lambda d: 1 + d.x3 - 0.1 * d.x8)

    assert select("y ~ .", data, method).selected.terms == ("x3", "x8")


@pytest.mark.parametrize("method", ["backward", "best_subset", "all_subsets"])
def test_a_signal_in_the_difference_of_two_near_copies_is_found(method):
    data = correlated(3, 100, 8, 0)
    data = data.assign(y=data.y / 50 + data.x1, x1=data.x0 + 1e-6 * data.x1)
    result = select("y ~ .", data, method, "bic")

    assert result.selected.terms == ("x0", "x1")
    assert result.selected.score == pytest.approx(100 * np.log(result.model.fit.rss / 100) + 3 * np.log(100))


@pytest.mark.parametrize("n", [200, 60_000])
@pytest.mark.parametrize("method", ["backward", "best_subset", "all_subsets"])
def test_columns_that_a_fit_tells_apart_are_not_aliased_in_a_search(method, n):
    data = correlated(3, n, 5, 0)
    data = data.assign(y=data.y / 50 + data.x1, x1=data.x0 + 1e-9 * data.x1)
    same_span = np.column_stack([np.ones(n), data.x0, (data.x1 - data.x0) * 1e9])
    rss = np.linalg.lstsq(same_span, data.y)[1][0]
    result = select("y ~ .", data, method, "bic")

    assert result.selected.terms == ("x0", "x1")
    assert result.selected.score == pytest.approx(n * np.log(rss / n) + 3 * np.log(n), rel=1e-5)
    assert not result.optimal and ("nearly_aliased" in codes(result)) == (method != "backward")


def test_a_near_copy_is_noticed_when_the_whole_scope_makes_it_an_exact_one():
    data = correlated(3, 200, 3, 0)
    data = data.assign(y=data.y / 50 + data.x1 + data.x2, near=data.x0 + 1e-9 * (data.x1 + data.x2))
    result = select("y ~ .", data, "all_subsets", "bic")

    assert not result.optimal and "nearly_aliased" in codes(result)


def test_exact_dependencies_leave_the_proof_standing():
    data = correlated(3, 200, 5, 3).assign(copy=lambda d: 3 * d.x0, total=lambda d: d.x1 + d.x2)

    assert select("y ~ .", data, "best_subset").optimal


def test_a_table_that_the_null_model_beats_says_so():
    noise = correlated(0, 300, 3, 0)

    assert select("y ~ .", noise, "best_subset", "bic").selected.formula == "y ~ 1"
    assert "null_model_better" in codes(select("y ~ .", noise, "all_subsets", "bic"))


def test_a_row_with_leverage_one_leaves_cv_undefined():
    result = select("price ~ area + zone", B.assign(zone=list("abababac")), "all_subsets", "cv")

    assert [row.cv is None for row in result.subsets] == [False, True, True]
    assert result.selected.terms == ("area",) and "undefined_score" in codes(result) and not result.optimal


@pytest.mark.parametrize(
    ("formula", "options", "code"),
    [
        ("price ~ area + beds", {"keep": ["bed"]}, "unknown_term"),
        ("price ~ area + zone", {"keep": ["zone"], "max_size": 1}, "invalid_selection"),
        ("price ~ area", {"method": "best_subset", "criterion": "cv"}, "invalid_selection"),
        ("price ~ area", {"criterion": "boot"}, "invalid_selection"),
        ("price ~ area", {"method": "sideways"}, "invalid_selection"),
        ("price ~ .^2", {"method": "backward"}, "saturated_scope"),
        ("price ~ .^2", {"criterion": "cp"}, "saturated_scope"),
        ("I(days - 143.75) ~ 0 + area", {}, "nothing_selected"),
    ],
)
def test_an_impossible_request_is_refused(formula, options, code):
    with pytest.raises(InputError) as caught:
        select(formula, B, **options)
    assert caught.value.code == code


@pytest.mark.parametrize("precise", [False, True])
def test_a_resample_by_counts_chooses_as_its_rows_would(precise):
    data = correlated(4, 150, 12, 5)
    counts = np.random.default_rng(0).multinomial(150, np.full(150, 1 / 150))
    design, _ = prepare("y ~ .", data)
    for method in METHODS:
        chosen = choose(Search.of(design.layout, Strategy(method)), cross_products(design, precise, counts))
        expected = select("y ~ .", data.loc[data.index.repeat(counts)], method).selected.terms
        assert tuple(f"x{t}" for t in chosen) == expected


def test_a_search_that_pauses_often_still_equals_brute_force(monkeypatch):
    for name, value in {"_FIRST_BUDGET": 2000, "_LAST_BUDGET": 2000, "_FOUND_PER_TASK": 4}.items():
        monkeypatch.setattr(rounds, name, value)
    data = correlated(5, 60, 15, 8)
    products, expected = np.cov(data.T) * 59, []
    for size in range(1, 16):
        picks = np.array([(*columns, 15) for columns in combinations(range(15), size)])
        rss = np.linalg.cholesky(products[picks[:, :, None], picks[:, None, :]])[:, -1, -1] ** 2
        expected += sorted(rss)[:4]

    assert [row.rss for row in select("y ~ .", data, "all_subsets", top=4).subsets] == pytest.approx(
        expected, rel=1e-10
    )


def test_the_result_does_not_depend_on_the_number_of_threads(monkeypatch):
    data, tables = correlated(6, 300, 30, 15).assign(copy=lambda d: d.x4), []
    for threads in (1, 5):
        monkeypatch.setattr(parallel, "core_count", lambda threads=threads: threads)
        tables.append([astuple(row) for row in select("y ~ .", data, "all_subsets", top=3).subsets])
    assert tables[0] == tables[1]


@pytest.mark.parametrize("n_rounds", [0, 2, 4])
def test_the_gap_at_the_time_limit_holds_the_true_optimum(monkeypatch, n_rounds):
    data, clock = correlated(1, 150, 50, 30), [0]
    proven = select("y ~ .", data, "best_subset", "bic")

    def in_threads(*arguments):
        results = parallel.in_threads(*arguments)
        clock[0] += 1
        return results

    monkeypatch.setattr(rounds, "in_threads", in_threads)
    monkeypatch.setattr(rounds, "monotonic", lambda: clock[0])
    stopped = select("y ~ .", data, "best_subset", "bic", time_limit=n_rounds + 0.5)

    assert proven.optimal and not stopped.optimal and "time_limit" in codes(stopped)
    assert stopped.selected.score - stopped.gap < proven.selected.score <= stopped.selected.score


def test_a_long_search_reports_progress_and_stops_when_that_raises():
    shares, started = [], time.monotonic()

    def progress(share):
        shares.append(share)
        if share > 0.1 and time.monotonic() > started + 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        select("y ~ .", correlated(0, 300, 120, 60), "all_subsets", progress=progress)
    assert shares[-1] < 0.5 and all(a <= b for a, b in pairwise(shares))
