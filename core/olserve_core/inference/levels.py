"""The effect of each level of a random or absorbed factor."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from olserve_core.design import TermColumns
from olserve_core.errors import InputError, listing
from olserve_core.estimators.reml import Problem
from olserve_core.formula import Role
from olserve_core.metrics import defined
from olserve_core.model import FittedModel

_PAGE = 4096


@dataclass(frozen=True)
class Level:
    level: str
    n_obs: int
    estimate: float
    std_error: float | None


def levels(model: FittedModel, column: str | None = None) -> Levels:
    """`column` names the factor, or is the label of its term. It is not needed if there is only one."""
    terms = [term for term in model.layout.terms if term.role != Role.FIXED]
    named = [term for term in terms if column in (None, term.label)]
    named = named or [term for term in terms if term.term.variables[-1].columns == (column,)]
    if not terms:
        message = "The model has no random or absorbed factor. Other levels are among its coefficients."
        raise InputError("no_levels", message)
    if not named or (column is None and len(terms) > 1):
        known = listing([term.label for term in terms], 10)
        raise InputError(
            "unknown_term", f"column must name a random or absorbed factor, or its term: {known}."
        )
    return Levels(model, min(named, key=lambda term: len(term.term.variables)))


class Levels:
    """Slice it for a list of `Level`.

    A random effect is a difference from the mean, and its error is conditional on the fixed effects, as in
    lme4. The first absorbed factor's levels are intercepts, and those of any other are differences from its
    first level. Their errors are known only if they are classical, and not for several large factors.
    """

    def __init__(self, model: FittedModel, term: TermColumns) -> None:
        self._model = model
        self._term = term
        factor = term.term.variables[-1].text
        self._names = next(each.levels or () for each in model.layout.variables if each.node.text == factor)
        self._counts = model.level_counts[factor]

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, part: slice) -> list[Level]:
        columns = np.array(self._term.columns[part], np.int64)
        estimate = self._random if self._term.role == Role.RANDOM else self._absorbed
        pages = [estimate(columns[at : at + _PAGE]) for at in range(0, len(columns), _PAGE)]
        estimates, variances = np.hstack([np.empty((2, 0)), *pages])
        errors = map(defined, np.sqrt(variances).tolist())
        return list(map(Level, self._names[part], self._counts[part].tolist(), estimates.tolist(), errors))

    def _random(self, columns: np.ndarray) -> np.ndarray:
        fit, layout = self._model.estimate, self._model.layout
        owners = [term for term in layout.terms for _ in term.penalties]
        penalties = {
            term.columns: penalty
            for term, penalty in zip(owners, fit.penalties)
            if term.role == Role.RANDOM and penalty
        }
        if self._term.columns not in penalties:  # its variance is zero
            return np.zeros((2, len(columns)))
        problem = Problem(fit.moments, np.concatenate(list(penalties)), list(penalties), 0)
        root = problem.at(np.array(list(penalties.values()))).root
        return np.array([fit.coefficients[columns], fit.sigma**2 * root.variances_of(self._picking(columns))])

    def _absorbed(self, columns: np.ndarray) -> np.ndarray:
        fit, layout = self._model.estimate, self._model.layout
        first, *others = layout.terms_in(Role.ABSORBED)
        common = np.zeros(layout.width)
        if self._term is first:
            common -= fit.moments.shift
            common[[0, -1, *(term.columns.start for term in others)]] = 1, 0, *[1] * len(others)
        else:
            common[self._term.columns.start] = -1
        combinations = self._picking(columns) + sparse.csr_array(
            np.ones((len(columns), 1))
        ) @ sparse.csr_array(common[None])
        estimates = combinations @ fit.coefficients + fit.moments.shift[-1] * (self._term is first)
        if fit.covariance is not None or len(layout.wide_slots) > 1:
            return np.array([estimates, np.nan * estimates])
        return np.array([estimates, fit.variances(combinations)])

    def _picking(self, columns: np.ndarray) -> sparse.csr_array:
        starts = np.arange(len(columns) + 1)
        return sparse.csr_array(
            (np.ones(len(columns)), columns, starts), (len(columns), self._model.layout.width)
        )
