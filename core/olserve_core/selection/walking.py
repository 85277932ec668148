"""The compiled stepwise walk: a factor of the current model that takes columns in and out.

Columns have unit length. For the `rank` columns S in use, with A the cross-products, the factor's rows are
[W U]: U'U is the inverse of A_SS, and W = U A holds every column's coordinates in the model's span. Adding a
column appends a row. Dropping one reflects its direction into the last row, and removes that. Neither
touches the p x p matrix, so a step costs rank x p, however many candidates there are.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.criteria import TIE, Yardstick, score
from olserve_core.selection.kernels import helper, kernel, routine
from olserve_core.selection.subspace import dot, orthonormalize, square

LEAST_SHARE = 1e-10
"""The least share of a column's sum of squares that plain cross-products can be trusted to resolve."""
_DOUBTFUL = (5e-15, 1e-8)
"""Shares too large to be an exact dependency's rounding, and too small to leave eight digits."""

UNUSED, USED, ALIASED = 0, 1, 2
PAUSED, FINISHED, IN_DOUBT = 0, 1, 2
RANK, DOUBT, STEPS = 0, 1, 2


class Rules(NamedTuple):
    """With `exhaust`, the walk goes on for as long as it has a move, better or not.

    In `advance`, a term's toll counts in the score of every model that has it.
    """

    edges: np.ndarray
    margins: np.ndarray
    keep: np.ndarray
    adds: bool
    drops: bool
    largest: int
    exhaust: bool
    tolls: np.ndarray


class Walk(NamedTuple):
    """`within[i, k]` is the residual cross-product of column i and the kth of its term. `with_y[i]` is that
    with the response, which is the last column. `counts` holds the RANK, any DOUBT, and the STEPS taken."""

    gram: np.ndarray
    columns: np.ndarray
    scales: np.ndarray
    factor: np.ndarray
    within: np.ndarray
    with_y: np.ndarray
    status: np.ndarray
    inside: np.ndarray
    counts: np.ndarray


@helper
def _product(walk: Walk, i: int, j: int) -> float:
    return walk.gram[walk.columns[i], walk.columns[j]] * walk.scales[i] * walk.scales[j]


@helper
def _is_doubtful(pivot: float) -> bool:
    return _DOUBTFUL[0] < pivot < _DOUBTFUL[1]


@helper
def _account(walk: Walk, rules: Rules, row: int, sign: float) -> None:
    """Update the residual cross-products for a row that enters (-1) or leaves (+1) the factor."""
    z, within, with_y, edges = walk.factor, walk.within, walk.with_y, rules.edges
    weight = sign * z[row, len(with_y) - 1]
    for i in range(len(with_y)):
        with_y[i] += weight * z[row, i]
    for t in range(len(edges) - 1 if rules.adds else 0):
        first = np.uint64(edges[t])
        for i in range(edges[t], edges[t + 1]):
            weight = sign * z[row, i]
            for k in range(i + 1 - edges[t]):
                within[i, k] += weight * z[row, first + np.uint64(k)]


@helper
def _take(walk: Walk, rules: Rules, j: int) -> None:
    z, rank, p = walk.factor, walk.counts[RANK], len(walk.columns)
    pivot = _product(walk, j, j)
    for k in range(rank):
        pivot -= z[k, j] * z[k, j]
    walk.counts[DOUBT] |= _is_doubtful(pivot)
    if pivot < LEAST_SHARE or rank == len(z):
        walk.status[j] = ALIASED
        return
    for i in range(z.shape[1]):
        z[rank, i] = i == p + j
    gram, columns, scales = walk.gram, walk.columns, walk.scales
    for i in range(p):
        z[rank, i] = gram[columns[j], columns[i]] * scales[i] * scales[j]
    for k in range(rank):
        weight = z[k, j]
        for i in range(z.shape[1]):
            z[rank, i] -= weight * z[k, i]
    shrink = 1 / np.sqrt(pivot)
    for i in range(z.shape[1]):
        z[rank, i] *= shrink
    _account(walk, rules, rank, -1.0)
    walk.status[j], walk.counts[RANK] = USED, rank + 1


