"""Adjusted means and average marginal effects. Each is a linear combination of the coefficients.

Every training row counts alike, whatever its weight, and the rows are taken as fixed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from olserve_core.design import Design
from olserve_core.design.response import log_rate
from olserve_core.errors import InputError, Notice, listing
from olserve_core.inference.combinations import (
    Combinations,
    degrees_of_freedom,
    is_estimable,
    standard_errors,
    why_no_errors,
)
from olserve_core.inference.counterfactuals import (
    Setting,
    mean_row,
    setting_of,
    sparse_rows,
    unknown_input,
    with_column,
)
from olserve_core.inference.hypotheses import checked_level
from olserve_core.limits import MAX_MARGIN_CELLS
from olserve_core.metrics import defined
from olserve_core.model import FittedModel
from olserve_core.model.summary import t_quantile
from olserve_core.table import Data, spread_over

_CHUNK_CELLS = 1 << 21
_SIMILAR_ROWS, _LEAST_SIMILAR_ROWS = 100_000, 250
"""Of a price model: the rows whose similarity is found in all, and the fewest for one level."""
_SIMILAR_STEP = 0.05
"""In standard deviations. A similarity has kinks, and only single precision."""
_STEP = 1e-5
"""Of a central difference, as a share of the column's scale. Truncation and rounding then cost 1e-10."""
_OF_THE_TOTAL = Notice(
    "elasticity_of_total",
    "The predictions cross zero, where a row's elasticity is unbounded. So this is that of their total.",
)


@dataclass(frozen=True)
class Margin:
    """A level's adjusted mean, with its `index` in a log model, or a column's slope with its `elasticity`."""

    level: str | None
    estimate: float | None
    std_error: float | None
    conf_low: float | None
    conf_high: float | None
    index: float | None = None
    elasticity: float | None = None


@dataclass(frozen=True)
class Margins:
    """All but `index` and `elasticity` is on the scale of `response`."""

    response: str
    rows: tuple[Margin, ...]
    level: float
    warnings: tuple[Notice, ...]


def margins(
    model: FittedModel,
    data: Data,
    *,
    by: str | None = None,
    slope: str | None = None,
    level: float | None = None,
) -> Margins:
    """The mean prediction with every training row set to each level of `by`, or the mean `slope`."""
    level = checked_level(model, level)
    if by is not None and slope is None:
        return _adjusted_means(model, model.design(data), by, level)
    if slope is not None and by is None:
        return _average_slope(model, model.design(data), slope, level)
    raise InputError(
        "invalid_request", "Send either by, for adjusted means, or slope, for a marginal effect."
    )


def _adjusted_means(model: FittedModel, design: Design, by: str, level: float) -> Margins:
    setting, shift = setting_of(design, by), model.estimate.moments.shift
    chunks = (_by_example if setting.is_additive else _by_pass)(design, setting, shift)
    table = np.hstack([_infer(model, rows, shift[-1] + offset, level) for rows, offset in chunks])
    if model.estimate.similarities:
        table[0] += _mean_similarities(model, design, setting)
    with np.errstate(all="ignore"):
        indices = 100 * np.exp((table[0] - table[0, 0]) * (log_rate(model.layout) or np.nan))
    numbers = np.vstack([table, indices]).T.tolist()
    rows = tuple(Margin(label, *map(defined, own)) for label, own in zip(setting.labels, numbers))
    return Margins(model.blueprint.response, rows, level, tuple(_warnings(model, rows, by)))


