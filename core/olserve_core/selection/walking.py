"""A Cholesky factor of a path's current model, which takes columns in and out.

Columns have unit length. For the `rank` columns S in use, with A the cross-products, the factor z has the
rows [W U]: U'U is the inverse of A_SS, and W = U A holds every column's coordinates in the model's span.
Adding a column appends a row. Dropping one reflects its direction into the last row, and removes that.
Neither touches the p x p matrix, so a step costs rank x p, however many candidates there are.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.kernels import inlined, kernel, routine
from olserve_core.selection.moves import Current, Moves, Rules, advance, score_moves
from olserve_core.selection.subspace import dot, orthonormalize, square

LEAST_SHARE = 1e-10
"""The least share of a column's sum of squares that plain cross-products can be trusted to resolve."""
_ROUNDING_SHARE = 5e-15
"""A share under this is the rounding of an exact dependency."""
_SAFE_SHARE = 1e-8
"""A share over this is known to eight digits."""

UNUSED, USED, ALIASED = 0, 1, 2


class Walk(NamedTuple):
    """The state of a path over p columns, of which the last is the response."""

    moments: np.ndarray  # the cross-products of the whole layout
    columns: np.ndarray  # (p,) each column's place in `moments`
    scales: np.ndarray  # (p,) what brings it to unit length
    factor: np.ndarray  # (most rows, 2p) [W U], or W alone if no term can be dropped
    within: np.ndarray  # (p, widest term) residual cross-products with the columns of its own term
    with_y: np.ndarray  # (p,) residual cross-products with the response
    status: np.ndarray  # (p,) UNUSED, USED or ALIASED
    rank: np.ndarray  # (1,) the rows of `factor` in use
    in_doubt: np.ndarray  # (1,) whether rounding may have decided a rank or an RSS


@kernel
def begin(walk: Walk, rules: Rules) -> None:
    """Set up the model with no terms."""
    edges = rules.edges
    response = len(walk.columns) - 1
    for i in range(response + 1):
        walk.with_y[i] = _product(walk, response, i)
    if rules.adds:
        for term in range(len(edges) - 1):
            for i in range(edges[term], edges[term + 1]):
                for j in range(edges[term], i + 1):
                    walk.within[i, j - edges[term]] = _product(walk, i, j)
    for j in range(edges[0]):
        _add_column(walk, rules, j)


@kernel
def move_terms(walk: Walk, rules: Rules, terms: np.ndarray) -> None:
    for term in terms:
        _move(walk, rules, term)


@kernel
def advance_walk(
    walk: Walk, rules: Rules, inside: np.ndarray, moves: Moves, n_steps: int
) -> tuple[Current, int]:
    """The stepwise loop, compiled."""
    return advance(walk, _evaluate, _move, rules, inside, moves, n_steps)


@kernel
def price(walk: Walk, rules: Rules, moves: Moves) -> float:
    """Fill in each allowed move's change in rank and the RSS after it. Returns the present RSS."""
    edges = rules.edges
    rank = walk.rank[0]
    widest = walk.within.shape[1]
    watched, coordinates = _aliased_and_response(walk)
    triangle = np.empty((widest + len(watched), widest + len(watched)))
    directions = np.empty((widest, rank))
    rss = walk.with_y[-1]
    unit = 1 / walk.scales[-1] ** 2
    in_doubt = rss < _SAFE_SHARE
    for term in range(len(moves.allowed)):
        if not moves.allowed[term]:
            continue
        first, stop = edges[term], edges[term + 1]
        if _is_outside(walk, first, stop):
            df, change, is_doubtful = _price_add(walk.within, walk.with_y, first, stop, triangle)
            in_doubt |= is_doubtful
        else:
            n_used = _directions_of(walk, first, stop, directions)
            if n_used == 1 and len(watched) == 1:
                df = -1
                change = dot(directions, 0, coordinates, 0, rank) ** 2 / square(directions, 0)
            else:
                is_other = (watched < first) | (watched >= stop)
                df, change = _price_drop(directions[:n_used], coordinates, is_other, triangle)
        moves.df[term] = df
        moves.rss[term] = max(rss + change, 0.0) * unit
        in_doubt |= rss + change < _SAFE_SHARE
    walk.in_doubt[0] |= in_doubt
    return max(rss, 0.0) * unit


@routine
def _evaluate(walk: Walk, rules: Rules, inside: np.ndarray, moves: Moves) -> Current:
    rss = price(walk, rules, moves)
    size = walk.rank[0] - rules.edges[0]
    return score_moves(rules.scoring, moves, size, rss, rules.stops_in_doubt and walk.in_doubt[0])


@routine
def _move(walk: Walk, rules: Rules, term: int) -> None:
    """Add or drop a term. A drop may bring back columns that were aliased."""
    first, stop = rules.edges[term], rules.edges[term + 1]
    if _is_outside(walk, first, stop):
        for j in range(first, stop):
            _add_column(walk, rules, j)
        return
    for j in range(first, stop):
        if walk.status[j] == USED:
            _drop_column(walk, rules, j)
        walk.status[j] = UNUSED
    for j in range(len(walk.status)):
        if walk.status[j] == ALIASED:
            _add_column(walk, rules, j)


@routine
def _aliased_and_response(walk: Walk) -> tuple[np.ndarray, np.ndarray]:
    """Those columns, and a row of coordinates in the model's span for each."""
    p = len(walk.status)
    columns = np.empty(p, np.int64)
    count = 0
    for j in range(p):
        if walk.status[j] == ALIASED or j == p - 1:
            columns[count] = j
            count += 1
    coordinates = np.empty((count, walk.rank[0]))
    for i in range(count):
        for k in range(walk.rank[0]):
            coordinates[i, k] = walk.factor[k, columns[i]]
    return columns[:count], coordinates


