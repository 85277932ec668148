"""R's term algebra: from the right side of a formula to an ordered list of terms."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property

from olserve_core.errors import Notice
from olserve_core.formula.grouping import split_groups
from olserve_core.formula.names import resolve
from olserve_core.formula.syntax import Call, Chain, Literal, Name, Node, parse_sides
from olserve_core.limits import MAX_COEFFICIENTS

_MAX_STEPS = 1_000_000
_MOST_WARNINGS = 20

_Terms = list[int]
"""Each term is a bit set over the variables, which are numbered as they first appear."""


class Role(StrEnum):
    FIXED = auto()
    RANDOM = auto()
    ABSORBED = auto()


_ORDER = Role.ABSORBED, Role.FIXED, Role.RANDOM


@dataclass(frozen=True)
class Term:
    """One variable, or the interaction of several. A random or absorbed term ends with `factor(groups)`."""

    variables: tuple[Node, ...]
    role: Role = Role.FIXED
    label: str = field(init=False)
    key: frozenset[str] = field(init=False)
    """Equal for `a:b` and `b:a`. A term is marginal to another when its key is a subset."""

    def __post_init__(self) -> None:
        texts = [variable.text for variable in self.variables]
        match self.role, self.variables:
            case Role.ABSORBED, (Call(arguments=(groups,)),):
                label = groups.text
            case Role.RANDOM, (Call(arguments=(groups,)),):
                label = f"(1 | {groups.text})"
            case Role.RANDOM, (slope, Call(arguments=(groups,))):
                label = f"(0 + {slope.text} | {groups.text})"
            case _:
                label = ":".join(texts)
        vars(self).update(label=label, key=frozenset(texts))


@dataclass(frozen=True)
class Formula:
    """The absorbed terms come first, and the random ones last."""

    response: Node
    intercept: bool
    terms: tuple[Term, ...]
    warnings: tuple[Notice, ...] = ()
    offsets: tuple[Node, ...] = ()
    """Calls of `offset()`: known parts of the response, each with a coefficient of 1."""

    @property
    def text(self) -> str:
        parts = [term.label for term in self.terms if term.role != Role.ABSORBED]
        parts += [offset.text for offset in self.offsets]
        right = " + ".join((parts or ["1"]) if self.intercept else ["0", *parts])
        if absorbed := [term.label for term in self.terms if term.role == Role.ABSORBED]:
            right += f" | {' + '.join(absorbed)}"
        return f"{self.response.text} ~ {right}"

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """The distinct variables of the terms, and then the offsets."""
        found: dict[str, Node] = {}
        for term in self.terms:
            for variable in term.variables:
                found.setdefault(variable.text, variable)
        return (*found.values(), *self.offsets)


def parse_formula(text: str, columns: Sequence[str], reserved: Collection[str | None] = ()) -> Formula:
    """Expand a formula. `.` stands for the `columns` that are neither `reserved` nor in the response."""
    response, right = parse_sides(text)
    known = dict.fromkeys(columns)
    response = resolve(response, known)
    if response.functions[:1] == ("cbind",):
        raise response.error(
            "invalid_formula", "a model has one response. Fit one for each column of cbind()."
        )
    right, random, absorbed = split_groups(right)
    grouped = [Term((resolve(factor, known),), Role.ABSORBED) for factor in absorbed]
    grouped += [
        Term(tuple(resolve(node, known) for node in effect if node), Role.RANDOM) for effect in random
    ]
    grouped = list({term.label: term for term in grouped}.values())
    skipped = {*reserved, *response.columns, *(name for t in grouped for name in t.variables[-1].columns)}
    expansion = _Expansion([column for column in columns if column not in skipped])
    found = sorted(expansion.expand(right, adding=True), key=int.bit_count)
    variables = [resolve(variable, known) for variable in expansion.variables]  # a misspelt `- column` too
    terms = [Term(tuple(variables[index] for index in _members(bits))) for bits in found]
    offsets = _offsets(variables, terms)
    terms = [term for term in terms if term.variables[0] not in offsets]
    kept = tuple(term for term in terms if term.label != response.text)
    warnings = list(dict.fromkeys(expansion.warnings))
    if len(kept) < len(terms):
        message = f"{response.text} is the response, so it was left out of the terms."
        warnings.append(Notice("response_as_term", message))
    ordered = sorted([*kept, *grouped], key=lambda term: _ORDER.index(term.role))
    return Formula(response, expansion.intercept or bool(absorbed), tuple(ordered), tuple(warnings), offsets)


def _offsets(variables: Sequence[Node], terms: Sequence[Term]) -> tuple[Node, ...]:
    """R adds an offset even if it is subtracted or crossed. That is never meant, so it is refused."""
    offsets = tuple(node for node in variables if isinstance(node, Call) and node.function == "offset")
    uses = Counter(variable for term in terms for variable in term.variables)
    alone = {term.variables[0] for term in terms if len(term.variables) == 1}
    for offset in offsets:
        if offset not in alone or uses[offset] > 1:
            message = "an offset can only be added. Put any arithmetic inside it, as in + offset(-2 * x)."
            raise offset.error("invalid_formula", message)
    return offsets


def _members(bits: int) -> Iterable[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.intercept = True
        self.variables: list[Node] = []
        self.warnings: list[Notice] = []
        self._numbers: dict[str, int] = {}
        self._steps = 0

    def expand(self, node: Node, adding: bool) -> _Terms:
        """The terms of a node. `adding` is false under a minus sign, where 0 and 1 swap meanings."""
        match node:
            case Name(text="."):
                self._spend(10 * len(self.dot), node)
                return [self._variable(Name.of(column, node.position)) for column in self.dot]
            case Literal(text="0" | "1"):
                self.intercept = adding == (node.value == 1)
                return []
            case Literal():
                raise node.error("invalid_formula", f"{node.text} is not a term. Put arithmetic inside I().")
            case Call(function="(" | "+"):
                return self.expand(node.arguments[0], adding)
            case Call(function="-"):
                self.expand(node.arguments[0], not adding)
                return []
            case Chain(rest=(("+" | "-", _), *_)):
                return self._sum(node, adding)
            case Chain(rest=(("*" | "/" | ":" | "^" | "%in%", _), *_)):
                return self._product(node, adding)
            case Chain(rest=(("|", _), *_)):
                raise node.error(
                    "invalid_formula",
                    "'|' does not join terms here. Add (1 | g) as a term, or use I() for a logical 'or'.",
                )
            case Chain() | Call(function="!"):
                return [self._variable(Call.around("I", node))]
        return [self._variable(node)]

    def _sum(self, node: Chain, adding: bool) -> _Terms:
        terms = dict.fromkeys(self.expand(node.first, adding))
        for operator, operand in node.rest:
            for term in self.expand(operand, adding == (operator == "+")):
                if operator == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
        return self._capped(terms, node)

    def _product(self, node: Chain, adding: bool) -> _Terms:
        terms = first = self.expand(node.first, adding)
        for operator, operand in node.rest:
            terms = self._capped(self._combine(terms, operator, operand, adding), operand)
        is_square = len(first) == 1 and terms == first and node.rest[0][1].text != "1"
        if is_square or node.first.text == "1":
            self._warn_of_arithmetic(node)
        return terms

    def _warn_of_arithmetic(self, node: Chain) -> None:
        """As in R, `x^2` and `x * x` are just `x`, and `1/x` does not divide. That is seldom meant."""
        arithmetic = node.first.text + "".join(
            ("*" if operator == ":" else operator) + operand.text for operator, operand in node.rest
        )
        message = f"In a formula, {node.text} crosses terms and does no arithmetic. Write I({arithmetic})."
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(Notice("not_arithmetic", message))

    def _combine(self, left: _Terms, operator: str, operand: Node, adding: bool) -> _Terms:
        if operator == "^":
            if not (isinstance(operand, Literal) and type(operand.value) is int and operand.value > 0):
                message = "'^' crosses terms and needs a whole number from 1. For a power, use I()."
                raise operand.error("invalid_formula", message)
            crossed = left
            for _ in range(min(operand.value, len(left) + 1) - 1):
                crossed = self._cross(left, crossed, operand)
            return crossed
        right = self.expand(operand, adding)
        match operator:
            case ":":
                return self._cross(left, right, operand)
            case "*":
                return left + right + self._cross(left, right, operand)
            case "/":
                return left + self._cross([_union(left)], right, operand)
            case "%in%":
                return self._cross(left, [_union(right)], operand)
        raise operand.error(
            "invalid_formula", f"'{operator}' does not join terms. Put arithmetic inside I()."
        )

    def _cross(self, left: _Terms, right: _Terms, node: Node) -> _Terms:
        self._spend(len(left) * len(right), node)
        return self._capped((a | b for a in left for b in right), node)

    def _capped(self, terms: Iterable[int], node: Node) -> _Terms:
        distinct: dict[int, None] = {}
        for term in terms:
            distinct[term] = None
            if len(distinct) > MAX_COEFFICIENTS:
                raise node.error("formula_too_complex", f"this makes more than {MAX_COEFFICIENTS:,} terms.")
        self._spend(len(distinct), node)
        return list(distinct)

    def _spend(self, steps: int, node: Node) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise node.error("formula_too_complex", "this expands to too many terms. Cross fewer of them.")

    def _variable(self, node: Node) -> int:
        if node.text not in self._numbers:
            self._numbers[node.text] = len(self.variables)
            self.variables.append(node)
        return 1 << self._numbers[node.text]


def _union(terms: _Terms) -> int:
    bits = 0
    for term in terms:
        bits |= term
    return bits
