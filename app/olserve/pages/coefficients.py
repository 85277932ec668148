"""Which of a model's coefficients a reader is shown."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from olserve_core import Model
from olserve_core.results import Coefficient
from olserve_core.serving import Role, column_spreads

_LEADING = 12
_MOST = 500


@dataclass(frozen=True)
class ScaledCoefficient:
    """`scaled` is the lower bound, estimate and upper bound for one standard deviation of its column."""

    coefficient: Coefficient
    scaled: list[float]
    is_leading: bool
    """It is in view before a long table is unfolded."""


@dataclass(frozen=True)
class CoefficientTable:
    rows: list[ScaledCoefficient]
    n_readable: int
    shrunken: list[str]
    """The terms whose coefficients mean nothing one by one, such as a smooth's."""
    absorbed: list[str]

    @property
    def has_tests(self) -> bool:
        return any(row.coefficient.std_error is not None for row in self.rows)


def coefficient_table(model: Model) -> CoefficientTable:
    """In R's order. To choose among them, the terms take turns, each giving its next strongest."""
    coefficients = model.summary.coefficients
    shrunken = [term.label for term in model.layout.terms_in(Role.FIXED) if term.penalties]
    bounds = np.array([(each.conf_low, each.estimate, each.conf_high) for each in coefficients], float)
    spreads = column_spreads(model)[:, None]
    scaled = bounds.reshape(-1, 3) * np.where(spreads > 0, spreads, np.nan)
    sizes = np.nan_to_num(np.abs(scaled[:, 1]))
    readable = [index for index, each in enumerate(coefficients) if each.term not in shrunken]
    seen = Counter[str]()
    turns = {}
    for index in sorted(readable, key=lambda index: -abs(coefficients[index].t_value or sizes[index])):
        seen[coefficients[index].term] += 1
        turns[index] = seen[coefficients[index].term]
    chosen = sorted(turns, key=turns.__getitem__)[:_MOST]
    leading = set(chosen[:_LEADING])
    rows = [
        ScaledCoefficient(coefficients[index], scaled[index].tolist(), index in leading)
        for index in sorted(chosen)
    ]
    absorbed = [term.label for term in model.layout.terms_in(Role.ABSORBED)]
    return CoefficientTable(rows, len(readable), shrunken, absorbed)
