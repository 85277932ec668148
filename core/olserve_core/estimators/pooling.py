"""What is left of an interaction without its factor: from `zone:area`, one slope of area for all zones.

A term that has a column for every level of the factor holds that margin, as the sum of those columns. So the
sum replaces the first level's column, the others become differences from it, and a reduced fit drops them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from olserve_core.design import Layout, TermColumns
from olserve_core.estimators.estimator import Fit
from olserve_core.formula import Role
from olserve_core.moments.numbering import narrow_columns


@dataclass(frozen=True)
class Pooling:
    """Z @ (I + `additions`) has the sums. Each of the `terms` is one of their columns."""

    terms: tuple[TermColumns, ...]
    additions: sparse.csr_array

    @classmethod
    def of(cls, layout: Layout, lost: Collection[str]) -> Pooling:
        """For the terms that `pooled_factors` finds, given the texts of the lost variables."""
        margins, firsts = [], np.arange(layout.width)
        for term in layout.terms:
            if axes := _pooled_axes(layout, term, lost):
                cells = np.array(term.columns).reshape(term.shape, order="F")
                first = cells.min(axis=axes, keepdims=True)
                firsts[cells] = first
                kept = [node for node in term.term.variables if node.text not in lost]
                inputs = tuple({name: None for node in kept for name in node.columns})
                margins += [
                    replace(term, columns=range(column, column + 1), inputs=inputs, spans_constant=False)
                    for column in np.sort(first, axis=None).tolist()
                ]
        others = np.flatnonzero(firsts != np.arange(layout.width))
        shape = layout.width, layout.width
        return cls(tuple(margins), sparse.csr_array((np.ones(len(others)), (others, firsts[others])), shape))

    def rewritten(self, fit: Fit) -> Fit:
        """The same fit in the new columns, as far as an estimator's `reduce` reads it."""
        identity = sparse.eye_array(self.additions.shape[0], format="csr")
        narrow = narrow_columns(identity.shape[0], fit.moments.wide)
        basis = (identity + self.additions)[narrow][:, narrow]
        inverse = identity - self.additions
        covariance = fit.covariance
        if covariance is not None:
            links = covariance.elimination
            links = links and replace(links, sums=links.sums.combine_columns(basis))
            matrix = inverse[narrow][:, narrow] @ covariance.matrix
            covariance = replace(covariance, matrix=matrix, elimination=links)
        moments = fit.moments.combine_columns(basis)
        return replace(fit, moments=moments, coefficients=inverse @ fit.coefficients, covariance=covariance)


def pooled_factors(layout: Layout, lost: Collection[str]) -> frozenset[str]:
    """The lost variables that some interaction can be pooled over."""
    return frozenset(
        term.term.variables[axis].text for term in layout.terms for axis in _pooled_axes(layout, term, lost)
    )


def _pooled_axes(layout: Layout, term: TermColumns, lost: Collection[str]) -> tuple[int, ...]:
    """A factor that drops its reference level does so because the margin is already in the model."""
    texts = [node.text for node in term.term.variables]
    axes = tuple(axis for axis, text in enumerate(texts) if text in lost)
    if term.role != Role.FIXED or len(axes) in (0, len(texts)):
        return ()
    n_levels = {variable.node.text: len(variable.levels or ()) for variable in layout.variables}
    return axes if all(term.shape[axis] == n_levels[texts[axis]] for axis in axes) else ()
