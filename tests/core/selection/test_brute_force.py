from collections import defaultdict

import numpy as np
import pytest

from olserve_core.design import layout, prepare
from olserve_core.moments import cross_products
from olserve_core.progress import silent
from olserve_core.selection import Search, Strategy, choose
from olserve_core.selection.exact.rounds import rank_subsets
from olserve_core.selection.row_criteria import error_estimator
from olserve_core.selection.stepwise import steps
from tests.core.selection.problems import random_limits, random_problem


def setting(seed, n_terms):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng, n_terms)
    design, _ = prepare(problem.formula, problem.data, weights=problem.weights)
    return rng, problem, design, cross_products(design, precise=True), *random_limits(rng, problem)


def named(problem, numbers):
    return frozenset(problem.terms[t] for t in numbers)


@pytest.mark.parametrize("seed", range(40))
def test_exact_searches_equal_brute_force(seed):
    rng, problem, design, moments, keep, kept, max_size = setting(seed, 9 + seed % 2)
    top, criterion = int(rng.choice([1, 1, 2, 5])), str(rng.choice(["aic", "bic", "cp", "adj_r2"]))
    subsets = set(problem.subsets(kept, 99 if max_size is None else max_size))

    def ranked(method):
        search = Search.of(design.layout, Strategy(method, criterion, tuple(keep), max_size, top))
        ranking = rank_subsets(search, moments, silent)
        found = [named(problem, entry.terms) for entry in ranking.entries]
        assert ranking.gap is None and len(set(found)) == len(found) and set(found) <= subsets
        assert [entry.size for entry in ranking.entries] == [problem.fit(terms)[0] for terms in found]
        return found

    by_size = defaultdict(list)
    for terms in subsets - {frozenset()} or subsets:
        by_size[problem.fit(terms)[0]].append(problem.fit(terms)[1])
    expected = [rss for size in sorted(by_size) for rss in sorted(by_size[size])[:top]]
    assert [problem.fit(terms)[1] for terms in ranked("all_subsets")] == pytest.approx(expected, rel=1e-8)
    expected = sorted(problem.score(terms, criterion) for terms in subsets)[:top]
    assert [problem.score(terms, criterion) for terms in ranked("best_subset")] == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("absorbing", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_each_step_takes_the_best_move_that_refitting_finds(seed, absorbing, monkeypatch):
    if absorbing:
        monkeypatch.setattr(layout, "_FEWEST_WIDE_LEVELS", 2)
        monkeypatch.setattr(layout, "_MOST_DENSE_CELLS", 1)
    rng, problem, design, moments, keep, kept, max_size = setting(1000 + seed, 10)
    if absorbing:
        moments = cross_products(design)
    method, criterion = (
        ("forward", "backward", "stepwise")[seed % 3],
        str(rng.choice(["aic", "bic", "cp", "adj_r2", "cv"])),
    )
    search = Search.of(design.layout, Strategy(method, criterion, tuple(keep), max_size))
    estimate_errors = error_estimator(criterion, design, seed=0)
    largest = 99 if max_size is None else max_size
    for at in steps(search, moments, estimate_errors, silent):
        current = named(problem, np.flatnonzero(at.inside))
        drops = problem.removable(current, kept) if method != "forward" else []
        adds = [
            t
            for t in problem.terms
            if t not in current and problem.margins(t) <= current and method != "backward"
        ]
        assert named(problem, np.flatnonzero(at.allowed)) == {*drops, *adds}
        scores = {}
        for term in drops + adds:
            t, (size, rss, _) = problem.terms.index(term), problem.fit(current ^ {term})
            assert (at.size + at.df[t], at.rss_after[t]) == (size, pytest.approx(rss, rel=1e-6))
            assert at.scores[t] == pytest.approx(
                problem.score(current ^ {term}, criterion), rel=1e-5, abs=1e-4
            )
            if term in drops or at.size < size <= largest:
                scores[t] = at.scores[t]
        if idle := [t for t in scores if at.df[t] == 0]:
            assert at.chosen == max(idle)
        else:
            options = scores if at.size > largest else {**scores, -1: at.score}
            assert options[at.chosen] == pytest.approx(min(options.values()), rel=1e-8, abs=1e-7)
    assert named(problem, choose(search, moments, estimate_errors)) == current
