"""Whether a fit in plain floats can be trusted, and whether a precise one costs anything."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from olserve_core.design import Block, Design
from olserve_core.moments.cholesky import ALIAS_TOLERANCE
from olserve_core.moments.numbering import split_rows
from olserve_core.moments.products import Moments
from olserve_core.moments.root import Root
from olserve_core.moments.solution import Solution
from olserve_core.progress import Progress, silent

_SMALL_WORK = 2e7
"""Precise products that take about 10 ms."""


def is_small(design: Design) -> bool:
    return _precise_work(design) < _SMALL_WORK


def is_tiny(design: Design) -> bool:
    """Whether precise moments cost no more than finding out that plain ones will do."""
    return _precise_work(design) < _SMALL_WORK / 10


def is_accurate(solution: Solution, strict: bool = False) -> bool:
    """Whether the estimates have about 12 digits: 14 if `strict`, and 10 where more would be very slow."""
    if solution.moments.precise:
        return True
    most_inflation = 100 if strict else 1e4 if solution.rank <= 500 else 1e6
    least_rss = (1e-2 if strict else 1e-6) * solution.moments.norms[-1]
    return inflation_of(solution.moments, solution.root) < most_inflation and solution.rss > least_rss


def dependencies_hold(design: Design, solution: Solution, progress: Progress = silent) -> bool:
    """Confirm on the rows themselves the dependencies that plain moments can only suspect."""
    norms = solution.moments.norms[solution.aliased]
    if not norms.any():
        return True
    vectors = solution.dependencies.expanded[:, norms > 0]
    remainders = design.over_parts(partial(_remainders, vectors, solution.moments.shift), progress=progress)
    return bool(np.all(remainders <= ALIAS_TOLERANCE**2 * norms[norms > 0]))


def _remainders(vectors: np.ndarray, shift: np.ndarray, part: Design, progress: Progress) -> np.ndarray:
    def work(blocks: Iterator[Block]) -> np.ndarray:
        squares = (np.square(block.times(vectors)).sum(axis=0) for block in blocks)
        return sum(squares, np.zeros(vectors.shape[1]))

    return np.sum(part.map(work, shift, part.root_weights(), progress), axis=0)


def inflation_of(moments: Moments, root: Root) -> float:
    """How much solving magnifies the moments' rounding: about the condition number squared."""
    variances = np.einsum("ij,ij->i", root.matrix, root.matrix)
    return float((variances * split_rows(moments.norms, moments.wide)[1]).max())


def rounding_of(moments: Moments, root: Root) -> float:
    """A bound on the error of a hat value, and on the relative error of a sum of products of Q's rows."""
    return max(1e-11, 1e-14 * inflation_of(moments, root) ** (0.5 if moments.precise else 1))


def _precise_work(design: Design) -> float:
    n_dense, n_sparse = len(design.layout.dense), len(design.layout.sparse)
    by_row = n_dense**2 / 2 + 4 * n_sparse * (n_dense + n_sparse)
    return len(design) * by_row + design.layout.width**3 / 6
