"""An evaluation on a partitioned table: counts and means from every row, and the rest from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from olserve_core.design.scan import Spread
from olserve_core.evaluation.evaluating import Evaluation, evaluate, options_for, price_rows
from olserve_core.metrics import BIAS, MAE, MAPE, MSE, Metrics, defined, score
from olserve_core.model.document import dump_model
from olserve_core.partitions import PartitionedTable
from olserve_core.partitions.gathering import sample_notices
from olserve_core.partitions.learning import Learner, Where
from olserve_core.partitions.sampling import sample_where
from olserve_core.prediction.model import Model, load_model
from olserve_core.prediction.results import Interval, Options, Unknown
from olserve_core.progress import Progress, portion, silent
from olserve_core.table import Table

_MEANS = [MSE, MAE, BIAS, MAPE]
_SAMPLED = (
    "The counts, coverage, mse, rmse, mae, mape, bias and r_squared are of every row. The other metrics, the "
    "segments, the drift and the other warnings come"
)
_load_model = lru_cache(2)(load_model)


@dataclass(frozen=True)
class _Totals:
    """`sums` are of what the `_MEANS` average, and `responses` describes the rows that were scored."""

    counts: np.ndarray
    """The rows dropped, failed, reduced, covered, and scored with a response that is not zero."""
    sums: np.ndarray
    responses: Spread

    def __add__(self, other: _Totals) -> _Totals:
        return _Totals(
            self.counts + other.counts, self.sums + other.sums, self.responses.merged(other.responses)
        )


def evaluate_partitions(
    model: Model,
    table: PartitionedTable,
    *,
    where: str | None = None,
    by: Sequence[str] = (),
    interval: Interval | None = None,
    level: float = 0.95,
    unknown: Unknown | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """As `evaluate`."""
    response = model.layout.formula.response.columns
    table.require(*response, *by)
    known = (*model.blueprint.learned.inputs, *model.predictor.fields)
    names = [name for name in known if name in table]
    sample, n_rows = sample_where(table, where, 0, portion(progress, 0, 0.3), (*names, *by))
    options = options_for(model, interval, level, unknown)
    found = evaluate(
        model,
        sample,
        where=where,
        by=by,
        interval=interval,
        level=level,
        unknown=unknown,
        progress=portion(progress, 0.3, 0.4),
    )
    if sample.n_rows == n_rows:
        return found
    pick = Where() if where is None else Learner(table, Where()).narrow(where)
    work = partial(_totals, dump_model(model), options, pick)
    totals = table.total(work, (*names, *pick.columns), progress=portion(progress, 0.4, 1))
    assert totals
    n_dropped, n_failed, n_reduced, n_covered, _ = totals.counts.tolist()
    return replace(
        found,
        n_obs=totals.responses.n_rows,
        n_dropped=n_dropped,
        n_failed=n_failed,
        n_reduced=n_reduced,
        metrics=_with_exact_means(found.metrics, totals),
        coverage=n_covered / totals.responses.n_rows,
        warnings=(*sample_notices(_SAMPLED, sample.n_rows, n_rows), *found.warnings),
    )


def _totals(document: bytes, options: Options, pick: Where, batch: Table) -> _Totals:
    offered = pick(batch)
    priced = price_rows(_load_model(document), batch, offered, options, silent)
    actual, (value, mean, lower, upper) = priced.actual, priced.results
    n, n_nonzero = len(actual), np.count_nonzero(actual)
    n_covered = np.count_nonzero((lower <= actual) & (actual <= upper))
    n_dropped = len(offered) - priced.table.n_rows
    counts = np.array([n_dropped, len(priced.failures), priced.notes["reduced"], n_covered, n_nonzero])
    if not n:
        return _Totals(counts, np.zeros(len(_MEANS)), Spread(0, 0, 0, 0, 0, np.inf, -np.inf))
    sizes = np.array([n, n, n, n_nonzero])
    sums = np.where(sizes, score(actual, value, mean)[_MEANS] * sizes, 0)
    return _Totals(counts, sums, Spread(n, 0, n, actual.mean(), n * actual.var(), actual.min(), actual.max()))


def _with_exact_means(metrics: Metrics, totals: _Totals) -> Metrics:
    responses = totals.responses
    with np.errstate(all="ignore"):
        mse, mae, bias, mape = totals.sums / [responses.n, responses.n, responses.n, totals.counts[-1]]
        r_squared = 1 - totals.sums[0] / responses.squares if responses.low < responses.high else np.nan
    exact = {"mse": mse, "rmse": mse**0.5, "mae": mae, "mape": mape, "bias": bias, "r_squared": r_squared}
    return replace(metrics, **{name: defined(value) for name, value in exact.items()})
