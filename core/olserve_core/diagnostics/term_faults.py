"""Faults in the choice of terms, whatever the response."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from olserve_core.design import TermColumns
from olserve_core.diagnostics.collinearity import estimated_columns, log_gvif
from olserve_core.diagnostics.finding import CHANCE, Finding, finding
from olserve_core.diagnostics.rows import Influence
from olserve_core.errors import listing, row_numbers
from olserve_core.formula import Role, quote
from olserve_core.moments import solve
from olserve_core.screening.columns import is_identifier, is_named_as_id
from olserve_core.screening.profile import Profile
from olserve_core.table import spread_over

_VIF = 10.0, 100.0
"""The least that is reported, and what is serious."""
_SAMPLE = 2000
_MOST_LEVELS_OF_A_SCALE = 12


def term_faults(rows: Influence) -> Iterator[Finding]:
    yield from _identifiers(rows)
    if rows.is_plain:
        yield from _collinearity(rows)
        yield from _leverage_one(rows)


def _identifiers(rows: Influence) -> Iterator[Finding]:
    """A slope on whole numbers that are named like an id, or a factor with a level for most rows."""
    design, shares = rows.design, {}
    sample = spread_over(design.rows, _SAMPLE)
    fixed = {text for term in design.layout.terms_in(Role.FIXED) for text in term.term.key}
    for variable in (each for each in design.layout.variables if each.node.text in fixed):
        if variable.levels is None:
            for name in variable.inputs:
                profile = Profile(name, design.source.table[name].take(sample))
                if is_named_as_id(profile) and is_identifier(profile):
                    shares[quote(name)] = len(profile.distinct) / len(sample)
        elif len(variable.levels) > max(0.8 * len(rows), _MOST_LEVELS_OF_A_SCALE):
            shares[variable.node.text] = len(variable.levels) / len(rows)
    for text, share in shares.items():
        yield finding(
            "identifier",
            False,
            f"{text} looks like an identifier. It labels rows and measures nothing, so its effect will "
            "not carry over to new ones.",
            {"distinct_share": share},
            [f"remove {text} from the formula", 'pass it as "group" if it marks rows that belong together'],
            [text],
        )


def _collinearity(rows: Influence) -> Iterator[Finding]:
    """Among main effects, with those of one column taken together: x overlaps x² and x:z by construction."""
    model = rows.model
    families = _families([term for term in model.layout.terms if len(term.term.variables) == 1])
    if len(families) < 2:
        return
    columns = np.array([0, *sorted(c for family in families for term in family for c in term.columns)])
    whole = np.array_equal(columns, model.layout.columns_of())
    solution = rows.solution if whole else solve(rows.fit.moments, columns)
    estimated = estimated_columns(solution)
    high = {}
    for family in families:
        inside = np.isin(estimated, [column for term in family for column in term.columns])
        df = int(inside.sum())
        others = solution.rank - 1 - df
        if df and others and (spare := len(rows) - 1 - others) > 0:
            vif = np.exp(log_gvif(solution, estimated, inside) / df)
            # Unrelated columns inflate each other too, when there are few rows to spare.
            chance = special.fdtrc(others, spare, (vif - 1) * spare / others)
            if vif >= _VIF[0] and chance < CHANCE / len(families):
                high[" + ".join(term.label for term in family)] = vif
    if high:
        labels = sorted(high, key=high.__getitem__, reverse=True)
        worst = high[labels[0]]
        yield finding(
            "collinearity",
            worst > _VIF[1],
            f"Other terms nearly determine {listing(labels)}: a VIF of {worst:,.0f} makes a standard error "
            f"{worst**0.5:,.1f} times as large. Predictions hold, but such slopes cannot be read one by one.",
            {"vif": worst},
            [
                "drop or combine terms that measure the same thing",
                "let a selection choose among them",
            ],
            labels,
        )


def _families(terms: list[TermColumns]) -> list[list[TermColumns]]:
    """Join the terms that share an input column."""
    families: list[tuple[set[str], list[TermColumns]]] = []
    for term in terms:
        related = [family for family in families if not family[0].isdisjoint(term.inputs)]
        families = [family for family in families if family[0].isdisjoint(term.inputs)]
        inputs = set(term.inputs).union(*(names for names, _ in related))
        families.append((inputs, [*(member for _, members in related for member in members), term]))
    return [members for _, members in families]


def _leverage_one(rows: Influence) -> Iterator[Finding]:
    pinned = rows.design.rows[rows.leverage == 1]
    if len(pinned):
        yield finding(
            "leverage_one",
            len(pinned) > 0.1 * len(rows),
            f"Leverage is 1 in {row_numbers(pinned)}. Such a row sets a coefficient alone, as the only row "
            "of a level does, so the fit repeats its value and nothing checks it.",
            {"n_rows": len(pinned)},
            ["merge rare levels with pool()", "drop the term that singles such rows out"],
            rows=(pinned + 1).tolist(),
        )
