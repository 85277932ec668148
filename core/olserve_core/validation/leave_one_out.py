"""Each row predicted by the fit of all the others, in closed form: its residual over 1 - its hat value."""

from collections.abc import Sequence

import numpy as np

from olserve_core.design import TermColumns
from olserve_core.fitting import residuals
from olserve_core.fitting.coordinates import Coordinates
from olserve_core.kernels import kernel
from olserve_core.progress import Progress, portion, silent
from olserve_core.validation.refit import Predicted, Refit, predict, reductions
from olserve_core.validation.samples import Sample, Scope

_LEAST_SLACK = 1e-3
"""The closed form loses digits in a row whose hat value is nearer than this to 1, or whose error outweighs
all the others, and is so large that its prediction is under this share of it. Such a row is refitted."""


def leave_one_out(scope: Scope, progress: Progress = silent) -> Predicted:
    """Hat values sum to the rank, so few rows can need a refit."""
    design, terms, everything = scope.design, scope.design.layout.terms, Sample(scope)
    result = Predicted(np.empty(len(design)), *np.zeros((2, len(design)), bool))
    alone = {
        term.label: (np.bincount(cells) == 1)[cells]
        for term in terms
        if (cells := scope.cells(term)) is not None
    }
    reduced = list(reductions(terms, alone))
    for _, rows in reduced:
        result.reduced[rows] = True

    def fill(kept: Sequence[TermColumns], rows: np.ndarray, progress: Progress) -> None:
        solution = Refit.of(everything, kept).solution
        part = design if len(rows) == len(design) else design.take(rows)
        hats = Coordinates(part, solution).leverages(part.root_weights(), portion(progress, 0, 0.5))
        doubtful = _close(rows, part.response(), residuals(part, solution), hats, result.linear)
        for done, row in enumerate(doubtful[:, None]):
            progress(0.5 + 0.5 * done / len(doubtful))
            own = predict(Refit.of(Sample(scope, left_out=row), kept), row)
            result.linear[row], result.arbitrary[row] = own.linear, own.arbitrary

    parts = [(list(terms), np.flatnonzero(~result.reduced)), *reduced]
    for index, (kept, rows) in enumerate(parts):
        progress(index / len(parts))
        fill(kept, rows, portion(progress, index / len(parts), (index + 1) / len(parts)))
    return result


@kernel()
def _close(
    rows: np.ndarray, response: np.ndarray, residual: np.ndarray, hats: np.ndarray, linear: np.ndarray
) -> np.ndarray:
    """Fill in `linear` at the rows by the closed form, and return those in which it loses digits."""
    total = 0.0
    for r, row in enumerate(rows):
        miss = residual[r] / max(1 - hats[r], _LEAST_SLACK)
        linear[row], total = response[r] - miss, total + miss * miss
    doubtful = np.empty(len(rows), np.bool_)
    for r, row in enumerate(rows):
        size = abs(response[r] - linear[row])
        swamped = size * size > total / 2 and abs(linear[row]) < _LEAST_SLACK * size
        doubtful[r] = 1 - hats[r] < _LEAST_SLACK or swamped
    return rows[doubtful]
