"""The steps of an automatic model that look at the target: main effects, then their interactions."""

from heapq import nsmallest
from itertools import combinations, islice

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.design.groups import group_codes
from olserve_core.fitting import Gram, cross_products
from olserve_core.formula import Call, Node, Term
from olserve_core.progress import Progress, portion, silent
from olserve_core.selection import Search, Strategy
from olserve_core.selection.criteria import yardstick
from olserve_core.selection.stepwise import rules_of, run
from olserve_core.validation.samples import Sample, Scope

_MOST_SIZE = 400
_LEAST_PENALTY = 4.0
_TOLLS = {"ns": 1, "near": 3, "has": 3, "pmax": 5, "I": 5.5}
_PRODUCT_TOLL, _CODE_TOLL = 6, 4
_LIKENESS = 0.4
"""The correlation that is assumed between the errors of a group's rows."""
_MOST_PRODUCTS, _ROWS_PER_PRODUCT = 400, 8
_CROSSED_COLUMNS, _FORMS_PER_COLUMN = 12, 16


def choose_terms(
    sample: Sample, group: str | None, progress: Progress = silent
) -> tuple[Sample, list[TermColumns]]:
    """The sample on a layout that has the chosen terms, and those terms in the order that they came in."""
    design = sample.scope.design
    main, n = _walk(sample, group, 0, portion(progress, 0, 0.6))
    # Beside a factor of its codes, a column's curves would rest on the pooled rows alone, and swing wildly.
    coded = {term.inputs for term in main if _is_coded(design.layout, term)}
    main = [term for term in main if term.inputs not in coded or term.is_factor]
    products = _products(design.layout, main, min(n // _ROWS_PER_PRODUCT, _MOST_PRODUCTS))
    if not products:
        return sample, main
    sample = Sample(Scope(design.with_terms([*(term.term for term in main), *products])), sample.counts)
    return sample, _walk(sample, group, len(main), portion(progress, 0.6, 1))[0]


def _walk(
    sample: Sample, group: str | None, n_started: int, progress: Progress
) -> tuple[list[TermColumns], int]:
    """Step from the first terms. A drop lets a spline replace its straight line, or a factor its flags."""
    layout, gram = sample.scope.design.layout, sample.gram() if group is None else _by_group(sample, group)
    search = Search.of(layout, Strategy("stepwise", "bic", max_size=min(gram.n // 5, _MOST_SIZE)))
    tolls = np.array([_toll(layout, term) for term in layout.terms], float)
    rules = rules_of(search, gram.n, adds=True, drops=True)._replace(tolls=tolls)
    stick = yardstick("bic", search, gram)._replace(penalty=max(np.log(gram.n) / 2, _LEAST_PENALTY))
    end, log = run(search, gram, rules, stick, np.arange(len(tolls)) < n_started, False, progress)
    order = dict.fromkeys([*range(n_started), *log[:, 0].astype(int).tolist()])
    return [layout.terms[t] for t in order if end.inside[t]], gram.n


def _toll(layout: Layout, term: TermColumns) -> float:
    """What a term pays to come in, as in the extended BIC: more, the more of its kind had a chance to."""
    if len(term.term.variables) > 1:
        return _PRODUCT_TOLL
    calls, is_code = term.term.variables[0].functions, _is_coded(layout, term)
    return max((_TOLLS.get(call, 0) for call in calls), default=0) + is_code * _CODE_TOLL * len(term.columns)


def _is_coded(layout: Layout, term: TermColumns) -> bool:
    is_pool = term.term.variables[0].functions[:1] == ("pool",)
    return is_pool and layout.blueprint.learned.inputs[term.inputs[0]].type == "number"


def _by_group(sample: Sample, group: str) -> Gram:
    """A group's rows are alike, so they count for fewer. Or the search would learn to spot large hosts."""
    codes, counts = group_codes(sample.design, group), sample.counts[sample.positions]
    return cross_products(sample.design, False, counts / (1 + _LIKENESS * (np.bincount(codes)[codes] - 1)))


def _products(scope: Layout, chosen: list[TermColumns], count: int) -> list[Term]:
    """Pairs of one-column terms, most of them from the columns that came in first.

    They are centred, so that a product takes nothing from its main effects and explanations stay readable.
    """
    forms: list[tuple[float, Node]] = []
    for rank, inputs in enumerate(list(dict.fromkeys(term.inputs for term in chosen))[:_CROSSED_COLUMNS], 1):
        own = [term for term in chosen if term.inputs == inputs]
        if len(inputs) == 1:  # its plainest term, those chosen, and then the others
            offered = [term for term in scope.terms if term.inputs == inputs]
            own = [offered[0], *own, *offered]
        nodes = {node.text: node for node in map(_one_column, own) if node}
        for place, node in enumerate(islice(nodes.values(), _FORMS_PER_COLUMN), 1):
            forms.append((rank * place**0.7, Call.around("scale", node)))
    pairs = ((a * b, (u, v)) for (a, u), (b, v) in combinations(forms, 2) if u.columns != v.columns)
    return [Term(pair) for _, pair in nsmallest(count, pairs, key=lambda ranked: ranked[0])]


def _one_column(term: TermColumns) -> Node | None:
    (node,) = term.term.variables
    if len(term.columns) > 1 or node.functions[:1] in (("pool",), ("factor",)):
        return None
    return node.arguments[0] if isinstance(node, Call) and node.function == "I" else node
