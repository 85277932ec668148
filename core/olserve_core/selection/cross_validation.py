"""The criterion `cv`: the mean squared error of predicting each row, or group, from the others.

Nothing is refitted. With Q an orthonormal basis of a model's weighted columns and e its weighted residuals,
the rows g have the held-out residuals (I - Q_g Q_g')^-1 e_g. For one row, that is e / (1 - leverage).
Where the matrix is singular, the other rows cannot predict these, and the model's error is infinite.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from olserve_core.design import Block, Design
from olserve_core.progress import Progress, portion
from olserve_core.selection.subspace import Space, Terms

_BATCH_COLUMNS = 256
_BATCH_ROWS = 1 << 14
_SINGULAR = 1e-9
"""1 - leverage, or a pivot of I - Q_g Q_g', under this is zero."""


class _Change(NamedTuple):
    """How a model differs from the base, in the space's coordinates."""

    vectors: np.ndarray  # its residual, then the directions that it adds or removes
    sign: int  # 1 if it adds them, and -1 if it removes them


def leave_row_out(
    design: Design,
    counts: np.ndarray | None,
    space: Space,
    base: Terms,
    models: Sequence[Terms],
    progress: Progress,
) -> np.ndarray:
    """PRESS / n. Models share a pass over the rows, and the base's part of the leverage."""
    constant, to_space = _coordinate_maps(space)
    shared = np.hstack([constant, to_space @ space.regress(base).basis.T])
    scale = design.root_weights(counts)
    sums: list[float] = []
    batch: list[_Change] = []
    for done, model in enumerate(models, 1):
        progress(len(sums) / len(models))
        batch.append(_change(space, base, model))
        if sum(len(change.vectors) for change in batch) < _BATCH_COLUMNS and done < len(models):
            continue
        matrix = np.hstack([shared, to_space @ np.vstack([change.vectors for change in batch]).T])
        share = portion(progress, len(sums) / len(models), done / len(models))
        by_span = design.map(partial(_press, matrix, batch), space.full.moments.shift, scale, share)
        sums += np.sum(by_span, axis=0).tolist()
        batch = []
    return np.array(sums) * space.unit / space.full.moments.n


def leave_group_out(
    design: Design,
    counts: np.ndarray | None,
    groups: np.ndarray,
    space: Space,
    base: Terms,
    models: Sequence[Terms],
    progress: Progress,
) -> np.ndarray:
    """The same, where `groups` numbers the rows that are left out together."""
    constant, to_space = _coordinate_maps(space)
    scale = design.root_weights(counts)
    batches = [(positions, design.take(positions.ravel())) for positions in _groups_by_size(groups)]
    sums = np.zeros(len(models))
    for index, model in enumerate(models):
        fit = space.regress(model)
        matrix = np.hstack([constant, to_space @ np.vstack([fit.basis, fit.residual]).T])
        for positions, part in batches:
            progress(index / len(models))
            rows = part.times(matrix, space.full.moments.shift).reshape(*positions.shape, -1)
            if scale is not None:
                rows *= scale[positions, None]
            sums[index] += _held_out_squares(rows[..., :-1], rows[..., -1:])
            if np.isinf(sums[index]):
                break
    return sums * space.unit / space.full.moments.n


def _coordinate_maps(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """What turns a shifted row of [1, X, y] into its coordinate along the intercept, and those in the space.

    The last is its residual in the whole scope's fit, over the root of that RSS.
    """
    full = space.full
    both = np.hstack([full.inverse, full.residual_vector / (np.sqrt(full.rss) or 1)])
    n_constant = both.shape[1] - space.vectors.shape[1]
    return both[:, :n_constant], both[:, n_constant:]


def _change(space: Space, base: Terms, model: Terms) -> _Change:
    smaller, larger = sorted([list(base), list(model)], key=len)
    fit = space.regress(smaller + sorted({*larger}.difference(smaller)))
    directions = fit.basis[np.diff(space.edges)[smaller].sum() :]
    if len(model) >= len(base):
        return _Change(np.vstack([fit.residual, directions]), 1)
    residual = fit.residual + directions @ space.vectors[-1] @ directions
    return _Change(np.vstack([residual, directions]), -1)


def _press(matrix: np.ndarray, batch: list[_Change], blocks: Iterator[Block]) -> np.ndarray:
    """Each model's sum over some blocks. `matrix` gives the base's directions, then each model's vectors."""
    edges = np.cumsum([0, *(len(change.vectors) for change in batch)])
    firsts = edges[:-1]
    n_shared = matrix.shape[1] - edges[-1]
    signs = np.array([change.sign for change in batch])
    total = np.zeros(len(batch))
    for block in blocks:
        squares = block.times(matrix) ** 2
        own = squares[:, n_shared:]
        squared_residuals = own[:, firsts]
        own[:, firsts] = 0
        base_leverage = squares[:, :n_shared].sum(axis=1, keepdims=True)
        remainder = 1 - (base_leverage + signs * np.add.reduceat(own, firsts, axis=1))
        with np.errstate(all="ignore"):
            total += np.where(remainder > _SINGULAR, squared_residuals / remainder**2, np.inf).sum(axis=0)
    return total


def _groups_by_size(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Batches of equal-sized groups, each as a (groups, rows) array of positions."""
    sizes = np.bincount(groups)[groups]
    order = np.lexsort((groups, sizes))
    for positions in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        table = positions.reshape(-1, sizes[positions[0]])
        step = max(_BATCH_ROWS // table.shape[1], 1)
        yield from np.split(table, range(step, len(table), step))


def _held_out_squares(q: np.ndarray, e: np.ndarray) -> float:
    """The sum for stacks of Q_g and e_g. A group with more rows than Q has columns solves the smaller system
    in e + Q (I - Q'Q)^-1 Q'e, which is the same vector."""
    is_tall = q.shape[1] > q.shape[2]
    products = q.mT @ q if is_tall else q @ q.mT
    system = np.eye(products.shape[1]) - products
    try:
        pivots = np.linalg.cholesky(system).diagonal(axis1=1, axis2=2) ** 2
    except np.linalg.LinAlgError:
        return np.inf
    if (pivots < _SINGULAR).any():
        return np.inf
    held_out = e + q @ np.linalg.solve(system, q.mT @ e) if is_tall else np.linalg.solve(system, e)
    return float(np.square(held_out).sum())
