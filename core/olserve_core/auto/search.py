"""The steps of an automatic model that look at the target: main effects, then their interactions."""

from dataclasses import replace

import numpy as np

from olserve_core.auto.held import hold
from olserve_core.auto.products import forms_of
from olserve_core.auto.refining import refine
from olserve_core.auto.stepping import step_through
from olserve_core.design import Layout, TermColumns
from olserve_core.design.groups import group_codes
from olserve_core.design.rows import spread_over
from olserve_core.moments import Moments, Sample, Scope, cross_products
from olserve_core.progress import Progress, portion, silent

_TOLLS = {"ns": 1, "near": 3, "has": 3, "has_word": 3, "pmax": 5, "I": 5.5}
_CODE_TOLL = 4
_LIKENESS = 0.4
"""The correlation that is assumed between the errors of a group's rows."""
_RIDGE_ROWS, _MOST_RIDGE_SHARE = 50, 0.05
_MOST_HELD_ROWS = 30_000
"""Of a longer table, so many rows choose the interactions, and cannot overrule the main effects."""


def choose_terms(
    sample: Sample, group: str | None, progress: Progress = silent
) -> tuple[Sample, list[TermColumns]]:
    """The sample on a layout of the chosen terms, and those terms."""
    design, counts = sample.design, sample.counts[sample.positions]
    layout, is_long = design.layout, len(design) > _MOST_HELD_ROWS
    if group is not None:  # its rows count for fewer, or the search would learn to spot large hosts
        codes = group_codes(design, group)
        counts = counts / (1 + _LIKENESS * (np.bincount(codes)[codes] - 1))
    moments = sample.moments() if group is None else cross_products(design, False, counts)
    tolls = {term.label: _toll(layout, term) for term in layout.terms}
    widths, moments = (
        [len(term.columns) for term in layout.terms],
        moments if is_long else _with_ridge(moments),
    )
    inside = step_through(moments, widths, list(tolls.values()), 0, 0, portion(progress, 0, 0.4))
    main = [layout.terms[t] for t in inside]
    # Beside a factor of its codes, a column's curves would rest on the pooled rows alone, and swing wildly.
    coded = {term.inputs for term in main if _is_coded(layout, term)}
    main = [term for term in main if term.inputs not in coded or term.is_factor]
    forms = [term for term in forms_of(layout, main) if term.inputs not in coded or term.is_factor]
    rows = spread_over(np.arange(len(design)), _MOST_HELD_ROWS)
    design, counts = design.take(rows), counts[rows]
    held = hold(design, list({term.label: term for term in (*main, *forms)}.values()), tolls)
    terms = refine(
        [held[term.label] for term in main],
        [held[term.label] for term in forms],
        design.response(),
        counts if design.weights is None else counts * design.weights,
        int(counts.sum()),
        len(main) if is_long else 0,
        portion(progress, 0.4, 1),
    )
    chosen = sample.scope.design.with_terms(terms)
    return Sample(Scope(chosen), sample.counts), list(chosen.layout.terms)


def _with_ridge(moments: Moments) -> Moments:
    """Under a ridge, a term gains little from a small part of it that the model lacks, as that is unstable.

    It may take a term that adds nothing but to share a coefficient. The later rounds drop those.
    """
    sums, spreads = moments.matrix().copy(), moments.spreads**2 * moments.total_weight
    columns = np.arange(1, len(sums) - 1)
    sums[columns, columns] += min(_RIDGE_ROWS / max(moments.n, 1), _MOST_RIDGE_SHARE) * spreads[columns]
    return replace(Moments.of(sums, moments.shift, moments.n), norms=moments.norms)


def _toll(layout: Layout, term: TermColumns) -> float:
    """What a term pays to come in, as in the extended BIC: more, the more of its kind had a chance to."""
    calls, is_code = term.term.variables[0].functions, _is_coded(layout, term)
    return max((_TOLLS.get(call, 0) for call in calls), default=0) + is_code * _CODE_TOLL * len(term.columns)


def _is_coded(layout: Layout, term: TermColumns) -> bool:
    is_pool = term.term.variables[0].functions[:1] == ("pool",)
    return is_pool and layout.blueprint.learned.inputs[term.inputs[0]].type == "number"
