"""The criterion `boot`: a model's mean squared error on its own rows, corrected for optimism."""

from collections.abc import Sequence

import numpy as np

from olserve_core.design import Design
from olserve_core.fitting import Gram, cross_products, is_accurate, solve
from olserve_core.progress import Progress
from olserve_core.selection.kernels import kernel
from olserve_core.selection.subspace import (
    ALIASED,
    Space,
    column_vectors,
    orthonormalize,
    unit_scales,
)

RESAMPLES = 200


def bootstrap_errors(
    design: Design,
    counts: np.ndarray | None,
    seed: int,
    space: Space,
    base: Sequence[int],
    models: Sequence[Sequence[int]],
    progress: Progress,
) -> np.ndarray:
    """All models meet the same resamples. A row that is taken `counts` times is drawn with its copies."""
    layout, columns = design.layout, np.union1d(space.full.kept, space.full.aliased)
    used = np.zeros((len(models), layout.width), bool)
    for own, model in zip(used, models):
        own[layout.columns_of([layout.terms[t] for t in model])] = own[-1] = True
    plain = solve(cross_products(design, False, counts), columns)
    whole = plain if is_accurate(plain) and plain.rank == space.full.rank else space.full
    scales = unit_scales(whole.gram)[:, None]
    vectors = column_vectors(whole) * scales

    def errors(gram: Gram) -> np.ndarray:
        """Of each model's fit to a Gram: on that Gram's rows, and on all the rows."""
        return _sums_of_squares(column_vectors(solve(gram, columns)) * scales, vectors, used) / [
            gram.n,
            whole.gram.n,
        ]

    total, random = errors(whole.gram)[:, 0], np.random.default_rng(seed)
    for done in range(RESAMPLES):
        progress(done / RESAMPLES)
        drawn = np.bincount(random.integers(len(design), size=len(design)), minlength=len(design))
        own, others = errors(
            cross_products(design, whole.gram.precise, drawn if counts is None else drawn * counts)
        ).T
        total += (others - own) / RESAMPLES
    return total / scales[-1] ** 2


@kernel
def _sums_of_squares(train: np.ndarray, test: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Fit the last of each model's `used` vectors on the rest in `train`: the RSS there, and in `test`."""
    result, columns = np.zeros((len(used), 2)), np.empty(len(train), np.int64)
    x, r, b = np.empty(train.shape), np.empty((len(train), len(train))), np.empty(len(train))
    for model in range(len(used)):
        last = -1
        for j in range(len(train)):
            if used[model, j]:
                last += 1
                columns[last] = j
                for k in range(train.shape[1]):
                    x[last, k] = train[j, k]
        orthonormalize(x, 0, last, last + 1, ALIASED, r)
        b[last] = -1.0
        for i in range(last - 1, -1, -1):
            b[i] = 0.0
            for j in range(i + 1, last + 1 if r[i, i] > 0 else 0):
                b[i] -= r[i, j] * b[j] / r[i, i]
        for k in range(train.shape[1]):
            result[model, 0] += x[last, k] ** 2
        for k in range(test.shape[1]):
            residual = 0.0
            for i in range(last + 1):
                residual += b[i] * test[columns[i], k]
            result[model, 1] += residual**2
    return result
