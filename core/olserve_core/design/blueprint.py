"""What a formula learned from its training data. With it, the same columns can be built from any rows."""

from dataclasses import dataclass, field

from olserve_core.formula import Formula, Node, Role, Term, parse_expression
from olserve_core.formula.names import with_constants
from olserve_core.spellings import ColumnType, Spelling

type Shares = dict[str, float]
"""Labels with their shares of the rows, commonest first."""


@dataclass(frozen=True)
class Census:
    """What is usual in a column. Every value, flag and item here was in five rows or more."""

    quantiles: tuple[float, ...] = ()
    """Of a number, or of a list's length, at evenly spaced shares."""
    values: Shares = field(default_factory=dict)
    """Of numbers that are levels, or of text that is only tested."""
    flags: Shares = field(default_factory=dict)
    """The items or words that the model looks for."""
    items: tuple[str, ...] | None = None
    """A list's commonest items, whether or not the model looks for them. Older models do not know them."""


@dataclass(frozen=True)
class Input:
    """A column as training saw it. `levels`, with their `shares` of the rows, are kept only where needed."""

    type: ColumnType
    spelling: Spelling = field(default_factory=Spelling)
    levels: tuple[str, ...] | None = None
    shares: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    sd: float | None = None
    missing_share: float = 0.0
    census: Census = field(default_factory=Census, compare=False)


@dataclass(frozen=True)
class Learned:
    """Inputs by column name, and each call's numbers (knots, medians) and levels by its text."""

    inputs: dict[str, Input] = field(default_factory=dict)
    numbers: dict[str, tuple[float, ...]] = field(default_factory=dict)
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Blueprint:
    """`roles` has an entry for each term, or none if all are fixed."""

    response: str
    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    learned: Learned
    offsets: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()

    @classmethod
    def of(cls, formula: Formula, learned: Learned) -> Blueprint:
        terms = tuple(tuple(variable.text for variable in term.variables) for term in formula.terms)
        offsets = tuple(offset.text for offset in formula.offsets)
        roles = tuple(term.role for term in formula.terms)
        return cls(formula.response.text, formula.intercept, terms, learned, offsets, roles)

    def formula(self) -> Formula:
        nodes = {text: self._parsed(text) for text in {text for term in self.terms for text in term}}
        roles = self.roles or [Role.FIXED] * len(self.terms)
        terms = tuple(
            Term(tuple(nodes[text] for text in term), role) for term, role in zip(self.terms, roles)
        )
        offsets = tuple(map(self._parsed, self.offsets))
        return Formula(self._parsed(self.response), self.intercept, terms, offsets=offsets)

    def _parsed(self, text: str) -> Node:
        """`pi` or `T` is a column here exactly if it was one in training."""
        return with_constants(parse_expression(text), self.learned.inputs)
