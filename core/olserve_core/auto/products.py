"""The products that are worth offering to the search: those that line up best with a model's residuals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

import numpy as np

from olserve_core.auto.held import Held
from olserve_core.design import Layout, TermColumns
from olserve_core.formula import Call, Node, Term

_MOST_FORMS, _MOST_DEGREE = 160, 3
_MOST_SINGLES, _MOST_ALIKE, _MOST_LOOKED_AT = 30, 20, 5000
"""In one offer: forms on their own, products of the same columns, and products that are considered."""
_TOLL_PER_FACTOR, _OBSCURITY_TOLL, _OBSCURITY_DISCOUNT = 2, 2.5, 0.3
"""A product's obscurity is the log of the product of its columns' ranks in coming into the model."""


def forms_of(layout: Layout, main: Sequence[TermColumns]) -> list[TermColumns]:
    """The one-column terms that products are made of, most of them from the columns that came in first."""
    ranked: list[tuple[int, TermColumns]] = []
    for rank, inputs in enumerate(dict.fromkeys(term.inputs for term in main), 1):
        offered = [t for t in layout.terms if t.inputs == inputs and {"near", "has"}.isdisjoint(_calls(t))]
        own = {  # its plainest term, those chosen, and then the others
            term.label: term
            for term in (*offered[:1], *main, *offered)
            if term.inputs == inputs
            and len(term.columns) == 1
            and _calls(term)[:1] not in (("pool",), ("factor",))
        }
        ranked += [(rank * place, term) for place, term in enumerate(own.values(), 1)]
    return [term for _, term in sorted(ranked, key=lambda each: each[0])[:_MOST_FORMS]]


def _calls(term: TermColumns) -> tuple[str, ...]:
    return term.term.variables[0].functions


class Screen:
    """Tries each form against residuals: alone, and times every other form and every chosen product.

    It only ranks them, so single precision serves.
    """

    def __init__(self, forms: list[Held], main: list[Held], weights: np.ndarray) -> None:
        ranks = {inputs: rank for rank, inputs in enumerate(dict.fromkeys(each.inputs for each in main), 1)}
        self._forms, self._nodes = forms, [_centred(each) for each in forms]
        self._by_text = {node.text: each for node, each in zip(self._nodes, forms)}
        self._obscurity = {text: np.log(ranks[each.inputs]) for text, each in self._by_text.items()}
        self._values = _stack(forms, len(weights))
        self._root_weights = np.sqrt(weights / weights.mean()).astype(np.float32)
        self._squares = self._values**2 * self._root_weights
        self._norms = self._squares @ self._squares.T

    def offer(self, chosen: list[Held], residuals: np.ndarray, n_products: int) -> list[Held]:
        """Terms that are not among the chosen. The `residuals` are already multiplied by their weights."""
        residuals = (residuals / (np.abs(residuals).max() or 1)).astype(np.float32)
        present = {each.term.key for each in chosen}
        singles = (self._forms[k] for k in np.argsort(-np.abs(self._values @ residuals), kind="stable"))
        return [
            *islice((each for each in singles if each.term.key not in present), _MOST_SINGLES),
            *islice(self._products(chosen, residuals), n_products),
        ]

    def _products(self, chosen: list[Held], residuals: np.ndarray) -> Iterator[Held]:
        """From the most promising, but not too many of the same columns."""
        n_forms = len(self._forms)
        growing = [each for each in chosen if 1 < len(each.term.variables) < _MOST_DEGREE]
        parents = [(node,) for node in self._nodes] + [each.term.variables for each in growing]
        inputs = [each.inputs for each in (*self._forms, *growing)]
        obscurity = np.array([sum(self._obscurity[node.text] for node in nodes) for nodes in parents])
        obscurity = obscurity[:, None] + obscurity[:n_forms]
        promise = self._gains(_stack(growing, len(residuals)), residuals)
        promise /= 1 + _OBSCURITY_DISCOUNT * obscurity
        seen, alike = {each.term.key for each in chosen}, Counter[frozenset[str]]()
        for cell in np.argsort(-promise, axis=None)[:_MOST_LOOKED_AT].tolist():
            i, j = divmod(cell, n_forms)
            both = inputs[i] | inputs[j]
            if promise[i, j] > 0 and inputs[i].isdisjoint(inputs[j]) and alike[both] < _MOST_ALIKE:
                term = Term((*parents[i], *parents[j]))
                if term.key not in seen:
                    seen.add(term.key)
                    alike[both] += 1
                    toll = _TOLL_PER_FACTOR * len(parents[i]) + _OBSCURITY_TOLL * obscurity[i, j]
                    factors = (self._by_text[node.text].values for node in term.variables)
                    yield Held.of(term, toll, reduce(np.multiply, factors))

    def _gains(self, growing: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The squares that each product would explain alone: forms by forms, and then `growing` by forms."""
        weighted = self._values * residuals
        sums = np.vstack([np.triu(self._values @ weighted.T, 1), growing @ weighted.T])
        norms = np.vstack([self._norms, (growing**2 * self._root_weights) @ self._squares.T])
        return sums**2 / (norms + 1e-6)


def _centred(form: Held) -> Node:
    """A product of centred factors takes nothing from its main effects, so explanations stay readable."""
    (node,) = form.term.variables
    bare = node.arguments[0] if isinstance(node, Call) and node.function == "I" else node
    return Call.around("scale", bare)


def _stack(terms: list[Held], n_rows: int) -> np.ndarray:
    return np.concatenate([np.empty((0, n_rows)), *(each.values for each in terms)], dtype=np.float32)
