"""Fields that no term needs but that matter when a row has them: those of `where`, weights and a divisor."""

import numpy as np

from olserve_core.design.expressions import Expressions
from olserve_core.errors import Notice, listing
from olserve_core.model import FittedModel
from olserve_core.prediction.cells import ABSENT, INVALID, Cells, Reader
from olserve_core.prediction.results import Predictions


class Extra:
    """Some expressions, with the reader of their fields."""

    def __init__(self, expressions: Expressions) -> None:
        self.nodes = expressions.nodes
        self.reader = Reader(expressions.program, expressions.learned.inputs)
        self._execute = expressions.program.execute
        self._registers = expressions.registers
        feeds = expressions.program.feeds
        self.reads = np.array([[feed.column in node.columns for feed in feeds] for node in self.nodes])
        """A row for each expression, which marks the feeds that it reads."""

    def __call__(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The rows' feeds, and a row of values for each expression."""
        feeds = cells.read_by(self.reader).feeds
        return feeds, self._execute(feeds).take(self._registers, axis=0)


class Extras:
    def __init__(self, model: FittedModel) -> None:
        self._conditions = Extra(model.conditions) if model.conditions else None
        self._weight = Extra(model.weight) if model.weight else None
        self._divisor = Extra(model.inverse.divisor) if model.inverse.divisor else None
        used = filter(None, (self._conditions, self._weight, self._divisor))
        self.inputs = tuple(name for extra in used for name in extra.reader.inputs)
        self._term_inputs = set(model.layout.inputs)
        self._response = model.blueprint.response
        mean = model.estimate.moments.total_weight / model.fit.n_obs
        message = f"The interval is for a row of weight 1, and the mean weight in training was {mean:.3g}."
        if self._weight:
            message += f" Send the row's {listing(self._weight.reader.inputs)}."
        self._unit_weight = None if 0.25 < mean < 4 else Notice("unit_weight", message)

    def warn_outside_where(self, cells: Cells, result: Predictions) -> None:
        """A condition is checked in the rows that have all its fields."""
        if self._conditions is None:
            return
        feeds, holds = self._conditions(cells)
        if np.count_nonzero(holds) == holds.size:
            return
        is_broken = (holds == 0) & ~(self._conditions.reads @ np.isinf(feeds).T)
        for node, rows in zip(self._conditions.nodes, is_broken):
            message = f"The model was fitted only on rows with {node.text[:200]}, and this row is not one."
            _warn(result, rows.nonzero()[0], Notice("outside_where", message))

    def weights(self, cells: Cells, errors: dict[int, Notice]) -> np.ndarray | None:
        """Each row's weight, or NaN if it has none. A row with a bad one gets an error."""
        if self._weight is None:
            return None
        feeds, (weights,) = self._weight(cells)
        n_read = np.count_nonzero(np.isfinite(feeds))
        if n_read == feeds.size and np.count_nonzero((weights > 0) & (weights < np.inf)) == len(weights):
            return weights
        if not n_read and (feeds == ABSENT).all():
            return None
        is_given = ~((feeds == ABSENT).any(axis=1) | (np.isnan(feeds).any(axis=1) & np.isnan(weights)))
        is_bad = is_given & ~((weights >= 0) & (weights < np.inf) & (feeds != INVALID).all(axis=1))
        for row in is_bad.nonzero()[0].tolist():
            message = f"The weight, {self._weight.nodes[0].text[:200]}, must be a number of 0 or more."
            errors[row] = Notice("invalid_value", message)
        return np.where(is_given & ~is_bad, weights, np.nan)

    def warn_unit_weight(self, weights: np.ndarray | None, result: Predictions) -> None:
        if self._unit_weight:
            rows = np.arange(len(result.value)) if weights is None else np.isnan(weights).nonzero()[0]
            _warn(result, rows, self._unit_weight)

    def divisors(self, cells: Cells, result: Predictions) -> np.ndarray | None:
        """What each row's response was divided by. A row without it has NaN, and a warning or an error."""
        if self._divisor is None:
            return None
        feeds, factors = self._divisor(cells)
        divisors = factors.prod(axis=0)
        is_usable = np.isfinite(divisors) & (divisors != 0) & ~np.isinf(feeds).any(axis=1)
        if is_usable.all():
            return divisors
        names = self._divisor.reader.inputs
        is_left_out = (feeds == ABSENT).all(axis=1) & self._term_inputs.isdisjoint(names)
        message = f"The row has no {listing(names)}, so its value is of {self._response}."
        _warn(result, is_left_out.nonzero()[0], Notice("response_not_inverted", message))
        for row in (~is_usable & ~is_left_out).nonzero()[0].tolist():
            code = "missing_field" if not (feeds[row] < ABSENT).all() else "invalid_value"
            message = f"{self._response} needs {listing(names)} as a divisor: a number other than 0."
            result.errors[row] = Notice(code, message)
        return np.where(is_usable, divisors, np.nan)


def _warn(result: Predictions, rows: np.ndarray, notice: Notice) -> None:
    for row in rows.tolist():
        result.warnings.setdefault(row, []).append(notice)