@routine
def _release(walk: Walk, rules: Rules, j: int) -> None:
    z, last, own = walk.factor, walk.counts[RANK] - 1, len(walk.columns) + j
    mirror, mix, length = np.empty(last + 1), np.zeros(z.shape[1]), 0.0
    for k in range(last + 1):
        mirror[k] = z[k, own]
        length += z[k, own] * z[k, own]
    length = np.copysign(np.sqrt(length), mirror[last])
    mirror[last] += length
    for k in range(last + 1):
        weight = mirror[k] / (length * mirror[last])
        for i in range(len(mix)):
            mix[i] += weight * z[k, i]
    for k in range(last + 1):
        weight = mirror[k]
        for i in range(len(mix)):
            z[k, i] -= weight * mix[i]
        z[k, own] = 0.0
    _account(walk, rules, last, 1.0)
    walk.counts[RANK] = last


@kernel
def begin(walk: Walk, rules: Rules) -> None:
    """Set up the model with no terms."""
    edges, y = rules.edges, len(walk.columns) - 1
    for i in range(y + 1):
        walk.with_y[i] = _product(walk, y, i)
    for t in range(len(edges) - 1 if rules.adds else 0):
        for i in range(edges[t], edges[t + 1]):
            for j in range(edges[t], i + 1):
                walk.within[i, j - edges[t]] = _product(walk, i, j)
    for j in range(edges[0]):
        _take(walk, rules, j)


@kernel
def move(walk: Walk, rules: Rules, t: int) -> None:
    """Add or drop a term. A drop may bring back columns that were aliased."""
    walk.inside[t] = adding = not walk.inside[t]
    for j in range(rules.edges[t], rules.edges[t + 1]):
        if adding:
            _take(walk, rules, j)
        else:
            if walk.status[j] == USED:
                _release(walk, rules, j)
            walk.status[j] = UNUSED
    for j in range(0 if adding else len(walk.status)):
        if walk.status[j] == ALIASED:
            _take(walk, rules, j)


@kernel
def open_moves(rules: Rules, inside: np.ndarray) -> np.ndarray:
    """Which terms may move: in, once their margins are; out, unless they are kept or needed."""
    allowed = np.empty(len(inside), np.bool_)
    for t in range(len(inside)):
        allowed[t] = (rules.drops and not rules.keep[t]) if inside[t] else rules.adds
    for pair in range(len(rules.margins)):
        term, margin = rules.margins[pair, 0], rules.margins[pair, 1]
        if inside[term]:
            allowed[margin] = False
        elif not inside[margin]:
            allowed[term] = False
    return allowed


@kernel
def price(walk: Walk, rules: Rules, allowed: np.ndarray, df: np.ndarray, rss: np.ndarray) -> float:
    """Fill in each allowed move's change in rank and the RSS after it. Returns the present RSS."""
    z, edges, within, with_y, status = walk.factor, rules.edges, walk.within, walk.with_y, walk.status
    rank, p, widest = walk.counts[RANK], len(status), within.shape[1]
    watched, n_watched = np.empty(p, np.int64), 0  # the aliased columns, then the response
    for j in range(p):
        watched[n_watched] = j
        n_watched += status[j] == ALIASED or j == p - 1
    a, r = np.empty((widest + 1, widest + 1)), np.empty((max(widest, n_watched), max(widest, n_watched)))
    x, targets = np.empty((widest, rank)), np.empty((n_watched, rank))
    for i in range(n_watched):
        for k in range(rank):
            targets[i, k] = z[k, watched[i]]
    doubt, unit = with_y[-1] < _DOUBTFUL[1], 1 / walk.scales[-1] ** 2
    for t in range(len(allowed)):
        if not allowed[t]:
            continue
        first, width, change, gain = edges[t], edges[t + 1] - edges[t], 0, 0.0
        if not walk.inside[t]:
            for j in range(width):  # Cholesky of the term's residuals, with the response as the last row
                pivot = within[first + j, j] - dot(a, j, a, j, j)
                doubt |= _is_doubtful(pivot)
                shrink = 0.0 if pivot < LEAST_SHARE else 1 / np.sqrt(pivot)
                for i in range(j + 1, width + 1):
                    entry = within[first + i, j] if i < width else with_y[first + j]
                    a[i, j] = (entry - dot(a, i, a, j, j)) * shrink
                change += shrink > 0
                gain += a[width, j] ** 2
        else:
            # The drop frees the span of the term's columns of U. Other terms' aliased columns may refill it.
            used = 0
            for j in range(first, first + width):
                if status[j] == USED:
                    for k in range(rank):
                        x[used, k] = z[k, p + j]
                    used += 1
            if used == n_watched == 1:
                change, gain = -1, -(dot(x, used - 1, targets, used - 1, rank) ** 2) / square(x, used - 1)
            else:
                orthonormalize(x, 0, used, used, 0.0, r)
                freed = np.zeros((n_watched, used))
                for i in range(n_watched):
                    for j in range(0 if first <= watched[i] < first + width else used):
                        freed[i, j] = dot(targets, i, x, j, rank)
                change = orthonormalize(freed, 0, n_watched - 1, n_watched, LEAST_SHARE**0.5, r) - used
                gain = -square(freed, n_watched - 1)
        df[t], rss[t] = change, max(with_y[-1] - gain, 0.0) * unit
        doubt |= with_y[-1] - gain < _DOUBTFUL[1]
    walk.counts[DOUBT] |= doubt
    return max(with_y[-1], 0.0) * unit