@inlined
def _price_add(
    within: np.ndarray, with_y: np.ndarray, first: int, stop: int, lower: np.ndarray
) -> tuple[int, float, bool]:
    """The changes in rank and RSS, and any doubt, from the Cholesky factor of the term's residuals.

    `lower` receives that factor, with the response as its last row.
    """
    width = stop - first
    df = 0
    change = 0.0
    in_doubt = False
    for j in range(width):
        pivot = within[first + j, j] - dot(lower, j, lower, j, j)
        in_doubt |= _ROUNDING_SHARE < pivot < _SAFE_SHARE
        shrink = 0.0 if pivot < LEAST_SHARE else 1 / np.sqrt(pivot)
        for i in range(j + 1, width + 1):
            entry = within[first + i, j] if i < width else with_y[first + j]
            lower[i, j] = (entry - dot(lower, i, lower, j, j)) * shrink
        df += shrink > 0
        change -= lower[width, j] ** 2
    return df, change, in_doubt


@inlined
def _directions_of(walk: Walk, first: int, stop: int, directions: np.ndarray) -> int:
    """Copy a term's columns of U, which span what its drop takes out of the model. Returns their number."""
    count = 0
    for j in range(first, stop):
        if walk.status[j] == USED:
            for k in range(walk.rank[0]):
                directions[count, k] = walk.factor[k, len(walk.status) + j]
            count += 1
    return count


@routine
def _price_drop(
    directions: np.ndarray, coordinates: np.ndarray, is_other: np.ndarray, triangle: np.ndarray
) -> tuple[int, float]:
    """The changes in rank and RSS when `directions` leave, and other terms' aliased columns refill some."""
    n_used, rank = directions.shape
    response = len(coordinates) - 1
    orthonormalize(directions, 0, n_used, n_used, 0.0, triangle)
    freed = np.zeros((len(coordinates), n_used))
    for i in range(len(coordinates)):
        if is_other[i]:
            for j in range(n_used):
                freed[i, j] = dot(coordinates, i, directions, j, rank)
    refilled = orthonormalize(freed, 0, response, response + 1, LEAST_SHARE**0.5, triangle)
    return refilled - n_used, square(freed, response)


@routine
def _add_column(walk: Walk, rules: Rules, j: int) -> None:
    z = walk.factor
    rank = walk.rank[0]
    p = len(walk.columns)
    pivot = _product(walk, j, j)
    for k in range(rank):
        pivot -= z[k, j] * z[k, j]
    walk.in_doubt[0] |= _ROUNDING_SHARE < pivot < _SAFE_SHARE
    if pivot < LEAST_SHARE or rank == len(z):
        walk.status[j] = ALIASED
        return
    for i in range(z.shape[1]):
        z[rank, i] = i == p + j
    for i in range(p):
        z[rank, i] = _product(walk, j, i)
    for k in range(rank):
        weight = z[k, j]
        for i in range(z.shape[1]):
            z[rank, i] -= weight * z[k, i]
    shrink = 1 / np.sqrt(pivot)
    for i in range(z.shape[1]):
        z[rank, i] *= shrink
    _update_residuals(walk, rules, rank, -1.0)
    walk.status[j] = USED
    walk.rank[0] += 1


@routine
def _drop_column(walk: Walk, rules: Rules, j: int) -> None:
    """A Householder reflection turns column j of U into the last row alone."""
    z = walk.factor
    last = walk.rank[0] - 1
    own = len(walk.columns) + j
    reflector = np.empty(last + 1)
    length = 0.0
    for k in range(last + 1):
        reflector[k] = z[k, own]
        length += z[k, own] * z[k, own]
    length = np.copysign(np.sqrt(length), reflector[last])
    reflector[last] += length
    projection = np.zeros(z.shape[1])
    for k in range(last + 1):
        weight = reflector[k] / (length * reflector[last])
        for i in range(len(projection)):
            projection[i] += weight * z[k, i]
    for k in range(last + 1):
        weight = reflector[k]
        for i in range(len(projection)):
            z[k, i] -= weight * projection[i]
        z[k, own] = 0.0
    _update_residuals(walk, rules, last, 1.0)
    walk.rank[0] = last


@inlined
def _update_residuals(walk: Walk, rules: Rules, row: int, sign: float) -> None:
    """Update the residual cross-products for a row that enters (-1) or leaves (+1) the factor."""
    z = walk.factor
    edges = rules.edges
    weight = sign * z[row, len(walk.with_y) - 1]
    for i in range(len(walk.with_y)):
        walk.with_y[i] += weight * z[row, i]
    for term in range(len(edges) - 1 if rules.adds else 0):
        first = np.uint64(edges[term])  # unsigned, so no wraparound check stops vectorising
        for i in range(edges[term], edges[term + 1]):
            weight = sign * z[row, i]
            for k in range(i + 1 - edges[term]):
                walk.within[i, k] += weight * z[row, first + np.uint64(k)]


@inlined
def _is_outside(walk: Walk, first: int, stop: int) -> bool:
    return first == stop or walk.status[first] == UNUSED


@inlined
def _product(walk: Walk, i: int, j: int) -> float:
    return walk.moments[walk.columns[i], walk.columns[j]] * walk.scales[i] * walk.scales[j]
