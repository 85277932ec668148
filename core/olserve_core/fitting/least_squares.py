"""Choosing the precision that a design needs."""

from collections.abc import Iterator

import numpy as np

from olserve_core.design import Block, Design
from olserve_core.design.rows import spread_over
from olserve_core.fitting.cholesky import ALIAS_TOLERANCE, Solution, solve
from olserve_core.fitting.coordinates import Coordinates
from olserve_core.fitting.gram import Gram, cross_products
from olserve_core.progress import Progress, portion, silent

_SMALL_WORK = 2e7
"""Precise products that take about 10 ms."""
_EXACT_LEVERAGE_WORK = 5e8
_LEVERAGE_SAMPLE = 4096


def least_squares(design: Design, progress: Progress = silent, known: Gram | None = None) -> Solution:
    """Fit all the design's terms. Plain floats serve only a large design on which they prove accurate.

    A `known` Gram of the design saves the pass over the rows at its precision.
    """

    def attempt(precise: bool, start: float, middle: float, stop: float) -> Solution:
        gram = known
        if gram is None or gram.precise != precise:
            gram = cross_products(design, precise, progress=portion(progress, start, middle))
        return solve(gram, design.layout.columns_of(), portion(progress, middle, stop))

    if not is_small(design, _SMALL_WORK / 10):
        solution = attempt(False, 0, 0.3, 0.4)
        if is_accurate(solution, strict=is_small(design)) and dependencies_hold(design, solution):
            return solution
    return attempt(True, 0.4, 0.8, 1)


def is_small(design: Design, most: float | None = None) -> bool:
    """Whether a precise Gram costs too little to think about."""
    q, s = len(design.layout.dense), len(design.layout.sparse)
    return len(design) * (q * q / 2 + 4 * s * (q + s)) + design.layout.width**3 / 6 < (most or _SMALL_WORK)


def is_accurate(solution: Solution, strict: bool = False) -> bool:
    """Whether the estimates have about 12 digits: 14 if `strict`, and 10 where more would be very slow."""
    if solution.gram.precise:
        return True
    limit, least_rss = (100, 1e-2) if strict else (1e4 if solution.rank <= 500 else 1e6, 1e-6)
    return solution.inflation < limit and solution.rss > least_rss * solution.gram.norms[-1]


def leverages(design: Design, solution: Solution, progress: Progress = silent) -> np.ndarray:
    """x'(X'WX)⁻¹x for each row. Times the row's weight, that is its hat value."""
    return Coordinates(design, solution).leverages(progress=progress)


def residuals(design: Design, solution: Solution) -> np.ndarray:
    """y - ŷ on the model's scale, without weights."""
    return design.times(solution.residual_vector, solution.gram.shift)[:, 0]


def leverage_limit(design: Design, solution: Solution) -> float:
    """The largest leverage in training. Where that would rival the fit's cost, twice a sample's largest."""
    layout = design.layout
    work = len(design) * solution.rank * (len(layout.dense) + 8 * len(layout.sparse))
    if work < _EXACT_LEVERAGE_WORK or len(design) <= _LEVERAGE_SAMPLE:
        return float(leverages(design, solution).max()) * (1 + 1e-6)
    return 2 * float(
        leverages(design.take(spread_over(np.arange(len(design)), _LEVERAGE_SAMPLE)), solution).max()
    )


def dependencies_hold(design: Design, solution: Solution) -> bool:
    """Confirm on the rows themselves the dependencies that a plain Gram can only suspect."""
    norms = solution.gram.norms[solution.aliased]
    if not norms.any():
        return True
    vectors = solution.null_vectors[:, norms > 0]

    def work(blocks: Iterator[Block]) -> np.ndarray:
        return sum(
            (np.square(block.times(vectors)).sum(axis=0) for block in blocks), np.zeros(vectors.shape[1])
        )

    scale = design.root_weights()
    remainders = sum(design.map(work, solution.gram.shift, scale))
    return bool(np.all(remainders <= ALIAS_TOLERANCE**2 * norms[norms > 0]))