@kernel
def score_moves(
    stick: Yardstick,
    allowed: np.ndarray,
    size: int,
    current: float,
    df: np.ndarray,
    rss: np.ndarray,
    scores: np.ndarray,
) -> tuple[float, float]:
    """Fill in the moves' scores. Returns the present score, and the difference that counts as a tie."""
    for t in range(len(allowed)):
        if allowed[t]:
            scores[t] = score(stick, rss[t], size + df[t])
    bar = score(stick, current, size)
    return bar, score(stick, current * (1 + TIE), size) - bar


@kernel
def best_move(
    rules: Rules,
    allowed: np.ndarray,
    inside: np.ndarray,
    size: int,
    df: np.ndarray,
    scores: np.ndarray,
    bar: float,
    tie: float,
) -> int:
    """The term to move, or -1 if none beats `bar`. The order of preference is that of R's `step`: the last
    term whose drop loses no rank; then staying, drops and adds, by score."""
    for t in range(len(allowed) - 1, -1, -1):
        if allowed[t] and inside[t] and df[t] == 0:
            return t
    best, forced = -1, rules.exhaust or size > rules.largest
    for dropping in (True, False):
        for t in range(len(allowed)):
            fits = dropping or (df[t] > 0 and size + df[t] <= rules.largest)
            if (
                allowed[t]
                and inside[t] == dropping
                and fits
                and (scores[t] < bar - tie or (forced and best < 0))
            ):
                best, bar = t, scores[t]
    return best


@kernel
def advance(
    walk: Walk, rules: Rules, stick: Yardstick, start: np.ndarray, careful: bool, log: np.ndarray, budget: int
) -> int:
    """Enter the `start` terms, clearing their marks, then take the best moves, for `budget` operations.

    Each step's term, new size and new RSS go to a row of `log`. A `careful` walk stops when it is in doubt.
    """
    n_terms, counts = len(start), walk.counts
    df, rss, scores = np.zeros(n_terms, np.int64), np.empty(n_terms), np.empty(n_terms)
    while budget > 0:
        t = 0
        while t < n_terms and not start[t]:
            t += 1
        if t < n_terms:
            start[t] = False
        else:
            allowed, size = open_moves(rules, walk.inside), counts[RANK] - rules.edges[0]
            current = price(walk, rules, allowed, df, rss)
            if careful and counts[DOUBT]:
                return IN_DOUBT
            bar, tie = score_moves(stick, allowed, size, current, df, rss, scores)
            for t in range(n_terms):
                scores[t] += -rules.tolls[t] if walk.inside[t] else rules.tolls[t]
            t = best_move(rules, allowed, walk.inside, size, df, scores, bar, tie)
            if t < 0 or counts[STEPS] == len(log):
                return FINISHED
            log[counts[STEPS], 0], log[counts[STEPS], 1], log[counts[STEPS], 2] = t, size + df[t], rss[t]
            counts[STEPS] += 1
            budget -= walk.within.size * walk.within.shape[1] // 8
        move(walk, rules, t)
        budget -= (counts[RANK] + 1) * walk.factor.shape[1] * (rules.edges[t + 1] - rules.edges[t] + 1)
    return PAUSED
