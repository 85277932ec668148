"""What to search, and how: a strategy, bound to the terms and columns of a scope."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from olserve_core.design import Layout
from olserve_core.errors import InputError, did_you_mean
from olserve_core.formula import Role, parse_formula
from olserve_core.limits import MAX_EXACT_COLUMNS
from olserve_core.moments import Moments, Solution, solve
from olserve_core.progress import Progress, silent
from olserve_core.strategy import Strategy


@dataclass(frozen=True)
class Search:
    """Terms are numbered as in the layout. Build this once, and use it on any moments of that layout.

    `columns` lists layout columns: the intercept if there is one, those of term t from `edges[t]` to
    `edges[t + 1]`, and the response. Each row of `margins` is a term and one that it needs. `keep` marks the
    kept terms and their margins.
    """

    strategy: Strategy
    intercept: bool
    columns: np.ndarray
    edges: np.ndarray
    margins: np.ndarray
    keep: np.ndarray

    @classmethod
    def of(cls, layout: Layout, strategy: Strategy) -> Search:
        if layout.penalties or layout.terms_in(Role.ABSORBED):
            message = "Selection is among fixed terms. Leave out s(), random effects and absorbed factors."
            raise InputError("not_least_squares", message)
        intercept = layout.formula.intercept
        columns = [0] if intercept else []
        edges = [len(columns)]
        for term in layout.terms:
            # Without an intercept, whichever factor comes first in a subset gets all its levels.
            if not intercept and term.is_factor and not term.spans_constant:
                columns.append(0)
            columns += term.columns
            edges.append(len(columns))
        if strategy.is_exact and len(columns) - intercept > MAX_EXACT_COLUMNS:
            raise InputError(
                "scope_too_large",
                f"The scope has {len(columns) - intercept:,} columns, and an exact search takes at most "
                f"{MAX_EXACT_COLUMNS:,}. Leave out terms with many levels, or use forward or stepwise.",
            )
        margins = _margins(layout)
        keep = np.zeros(len(layout.terms), bool)
        keep[_find_terms(layout, strategy.keep)] = True
        keep[margins[keep[margins[:, 0]], 1]] = True
        return cls(
            strategy, intercept, np.array([*columns, layout.width - 1]), np.array(edges), margins, keep
        )

    @cached_property
    def widest(self) -> int:
        """The most columns in a term."""
        return int(np.diff(self.edges).max(initial=1))

    def fit_all(self, moments: Moments, progress: Progress = silent) -> Solution:
        """The fit of the whole scope, with every column in its triangle."""
        return solve(moments.dense(), np.unique(self.columns[:-1]), progress)

    def largest(self, n: int) -> int:
        """The largest size allowed on n rows. A model needs one residual degree of freedom to be scored."""
        most = min(n - 1, int(self.edges[-1])) - self.intercept
        return max(most if self.strategy.max_size is None else min(most, self.strategy.max_size), 0)


def _margins(layout: Layout) -> np.ndarray:
    """An interaction needs its margins. In `f:x + g:x`, it also needs the term that stands in for one:
    `g:x` is coded without its first level only because `f:x` spans `x`."""
    if all(len(term.term.key) == 1 for term in layout.terms):
        return np.empty((0, 2), np.int64)
    factors = {variable.node.text for variable in layout.variables if variable.levels}
    keys = [term.term.key for term in layout.terms]
    terms_with: dict[str, list[int]] = defaultdict(list)
    needs: list[set[int]] = []
    for t, key in enumerate(keys):
        related = sorted({m for name in key for m in terms_with[name]})
        direct = [m for m in related if keys[m] < key]
        for rest in (key - {name} for name in key & factors):
            if not any(keys[m] == rest for m in direct):
                direct += [m for m in related if rest <= keys[m]][:1]
        needs.append({*direct}.union(*(needs[m] for m in direct)))
        for name in key:
            terms_with[name].append(t)
    return np.array([(t, m) for t, own in enumerate(needs) for m in sorted(own)], np.int64).reshape(-1, 2)


def _find_terms(layout: Layout, names: tuple[str, ...]) -> list[int]:
    """A name is a term as a formula would spell it, or the plain name of a column that is a term."""
    if not names:
        return []
    labels = {term.label: t for t, term in enumerate(layout.terms)}
    known = {label.strip("`"): t for label, t in labels.items()} | labels
    keys = {term.term.key: t for t, term in enumerate(layout.terms)}
    found = []
    for name in names:
        if name in known:
            found.append(known[name])
            continue
        try:
            formula = parse_formula(
                f"{layout.formula.response.text} ~ {name}", list(layout.blueprint.learned.inputs)
            )
            found += [keys[term.key] for term in formula.terms]
        except InputError, KeyError:
            message = (
                f"keep names '{name[:200]}', which is not a term of the formula.{did_you_mean(name, labels)}"
            )
            raise InputError("unknown_term", message) from None
    return found
