"""Each row predicted by the fit of all the others, in closed form: its residual over 1 - its hat value."""

from collections.abc import Sequence

import numpy as np

from olserve_core.design import TermColumns
from olserve_core.estimators import Estimator
from olserve_core.kernels import kernel
from olserve_core.moments import Sample, Scope
from olserve_core.moments.coordinates import Coordinates
from olserve_core.procedures.refit import Predicted, Refit, fit_without, predict, reductions
from olserve_core.progress import Progress, portion, silent

_LEAST_SLACK = 1e-3
"""The closed form loses digits in a row whose hat value is nearer than this to 1, or whose error outweighs
all the others, and is so large that its prediction is under this share of it. Such a row is refitted."""


def leave_one_out(estimator: Estimator, scope: Scope, progress: Progress = silent) -> Predicted:
    """Hat values sum to the rank, so few rows can need a refit."""
    design = scope.design
    terms = design.layout.terms
    everything = Sample(scope)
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
        fit = fit_without(estimator, everything, terms, kept)
        part = design if len(rows) == len(design) else design.take(rows)
        hats = Coordinates(part, fit.moments, fit.root).leverages(
            part.root_weights(), portion(progress, 0, 0.5)
        )
        residuals = part.residuals(fit.coefficients, fit.moments.shift)
        doubtful = _close(rows, part.response(), residuals, hats, result.linear)
        for done, row in enumerate(doubtful[:, None]):
            progress(0.5 + 0.5 * done / len(doubtful))
            own = predict(Refit.of(estimator, Sample(scope, left_out=row), terms), row)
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
