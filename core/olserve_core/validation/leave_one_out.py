"""Each row predicted by the fit of all the others, in closed form: its residual over 1 - its hat value."""

from collections.abc import Sequence

import numpy as np

from olserve_core.design import TermColumns
from olserve_core.fitting import leverages, residuals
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
    alone = np.zeros((len(design), len(terms)), bool)
    for index, term in enumerate(terms):
        if (cells := scope.cells(term)) is not None:
            alone[:, index] = np.bincount(cells)[cells] == 1
    result.reduced[:] = alone.any(axis=1)

    def fill(kept: Sequence[TermColumns], rows: np.ndarray, progress: Progress) -> None:
        solution, part = Refit.of(everything, kept).solution, design.take(rows)
        hats = leverages(part, solution, portion(progress, 0, 0.5))
        slack = 1 - (hats if part.weights is None else hats * part.weights)
        misses = residuals(part, solution) / np.maximum(slack, _LEAST_SLACK)
        result.linear[rows] = linear = part.response() - misses
        sizes = np.abs(misses)
        swamped = (sizes**2 > np.square(sizes).sum() / 2) & (np.abs(linear) < _LEAST_SLACK * sizes)
        doubtful = rows[(slack < _LEAST_SLACK) | swamped]
        for done, row in enumerate(doubtful[:, None]):
            progress(0.5 + 0.5 * done / len(doubtful))
            own = predict(Refit.of(Sample(scope, left_out=row), kept), row)
            result.linear[row], result.arbitrary[row] = own.linear, own.arbitrary

    parts = [(list(terms), np.flatnonzero(~result.reduced)), *reductions(terms, alone)]
    for index, (kept, rows) in enumerate(parts):
        progress(index / len(parts))
        fill(kept, rows, portion(progress, index / len(parts), (index + 1) / len(parts)))
    return result
