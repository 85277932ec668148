"""The criterion `boot`: a model's mean squared error on its own rows, corrected for optimism."""

from collections.abc import Sequence

import numpy as np

from olserve_core.design import Design
from olserve_core.moments import Moments, cross_products, solve
from olserve_core.moments.precision import is_accurate
from olserve_core.progress import Progress
from olserve_core.selection.kernels import kernel
from olserve_core.selection.subspace import Space, Terms, column_vectors, orthonormalize, square, unit_scales
from olserve_core.strategy import BOOT_RESAMPLES


def bootstrap_errors(
    design: Design,
    counts: np.ndarray | None,
    groups: np.ndarray | None,
    seed: int,
    space: Space,
    base: Terms,
    models: Sequence[Terms],
    progress: Progress,
) -> np.ndarray:
    """All models meet the same resamples, which draw whole `groups`, or else rows with their `counts`."""
    layout = design.layout
    columns = np.union1d(space.full.kept, space.full.aliased)
    used = np.zeros((len(models), layout.width), bool)
    used[:, -1] = True
    for index, model in enumerate(models):
        used[index, layout.columns_of([layout.terms[term] for term in model])] = True
    plain = solve(cross_products(design, False, counts), columns)
    whole = plain if is_accurate(plain) and plain.rank == space.full.rank else space.full
    scales = unit_scales(whole.moments)[:, None]
    vectors = column_vectors(whole) * scales

    def errors(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        """Of each model's fit to some moments: on their rows, and on all the rows."""
        training = column_vectors(solve(moments.dense(), columns)) * scales
        on_own, on_all = _sums_of_squares(training, vectors, used, space.tolerance)
        return on_own / moments.n, on_all / whole.moments.n

    if groups is None:
        groups = np.arange(len(design))
    n_groups = int(groups.max()) + 1
    random = np.random.default_rng(seed)
    total, _ = errors(whole.moments)
    for done in range(BOOT_RESAMPLES):
        progress(done / BOOT_RESAMPLES)
        drawn = np.bincount(random.integers(n_groups, size=n_groups), minlength=n_groups)[groups]
        resample = cross_products(design, whole.moments.precise, drawn if counts is None else drawn * counts)
        on_own, on_all = errors(resample)
        total += (on_all - on_own) / BOOT_RESAMPLES
    return total / scales[-1] ** 2


@kernel
def _sums_of_squares(
    train: np.ndarray, test: np.ndarray, used: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the last of each model's `used` vectors on the rest in `train`: the RSS there, and in `test`.

    x holds the model's vectors, r their triangular factor, and b the coefficients, with -1 for the response.
    """
    on_train = np.zeros(len(used))
    on_test = np.zeros(len(used))
    columns = np.empty(len(train), np.int64)
    x = np.empty(train.shape)
    r = np.empty((len(train), len(train)))
    b = np.empty(len(train))
    for model in range(len(used)):
        last = -1
        for j in range(len(train)):
            if used[model, j]:
                last += 1
                columns[last] = j
                for k in range(train.shape[1]):
                    x[last, k] = train[j, k]
        orthonormalize(x, 0, last, last + 1, tolerance, r)
        on_train[model] = square(x, last)
        b[last] = -1.0
        for i in range(last - 1, -1, -1):
            b[i] = 0.0
            if r[i, i] > 0:
                for j in range(i + 1, last + 1):
                    b[i] -= r[i, j] * b[j] / r[i, i]
        for k in range(test.shape[1]):
            residual = 0.0
            for i in range(last + 1):
                residual += b[i] * test[columns[i], k]
            on_test[model] += residual**2
    return on_train, on_test
