"""Terms with their columns in memory, so that products of them can be tried without compiling each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from olserve_core.design import Design, TermColumns
from olserve_core.formula import Term
from olserve_core.kernels import kernel
from olserve_core.moments import Moments

_BLOCK = 2056


@dataclass(frozen=True)
class Held:
    """A term, what it pays to come in, and its columns: centred, of unit variance, and one to a row."""

    term: Term
    toll: float
    values: np.ndarray

    @classmethod
    def of(cls, term: Term, toll: float, values: np.ndarray) -> Held:
        """It takes the `values` over, and changes them."""
        _standardise(values)
        return cls(term, toll, values)

    @cached_property
    def inputs(self) -> frozenset[str]:
        return frozenset(name for node in self.term.variables for name in node.columns)


def hold(design: Design, terms: Sequence[TermColumns], tolls: dict[str, float]) -> dict[str, Held]:
    """Some of a design's main effects. They and their tolls go by their labels."""
    registers = dict(design.layout.dense[:, ::-1].tolist())
    codes = {first: offset for _, offset, first in design.layout.sparse.tolist()}
    needed = [
        [codes[term.columns[0]]] if term.columns[0] in codes else [registers[c] for c in term.columns]
        for term in terms
    ]
    computed = design.bound.compute(design.rows, np.array([r for own in needed for r in own], np.int64))
    held = {}
    for term, values in zip(terms, np.split(computed, np.cumsum([len(own) for own in needed], dtype=int))):
        if term.columns[0] in codes:
            values = (values == np.arange(len(term.columns))[:, None]).astype(float)
        held[term.label] = Held.of(term.term, tolls[term.label], values)
    return held


def moments_of(terms: Sequence[Held], response: np.ndarray, weights: np.ndarray, n: int) -> Moments:
    """That of the constant, the terms and the response, on rows that count for `n`."""
    roots = np.sqrt(weights)
    parts = [np.ones((1, len(roots))), *(each.values for each in terms), response[None]]
    sums = np.zeros((sum(map(len, parts)),) * 2)
    for start in range(0, len(roots), _BLOCK):
        block = slice(start, start + _BLOCK)
        rows = np.concatenate([part[:, block] for part in parts])
        rows *= roots[block]
        sums += rows @ rows.T
    return Moments.of(sums, np.zeros(len(sums)), n)


@kernel(fastmath={"reassoc"})
def _standardise(values: np.ndarray) -> None:
    """Each row, in place. A constant becomes exactly 0."""
    n = values.shape[1]
    for j in range(len(values)):
        first, total, squares = values[j, 0], 0.0, 0.0
        for r in range(n):
            values[j, r] -= first
        for r in range(n):
            total += values[j, r]
        mean = total / n
        for r in range(n):
            squares += (values[j, r] - mean) ** 2
        scale = np.sqrt(n / squares) if squares > 0 else 0.0
        for r in range(n):
            values[j, r] = (values[j, r] - mean) * scale
