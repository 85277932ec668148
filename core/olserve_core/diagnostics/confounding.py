"""Each numeric slope on its own, beside the same slope adjusted for the other terms."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from olserve_core.design import TermColumns
from olserve_core.diagnostics.plain import solution_of
from olserve_core.errors import Notice, listing
from olserve_core.metrics import defined
from olserve_core.moments import Solution, solve
from olserve_core.prediction.model import Model


@dataclass(frozen=True)
class Effect:
    """`change` is `adjusted` - `alone`. The `confounder` is the term that accounts for most of it."""

    term: str
    alone: float | None
    adjusted: float | None
    change: float | None
    confounder: str | None


@dataclass(frozen=True)
class Effects:
    rows: tuple[Effect, ...]
    warnings: tuple[Notice, ...]


def effects(model: Model) -> Effects:
    """For each term that is one numeric column. Both slopes come from the model's own rows and weights."""
    terms = model.layout.terms
    slopes = [t for t in terms if len(t.columns) == len(t.term.variables) == 1 and not t.is_factor]
    full = solution_of(model, "slopes alone and adjusted")
    rows = tuple(_effect(model, full, term) for term in slopes)
    uses = Counter(name for term in terms for name in term.inputs)
    warnings = []
    if aliased := [row.term for row in rows if row.change is None]:
        warnings.append(Notice("aliased", f"Other columns determine {listing(aliased)}, so it has no slope."))
    if shared := [term.label for term in slopes if any(uses[name] > 1 for name in term.inputs)]:
        reason = f"Other terms use the same column as {listing(shared)}"
        warnings.append(Notice("partial_effect", f"{reason}, so its adjusted slope is not the whole effect."))
    return Effects(rows, tuple(warnings))


def _effect(model: Model, full: Solution, term: TermColumns) -> Effect:
    column = term.columns.start
    simple = solve(full.moments, model.layout.columns_of([term]))
    alone, adjusted = (fit.coefficients[column] if column in fit.kept else np.nan for fit in (simple, full))
    # A column left out lends the slope its own coefficient, times its regression on this column.
    picked = np.eye(len(full.coefficients), 1, -column)
    lent = full.moments.times(simple.root.times(simple.root.transposed_times(picked)))[:, 0]
    by_term = np.add.reduceat(lent * full.coefficients, [other.columns.start for other in model.layout.terms])
    by_term[model.layout.terms.index(term)] = 0
    changed = abs(alone - adjusted) > 1e-9 * abs(alone)
    confounder = model.layout.terms[(by_term * np.sign(alone - adjusted)).argmax()].label if changed else None
    return Effect(term.label, defined(alone), defined(adjusted), defined(adjusted - alone), confounder)
