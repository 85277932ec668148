"""From the model's scale back to the units of the response column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import and_

import numpy as np

from olserve_core.design import Design, Layout
from olserve_core.design.arguments import constant_of
from olserve_core.design.bases import recurrence
from olserve_core.design.blueprint import Learned
from olserve_core.design.expressions import Expressions
from olserve_core.formula import Call, Chain, Name, Node
from olserve_core.progress import Progress
from olserve_core.table import Table

_NODES = 12
_MOST_POINTS = 1 << 16

_Undo = Callable[[np.ndarray], np.ndarray]
_Step = tuple[_Undo, bool]
"""A function's inverse, and whether the function's values are never negative."""

_PER_UNIT: _Step = (np.positive, False)
"""Stands for multiplying by each row's divisor, until `Inverse.given` says what that is."""

_INVERSES: dict[str, _Step] = {
    "log": (np.exp, False),
    "log1p": (np.expm1, False),
    "log2": (np.exp2, False),
    "log10": (lambda v: 10.0**v, False),
    "asinh": (np.sinh, False),
    "sqrt": (np.square, True),
    "exp": (np.log, True),
    "-": (np.negative, False),
}


@dataclass(frozen=True)
class Inverse:
    """Undoes a monotone transform of one column. With no steps it changes nothing.

    A response such as `log(price / area)` has a `divisor`: the product of some expressions of other columns.
    """

    column: str | None = None
    steps: tuple[_Step, ...] = ()
    divisor: Expressions | None = None

    def given(self, divisors: np.ndarray | float | None) -> Inverse:
        """For rows with these divisors, which lie along the last axis of what is to be undone."""
        if divisors is None:
            return self
        scaling: _Step = (lambda v: v * divisors, False)
        return replace(self, steps=tuple(scaling if step is _PER_UNIT else step for step in self.steps))

    def divisors(self, table: Table, rows: np.ndarray) -> np.ndarray | None:
        return None if self.divisor is None else self.divisor.on(table, rows).prod(axis=0)

    def for_rows(self, design: Design) -> Inverse:
        return self.given(self.divisors(design.source.table, design.rows))

    def __call__(self, linear: np.ndarray, clamp: bool = True) -> np.ndarray:
        """`clamp` moves a value that the transform cannot take to the nearest that it can."""
        for undo, never_negative in self.steps:
            linear = undo(np.maximum(linear, 0) if clamp and never_negative else linear)
        return linear

    def smearing(self, residuals: np.ndarray, weights: np.ndarray | None) -> ResidualLaw:
        """A law that gives these residuals' mean in the column's units. For a log, one point is enough."""
        outer, *inner = self.steps
        if outer in (_INVERSES["log"], _INVERSES["log1p"]) and all(step is _PER_UNIT for step in inner):
            return ResidualLaw(np.log([np.average(np.exp(residuals), weights=weights)]), np.ones(1))
        return ResidualLaw.of(residuals, weights)

    def value_and_mean(self, linear: np.ndarray, law: ResidualLaw | None) -> tuple[np.ndarray, np.ndarray]:
        """Many rows' predictions, for scoring. Where a row has no mean, its value stands in."""
        if law is None or not self.steps:
            return linear, linear
        with np.errstate(all="ignore"):
            value = self(linear)
            mean = sum(weight * self(linear + node, False) for node, weight in zip(law.nodes, law.weights))
        return value, np.where(np.isnan(mean), value, mean)

    @property
    def bounded(self) -> bool:
        return any(never_negative for _, never_negative in self.steps)


@dataclass(frozen=True)
class ResidualLaw:
    """The residuals' distribution as a Gaussian quadrature: a few points with the same first 23 moments.

    Duan's smearing mean over them is exact for a power and good to rounding for a log, at a fixed size.
    """

    nodes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray | None) -> ResidualLaw:
        weights = np.ones(len(residuals)) if weights is None else weights
        if len(residuals) > _MOST_POINTS and (spread := np.ptp(residuals)) > 0:
            bins = ((residuals - residuals.min()) * (_MOST_POINTS / spread)).astype(np.intp)
            totals, weights = np.bincount(bins, residuals * weights), np.bincount(bins, weights)
            residuals, weights = totals[weights > 0] / weights[weights > 0], weights[weights > 0]
        a, b = recurrence(residuals, weights, _NODES)
        nodes, vectors = np.linalg.eigh(np.diag(a) + np.diag(b[1:-1], -1))
        spare = (0, _NODES - len(nodes))
        return cls(np.pad(nodes, spare, mode="edge"), np.pad(vectors[0] ** 2, spare))

    def merged(self, other: ResidualLaw) -> ResidualLaw:
        """Each has its own rows' moments, so the points of both have those of all. Weights keep their sum."""
        weights = np.append(self.weights, other.weights)
        return ResidualLaw.of(np.append(self.nodes, other.nodes), weights).scaled(weights.sum())

    def scaled(self, total: float) -> ResidualLaw:
        return ResidualLaw(self.nodes, self.weights * (total / self.weights.sum()))