def _by_example(design: Design, setting: Setting, shift: np.ndarray) -> Iterator[tuple[Combinations, float]]:
    """One row gives a level's own columns, and the others keep their means."""
    is_own = np.zeros(design.layout.width)
    for term in setting.terms:
        is_own[term.columns] = 1
    others = sparse.csr_array(mean_row(design, shift)[None] * (1 - is_own))
    n_cells = others.nnz + design.layout.width - len(design.layout.wide)
    _require_affordable(len(setting.labels), n_cells)
    offset, size = float(np.mean(design.offsets())), max(_CHUNK_CELLS // n_cells, 1)
    for start in range(0, len(setting.labels), size):
        own = sparse_rows(design.take(setting.examples[start : start + size]), shift)
        yield own @ sparse.diags_array(is_own) + others[np.zeros(own.shape[0], np.intp)], offset


def _by_pass(design: Design, setting: Setting, shift: np.ndarray) -> Iterator[tuple[Combinations, float]]:
    layout = design.layout
    _require_affordable(len(setting.labels), (len(design) + 10_000) * layout.program.width + layout.width)
    for level in range(len(setting.labels)):
        changed = setting.at_level(level)
        yield mean_row(changed, shift)[None], float(np.mean(changed.offsets()))


def _mean_similarities(model: FittedModel, design: Design, setting: Setting) -> list[float]:
    """What a price model adds at each level. With many rows, the same sample of them serves every level."""
    n_levels = len(setting.labels)
    _require_affordable(n_levels, MAX_MARGIN_CELLS * _LEAST_SIMILAR_ROWS // _SIMILAR_ROWS)
    some = spread_over(np.arange(len(design)), _SIMILAR_ROWS // n_levels)
    return [float(np.mean(model.estimate.similar(setting.at_level(at).take(some)))) for at in range(n_levels)]


def _similarity_slopes(model: FittedModel, design: Design, name: str) -> np.ndarray | float:
    """Of what a price model adds to each row. With many rows, their mean in a sample."""
    if not model.estimate.similarities:
        return 0.0
    some = design.take(spread_over(np.arange(len(design)), _SIMILAR_ROWS // 2))
    values = design.source.table[name].values
    steps = np.fmin(_SIMILAR_STEP * np.nanstd(values[design.rows]), np.where(values > 0, values / 2, np.nan))
    wide = _Difference.of(some, name, steps)
    slopes = np.nan_to_num(
        (model.estimate.similar(wide.above) - model.estimate.similar(wide.below)) * wide.scale
    )
    return slopes if len(some) == len(design) else slopes.mean()


def _require_affordable(n_levels: int, cells_each: int) -> None:
    if n_levels * cells_each > MAX_MARGIN_CELLS:
        message = f"Setting every row to each of {n_levels:,} levels would take too long with these terms."
        raise InputError("too_many_levels", f"{message} Merge levels with pool(), or fit on a sample.")


def _average_slope(model: FittedModel, design: Design, name: str, level: float) -> Margins:
    layout, fit = design.layout, model.estimate
    if name not in layout.inputs:
        raise unknown_input(layout, name)
    numeric = {each.node.text for each in layout.variables if name in each.inputs and not each.levels}
    column = design.source.table[name]
    if not numeric or column.type not in ("number", "date"):
        raise InputError(
            "wrong_type", f"The model has '{name}' as a factor, which has no slope. Send it as by."
        )
    moves = np.zeros(layout.width, bool)
    for term in layout.terms:
        moves[term.columns] = not numeric.isdisjoint(term.term.key)
    values = column.values[design.rows]
    steps = _STEP * (np.nanstd(values) or 1.0)
    if np.nanmin(values) > 0:  # then a log may be taken of it
        steps = np.fmin(steps, _STEP * column.values)
    difference, coarse = (_Difference.of(design, name, steps * multiple) for multiple in (1, 2))
    slopes, check = (np.where(moves, each.mean_row(fit.moments.shift), 0) for each in (difference, coarse))
    scales = np.sqrt(fit.moments.norms / fit.moments.total_weight) / (np.nanstd(values) or 1.0)
    if not (np.abs(slopes - check) <= 1e-3 * (np.abs(slopes) + scales)).all():
        message = f"The model jumps, or is undefined, right beside some rows' '{name}', so it has no slope."
        raise InputError("not_finite", f"{message} Send it as by.")
    offset = np.mean((difference.above.offsets() - difference.below.offsets()) * difference.scale)
    similar = _similarity_slopes(model, design, name)
    numbers = _infer(model, slopes[None], float(offset + np.mean(similar)), level)[:, 0].tolist()
    below, above = _values_beside(model, difference, moves, similar)
    crosses_zero = min(below.min(), above.min()) <= 0 <= max(below.max(), above.max())
    with np.errstate(all="ignore"):
        changes = (above - below) * difference.scale * np.nan_to_num(values)
        middles = (above + below) / 2
        elasticity = changes.sum() / middles.sum() if crosses_zero else np.mean(changes / middles)
    rows = (Margin(None, *map(defined, [*numbers, np.nan, elasticity + 0 * numbers[0]])),)
    warnings = (*_warnings(model, rows, name), *[_OF_THE_TOTAL] * int(crosses_zero))
    return Margins(model.blueprint.response, rows, level, warnings)


@dataclass(frozen=True)
class _Difference:
    """The rows with a column moved down and up, and 1 over that distance. It is 0 where there is no value."""

    middle: Design
    below: Design
    above: Design
    scale: np.ndarray

    @classmethod
    def of(cls, design: Design, name: str, steps: np.ndarray | float) -> _Difference:
        values = design.source.table[name].values
        lower, upper = values - steps, values + steps
        with np.errstate(all="ignore"):
            scale = np.nan_to_num(1 / (upper - lower)[design.rows], posinf=np.nan)
        return cls(design, with_column(design, name, lower), with_column(design, name, upper), scale)

    def mean_row(self, shift: np.ndarray) -> np.ndarray:
        return mean_row(self.above, shift, self.scale) - mean_row(self.below, shift, self.scale)


def _values_beside(
    model: FittedModel, difference: _Difference, moves: np.ndarray, similar: np.ndarray | float
) -> list[np.ndarray]:
    """The rows' predictions below and above, in the units of the response column."""
    fit, middle = model.estimate, difference.middle
    moving, shift = np.where(moves, fit.coefficients, 0), fit.moments.shift
    fixed = middle.times((fit.coefficients - moving)[:, None], shift)[:, 0] + fit.similar(middle)
    half_steps = np.divide(0.5, difference.scale, out=np.zeros(len(middle)), where=difference.scale != 0)
    rate = log_rate(model.layout)
    ends = []
    with np.errstate(all="ignore"):
        for sign, design in ((-1, difference.below), (1, difference.above)):
            linear = fixed + design.linear(moving, shift) + sign * half_steps * similar
            is_bare_log = rate and model.inverse.column is None
            ends.append(np.exp(linear * rate) if is_bare_log else model.inverse.for_rows(design)(linear))
    return ends


def _infer(model: FittedModel, combinations: Combinations, constant: float, level: float) -> np.ndarray:
    """The rows estimate, error, and lower and upper bound. Beside random effects, the least df apply."""
    fit = model.estimate
    estimates = np.where(is_estimable(fit, combinations), combinations @ fit.coefficients + constant, np.nan)
    errors = standard_errors(model, combinations) + 0 * estimates
    is_involved = abs(combinations).sum(axis=0) > 0
    df = np.nanmin(degrees_of_freedom(fit)[is_involved], initial=fit.df_test)
    half_widths = errors * t_quantile(level, df)
    return np.array([estimates, errors, estimates - half_widths, estimates + half_widths])


def _warnings(model: FittedModel, rows: tuple[Margin, ...], name: str) -> Iterator[Notice]:
    if unknown := [row.level or name for row in rows if row.estimate is None]:
        message = (
            f"There is no estimate for {listing(unknown)}: some rows would then be of a kind that training "
            "never had, such as an empty cell of an interaction. See the model's aliased coefficients."
        )
        yield Notice("not_estimable", message)
    if any(row.std_error is None and row.estimate is not None for row in rows):
        yield from why_no_errors(model)
