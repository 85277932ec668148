"""What is left of an interaction without its factor: from `zone:area`, one slope of area for all zones.

A term that has a column for every level of the factor holds that margin, as the sum of those columns. So the
sum replaces the first level's column, the others become differences from it, and a reduced fit drops them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from olserve_core.design import Layout, TermColumns
from olserve_core.estimators.estimator import Fit, Terms
from olserve_core.formula import Role
from olserve_core.moments import Root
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
        """The same fit in the new columns, ready to be reduced."""
        return _in_basis(fit, self.additions)

    def restored(self, fit: Fit) -> Fit:
        """A fit of the new columns in the layout's own, where every level then has the same slope."""
        return _in_basis(fit, -self.additions)

    def joined(self, kept: Terms) -> list[TermColumns]:
        return sorted([*kept, *self.terms], key=lambda term: term.columns.start)


def _in_basis(fit: Fit, additions: sparse.csr_array) -> Fit:
    """For the columns Z @ (I + A). As A @ A = 0, coefficients are multiplied by I - A."""
    width = len(fit.coefficients)
    narrow = narrow_columns(width, fit.moments.wide)
    identity = sparse.eye_array(len(narrow), format="csr")
    basis = identity + additions[narrow][:, narrow]
    inverse = identity - additions[narrow][:, narrow]

    def moved(root: Root) -> Root:
        links = root.elimination
        links = links and replace(links, sums=links.sums.combine_columns(basis))
        return replace(root, matrix=inverse @ root.matrix, elimination=links)

    return replace(
        fit,
        moments=fit.moments.combine_columns(basis),
        coefficients=fit.coefficients - additions @ fit.coefficients,
        root=moved(fit.root),
        dependencies=moved(fit.dependencies),
        covariance=fit.covariance and moved(fit.covariance),
        unmeasured=fit.unmeasured and moved(fit.unmeasured),
    )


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
