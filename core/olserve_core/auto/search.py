"""The steps of an automatic model that look at the target: main effects by BIC, then their interactions."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.design.groups import group_codes
from olserve_core.fitting import Gram, cross_products
from olserve_core.formula import Call, Term, parse_expression
from olserve_core.formula.syntax import quote_text
from olserve_core.progress import Progress, portion, silent
from olserve_core.selection import Search, Strategy
from olserve_core.selection.criteria import yardstick
from olserve_core.selection.stepwise import rules_of, run
from olserve_core.validation.samples import Sample, Scope

_CROSSED = 12
_MOST_SIZE = 400
_PENALTY = (1.0, 1.0)
_LIKENESS = 0.3
_FLAGS_PER_FACTOR = 3


def choose_terms(
    sample: Sample, group: str | None, progress: Progress = silent
) -> tuple[Sample, list[TermColumns]]:
    """The sample on a layout that has the chosen terms, and those terms in the order that they came in."""
    design = sample.scope.design
    main = _walk(sample, group, 0, portion(progress, 0, 0.6))
    products = [Term(pair) for pair in _pairs(design.layout, main)]
    if not products:
        return sample, main
    sample = sample.on(Scope(design.with_terms([*(term.term for term in main), *products])))
    return sample, _walk(sample, group, len(main), portion(progress, 0.6, 1))


def _walk(sample: Sample, group: str | None, n_started: int, progress: Progress) -> list[TermColumns]:
    """Step from the first terms. A drop lets a spline replace its straight line, or a factor its flags."""
    layout, gram = sample.scope.design.layout, sample.gram() if group is None else _by_group(sample, group)
    search = Search.of(layout, Strategy("stepwise", "bic", max_size=min(gram.n // 5, _MOST_SIZE)))
    start, stick = np.arange(len(layout.terms)) < n_started, yardstick("bic", search, gram)
    stick = stick._replace(penalty=stick.penalty * _PENALTY[n_started > 0])
    walk, log = run(search, gram, rules_of(search, gram.n, True, True), stick, start, False, progress)
    order = dict.fromkeys([*range(n_started), *log[:, 0].astype(int).tolist()])
    return [layout.terms[t] for t in order if walk.inside[t]]


def _by_group(sample: Sample, group: str) -> Gram:
    """A group's rows are alike, so they count for fewer. Or the search would learn to spot large hosts."""
    codes = group_codes(sample.design, group)
    counts = sample.counts[sample.positions]
    return cross_products(sample.design, False, counts / (1 + _LIKENESS * (np.bincount(codes)[codes] - 1)))


def _pairs(scope: Layout, chosen: list[TermColumns]) -> Iterator[tuple]:
    """Centred, so that a product takes nothing from its main effects, and explanations stay readable."""
    forms: dict[str, tuple[str, ...]] = {}
    for term in chosen:
        for form in _simple_forms(scope, term):
            if term.is_factor or term.inputs not in forms.values() or len(term.inputs) > 1:
                forms.setdefault(form, term.inputs)
    nodes = [(parse_expression(f"scale({form})"), inputs) for form, inputs in list(forms.items())[:_CROSSED]]
    return ((a, b) for (a, of_a), (b, of_b) in combinations(nodes, 2) if of_a != of_b)


def _simple_forms(scope: Layout, term: TermColumns) -> list[str]:
    """One-column stand-ins for a term: itself, a spline's straight line, or a factor's commonest levels."""
    (node,) = term.term.variables
    if isinstance(node, Call) and node.function in ("ns", "I"):
        return [node.arguments[0].text]
    if isinstance(node, Call) and node.function == "pool":
        flags = [each.label[2:-1] for each in scope.terms if each.label.startswith(f"I({node.text} == ")]
        level = next(v.levels or () for v in scope.variables if v.node.text == node.text)
        return flags[:_FLAGS_PER_FACTOR] or [f"{node.text} == {quote_text(level[0])}"]
    return [node.text] if len(term.columns) == 1 else []
