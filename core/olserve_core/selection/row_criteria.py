"""Criteria that need the rows, and not only their cross-products."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from olserve_core.design import Block, Design
from olserve_core.fitting import Gram
from olserve_core.progress import Progress, portion
from olserve_core.selection.bootstrap import bootstrap_errors
from olserve_core.selection.search import Criterion
from olserve_core.selection.subspace import Space

Terms = Sequence[int]

Judge = Callable[[Space, Terms, Sequence[Terms], Progress], np.ndarray]
"""Takes a space, a base model and models, and gives each model's error: infinite where it has none.

Each model contains the base or lies within it, which a judge may use to share work.
"""

RowSums = Callable[[np.ndarray, Callable[[np.ndarray], np.ndarray], Progress], np.ndarray]
"""Takes a matrix and a function, and sums the function over blocks of √weight * [1, X, y] @ matrix.

The columns are shifted as in the Gram.
"""

_BATCH_COLUMNS = 256
_FULL_LEVERAGE = 1 - 1e-9


def judge_for(
    criterion: Criterion, design: Design, gram: Gram, seed: int, counts: np.ndarray | None = None
) -> Judge | None:
    """The judge of a criterion that needs rows. `gram` is the design's, with rows taken `counts` times."""
    if criterion == "cv":
        return leave_one_out(row_sums(design, gram.shift, counts))
    if criterion == "boot":
        return partial(bootstrap_errors, design, counts, seed)
    return None


def row_sums(design: Design, shift: np.ndarray, counts: np.ndarray | None = None) -> RowSums:
    """A design's rows, each taken `counts` times. Copies act as one row, and are left out together."""
    scale = design.root_weights(counts)

    def total(
        matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray], progress: Progress
    ) -> np.ndarray:
        def work(blocks: Iterator[Block]) -> np.ndarray:
            return np.sum([function(block.times(matrix)) for block in blocks], axis=0)

        return np.sum(design.map(work, shift, scale, progress), axis=0)

    return total


def leave_one_out(rows: RowSums) -> Judge:
    """PRESS / n. A model in which a row has leverage 1 cannot predict that row, and has no error."""

    def judge(space: Space, base: Terms, models: Sequence[Terms], progress: Progress) -> np.ndarray:
        full = space.full
        # A row's coordinates in the space; the last is its residual in the full model, over that RSS's root.
        coordinates = np.hstack([full.inverse, full.residual_vector / (np.sqrt(full.rss) or 1)])
        constant, coordinates = np.hsplit(coordinates, [full.rank + 1 - space.vectors.shape[1]])
        start = space.regress(base)
        shared = np.hstack([constant, coordinates @ start.basis.T])
        errors: list[float] = []
        batch, signs = [], []
        for done, model in enumerate(models):
            progress(len(errors) / len(models))
            smaller, larger = sorted([list(base), list(model)], key=len)
            fit = space.regress(smaller + sorted({*larger}.difference(smaller)))
            change = fit.basis[np.diff(space.edges)[smaller].sum() :]
            adding = len(model) >= len(base)
            residual = fit.residual if adding else fit.residual + change @ space.vectors[-1] @ change
            batch.append(np.vstack([residual, change]))
            signs.append(1 if adding else -1)
            if sum(map(len, batch)) >= _BATCH_COLUMNS or done + 1 == len(models):
                share = portion(progress, len(errors) / len(models), (done + 1) / len(models))
                errors += _press(rows, shared, coordinates, batch, np.array(signs), share).tolist()
                batch, signs = [], []
        return np.array(errors) * space.unit / full.gram.n

    return judge


def _press(
    rows: RowSums,
    shared: np.ndarray,
    coordinates: np.ndarray,
    batch: list[np.ndarray],
    signs: np.ndarray,
    progress: Progress,
) -> np.ndarray:
    """Each of `batch` is a model's residual over the directions that it adds to `shared` or removes."""
    n_shared, firsts = shared.shape[1], np.cumsum([0, *map(len, batch[:-1])])

    def block_press(block: np.ndarray) -> np.ndarray:
        squares = np.square(block, out=block)
        own = squares[:, n_shared:]
        residuals = own[:, firsts]
        own[:, firsts] = 0
        leverage = squares[:, :n_shared].sum(axis=1, keepdims=True) + signs * np.add.reduceat(
            own, firsts, axis=1
        )
        with np.errstate(all="ignore"):
            return np.where(leverage < _FULL_LEVERAGE, residuals / (1 - leverage) ** 2, np.inf).sum(axis=0)

    return rows(np.hstack([shared, coordinates @ np.vstack(batch).T]), block_press, progress)
