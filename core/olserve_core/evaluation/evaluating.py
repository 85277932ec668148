"""A stored model on other data: its errors, its intervals' coverage, and the drift of its columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from olserve_core.design import evaluate as evaluate_expression
from olserve_core.design.training import rows_where
from olserve_core.errors import InputError, Notice, listing
from olserve_core.evaluation.bias import bias_warnings
from olserve_core.evaluation.drift import Drift, drift_of
from olserve_core.evaluation.segments import CoveredSegment, cut, segment_columns
from olserve_core.metrics import Metrics, measure, metric_warnings
from olserve_core.prediction.cells import require_same_unit
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Interval, Options, Predictions, Unknown, none_priced
from olserve_core.prediction.scoring import predict_in_slices
from olserve_core.progress import Progress, silent
from olserve_core.screening.target import set_aside
from olserve_core.table import Data, Table, as_table


@dataclass(frozen=True)
class Evaluation:
    """`n_obs` rows were scored. The others have no response (`n_dropped`) or were not priced (`n_failed`).

    `coverage` is the share of them inside the `interval`, and `drift` comes largest effect first.
    """

    n_obs: int
    n_dropped: int
    n_failed: int
    n_reduced: int
    metrics: Metrics
    interval: Interval
    level: float
    coverage: float
    segments: tuple[CoveredSegment, ...]
    drift: tuple[Drift, ...]
    warnings: tuple[Notice, ...]


class Priced(NamedTuple):
    """`table` has the rows with a response. Those priced have `results`: value, mean, lower and upper."""

    table: Table
    rows: np.ndarray
    actual: np.ndarray
    results: np.ndarray
    failures: list[Notice]
    notes: Counter[str]


def evaluate(
    model: Model,
    data: Data,
    *,
    where: str | None = None,
    by: Sequence[str] = (),
    interval: Interval | None = None,
    level: float = 0.95,
    unknown: Unknown | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Price the rows that `where` keeps, as a prediction would, and compare with their responses."""
    whole = as_table(data)
    columns = segment_columns(whole, by)
    offered = rows_where(where, whole)
    options = options_for(model, interval, level, unknown)
    table, rows, actual, (value, mean, lower, upper), failures, notes = price_rows(
        model, whole, offered, options, progress
    )
    if not table.n_rows:
        raise InputError("no_rows", f"No row has a value of {model.blueprint.response} to compare with.")
    if not len(rows):
        raise none_priced(failures[0])
    metrics = measure(actual, value, mean)
    covered = (lower <= actual) & (actual <= upper)
    segments = (
        CoveredSegment(
            column,
            label,
            len(part),
            measure(actual[part], value[part], mean[part]),
            covered[part].mean().item(),
        )
        for column, label, part in cut(columns, rows)
    )
    return Evaluation(
        n_obs=len(actual),
        n_dropped=len(offered) - table.n_rows,
        n_failed=len(failures),
        n_reduced=notes["reduced"],
        metrics=metrics,
        interval=options.interval,
        level=level,
        coverage=covered.mean().item(),
        segments=tuple(segments),
        drift=drift_of(model, table, options),
        warnings=(
            *bias_warnings(actual, value, is_median=bool(model.inverse.steps)),
            *_warnings(model, whole, rows, failures, notes),
            *metric_warnings(actual, metrics),
        ),
    )


def options_for(model: Model, interval: Interval | None, level: float, unknown: Unknown | None) -> Options:
    default: Interval = "calibrated" if model.calibration else "prediction"
    return Options(interval=interval or default, level=level, unknown=unknown)


def price_rows(model: Model, whole: Table, rows: np.ndarray, options: Options, progress: Progress) -> Priced:
    table = whole if len(rows) == whole.n_rows else whole.take(rows)
    actual = actual_responses(model, table)
    if not (given := np.isfinite(actual)).all():
        table = table.take(np.flatnonzero(given))
        rows, actual = rows[given], actual[given]
    if not len(rows):
        return Priced(table, rows, actual, np.empty((4, 0)), [], Counter())
    priced, errors, warned = zip(*predict_in_slices(model, table, options, _digest, progress))
    results = np.concatenate(priced, axis=1)
    if failures := list(chain(*errors)):
        scored = ~np.isnan(results[0])
        rows, actual, results = rows[scored], actual[scored], results[:, scored]
    return Priced(table, rows, actual, results, failures, sum(warned, Counter[str]()))


def _digest(result: Predictions) -> tuple[np.ndarray, list[Notice], Counter[str]]:
    notes = Counter(notice.code for notices in result.warnings.values() for notice in notices)
    numbers = np.array([result.value, result.scored_mean(), result.lower, result.upper])
    return numbers, list(result.errors.values()), notes


def actual_responses(model: Model, table: Table) -> np.ndarray:
    """The responses, in the units of a prediction's value."""
    for name in model.layout.formula.response.columns:
        require_same_unit(name, table[name], model.blueprint.learned.inputs[name])
        if table[name].type == "text" != model.blueprint.learned.inputs[name].type:
            raise InputError(
                "wrong_type", table[name].reading.refusal or f"The response '{name}' must hold numbers."
            )
    if model.inverse.column is not None and not model.inverse.divisor:
        return table[model.inverse.column].values
    written = evaluate_expression(model.layout.formula.response, table, model.blueprint.learned).values
    if model.inverse.column is None:
        return written
    return np.where(np.isfinite(written), table[model.inverse.column].values, np.nan)


def _warnings(
    model: Model, whole: Table, rows: np.ndarray, failures: list[Notice], notes: Counter[str]
) -> Iterator[Notice]:
    if failures:
        kinds = listing(
            [f"{code} ({n:,})" for code, n in Counter(notice.code for notice in failures).most_common()]
        )
        yield Notice(
            "rows_failed",
            f"{len(failures):,} rows were left out, unpriced: {kinds}. The first: {failures[0].message}",
        )
    if n_unseen := notes["unseen_item"]:
        yield Notice("unseen_item", f"{n_unseen:,} lists hold an item that training saw rarely or never.")
    if notes["out_of_range"]:
        yield Notice(
            "out_of_range", f"{notes['out_of_range']:,} rows lie outside the training range. See drift."
        )
    if notes["outside_where"]:
        message = f"Some rows are not of the kind that the model was fitted on: {model.recipe.where}."
        yield Notice("outside_where", f"{message} To leave them out, send that as where.")
    if model.inverse.column and (aside := set_aside(model.inverse.column, whole, rows)).n:
        yield Notice(
            "placeholders_scored",
            f"{aside.n:,} responses in the metrics look like placeholders: rows {listing(aside.rows)}. "
            f'To leave them out, send "where": "{aside.kept}".',
        )