def inverse_of(layout: Layout) -> Inverse:
    """The inverse that the response's form allows. It has no column if there is none."""
    steps: list[_Step] = []
    divisors: list[Node] = []
    learned = layout.blueprint.learned
    node: Node | None = layout.formula.response
    while node is not None and not isinstance(node, Name):
        if not divisors and (ratio := _split_ratio(node)):
            node, divisors = ratio
            steps.append(_PER_UNIT)
        node = _peel(node, learned, steps)
    if node is None or any(node.name in divisor.columns for divisor in divisors):
        return Inverse()
    return Inverse(node.name, tuple(steps), Expressions.of(divisors, learned) if divisors else None)


def log_rate(layout: Layout) -> float | None:
    """If the response is a logarithm, the natural log of its base."""
    node: Node | None = layout.formula.response
    steps: list[_Step] = []
    while isinstance(node, Call) and not steps:
        function = node.function
        node = _peel(node, layout.blueprint.learned, steps)
    if not (steps and function in ("log", "log2", "log10")):
        return None
    undo, _ = steps[0]
    return float(np.log(undo(np.ones(1)))[0])


def proven_inverse(design: Design) -> Inverse:
    """As `inverse_of`, if it also gives the training values back. A square does not, if some are negative."""
    inverse = inverse_of(design.layout)
    if inverse.column is None or not inverse.bounded:
        return inverse
    return inverse if design.over_parts(_is_undone, and_) else Inverse()


def _is_undone(part: Design, progress: Progress) -> bool:
    inverse = inverse_of(part.layout)
    actual = part.source.table[inverse.column or ""].values[part.rows]
    with np.errstate(all="ignore"):
        undone = inverse.for_rows(part)(part.response())
        return np.allclose(undone, actual, rtol=1e-6, atol=1e-9 * np.abs(actual).max())


def _split_ratio(node: Node) -> tuple[Chain, list[Node]] | None:
    """A product without its divisors that read columns, and those divisors."""
    if not isinstance(node, Chain):
        return None
    divisors = [operand for operator, operand in node.rest if operator == "/" and operand.columns]
    rest = tuple((operator, operand) for operator, operand in node.rest if operand not in divisors)
    has_numerator = node.first.columns or any(operand.columns for _, operand in rest)
    is_product = all(operator in "*/" for operator, _ in rest)
    return (replace(node, rest=rest), divisors) if divisors and has_numerator and is_product else None


def _peel(node: Node, learned: Learned, steps: list[_Step]) -> Node | None:
    """Add the inverse of the outermost operation, and return its operand."""
    match node:
        case Call(function="I" | "(" | "+" | "as.numeric", arguments=(inner,)):
            return inner
        case Call(function="scale", arguments=(inner, *_)):
            mean, spread = learned.numbers[node.text]
            steps.append((lambda v: v * spread + mean, False))
            return inner
        case Call(function=name, arguments=(inner,), keywords=()) if name in _INVERSES:
            steps.append(_INVERSES[name])
            return inner
        case (
            Call(function="log", arguments=(inner, given))
            | Call(function="log", arguments=(inner,), keywords=((_, given),))
        ):
            base = constant_of(given)
            steps.append((lambda v: np.power(base or 1, v), False))
            return inner if base else None
        case Chain(first=inner, rest=(("^", given),)):
            power = constant_of(given)
            steps.append((lambda v: v ** (1 / (power or 1)), True))
            return inner if power else None
        case Chain():
            return _peel_arithmetic(node, steps)
    return None


def _peel_arithmetic(node: Chain, steps: list[_Step]) -> Node | None:
    parts = [
        (operator, operand, constant_of(operand)) for operator, operand in (("", node.first), *node.rest)
    ]
    unknown = [(operator, operand) for operator, operand, value in parts if value is None]
    known = [(operator, value) for operator, _, value in parts if value is not None]
    operators = {operator for operator, _ in node.rest}
    if len(unknown) != 1:
        return None
    ((role, inner),) = unknown
    if operators <= {"+", "-"}:
        offset = sum(-value if operator == "-" else value for operator, value in known)
        steps.append((lambda v: offset - v if role == "-" else v - offset, False))
    elif operators <= {"*", "/"} and all(value for _, value in known):
        factor = np.prod([1 / value if operator == "/" else value for operator, value in known])
        steps.append((lambda v: v / factor, False))
        if role == "/":
            steps.append((np.reciprocal, True))
    else:
        return None
    return inner
