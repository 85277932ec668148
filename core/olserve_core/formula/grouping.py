"""The parts of a formula that name groups: lme4's `(1 | g)`, and fixest's `y ~ x | g`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from olserve_core.formula.syntax import Call, Chain, Literal, Node


class RandomEffect(NamedTuple):
    """A random intercept for each level of `factor`, or else a random `slope`."""

    slope: Node | None
    factor: Node


class Sides(NamedTuple):
    """The right side of a formula, taken apart. Each absorbed node is a factor."""

    fixed: Node
    random: list[RandomEffect]
    absorbed: list[Node]


def split_groups(right: Node) -> Sides:
    absorbed: list[Node] = []
    if isinstance(right, Chain) and right.rest[0][0] == "|":
        if len(right.rest) > 1:
            raise right.rest[1][1].error("invalid_formula", "a formula has one '|'. Join factors with '+'.")
        absorbed = [factor for node in _summands(right.rest[0][1]) for factor in _factors(node)]
        right = right.first
    parts = [("+", right)]
    if isinstance(right, Chain) and right.rest[0][0] in "+-":
        parts = [("+", right.first), *right.rest]
    bars = [node for sign, node in parts if sign == "+" and _bar_in(node)]
    random = [effect for node in bars for effect in _random_effects(node)]
    if bars:
        others = tuple((sign, node) for sign, node in parts if node not in bars)
        intercept = Literal("1", right.position, 1, 1)
        right = Chain(right.text, right.position, right.depth, intercept, others) if others else intercept
    return Sides(right, random, absorbed)


def _summands(node: Node) -> list[Node]:
    if isinstance(node, Chain) and all(sign == "+" for sign, _ in node.rest):
        return [node.first, *(operand for _, operand in node.rest)]
    return [node]


def _bar_in(node: Node) -> Chain | None:
    match node:
        case Call(function="(", arguments=(Chain(rest=(("|", _),)) as bar,)):
            return bar
    return None


def _random_effects(node: Node) -> Iterator[RandomEffect]:
    bar = _bar_in(node)
    assert bar is not None
    groups = bar.rest[0][1]
    match bar.first:
        case Literal(text="1"):
            slope = None
        case Chain(first=Literal(text="0") | Call(text="-1"), rest=(("+", slope),)):
            pass
        case Chain(first=slope, rest=(("-", Literal(text="1")) | ("+", Literal(text="0")),)):
            pass
        case given:
            slopes = [each.text for each in _summands(given) if each.text not in ("0", "1")]
            apart = " + ".join([f"(1 | {groups.text})", *(f"(0 + {x} | {groups.text})" for x in slopes)])
            message = f"correlated random effects are not fitted. Make them independent: {apart}."
            raise node.error("invalid_formula", message)
    if isinstance(slope, Chain | Literal):
        raise slope.error("invalid_formula", "a random slope is one number. Put arithmetic inside I().")
    for factor in _factors(groups):
        yield RandomEffect(slope, factor)


def _factors(node: Node) -> Iterator[Node]:
    """`a:b` and `a^b` are one factor of their combinations. `a/b` is `a`, and then that."""
    if isinstance(node, Literal):
        raise node.error("invalid_formula", f"a column of groups is needed here, not {node.text}.")
    if not isinstance(node, Chain):
        yield Call.around("factor", node)
        return
    operators = {operator for operator, _ in node.rest}
    if not (operators <= {":", "^"} or operators == {"/"}):
        raise node.error("invalid_formula", "groups are a column, a:b or a/b. Put arithmetic inside I().")
    members = (node.first, *(operand for _, operand in node.rest))
    for size in range(1 if operators == {"/"} else len(members), len(members) + 1):
        yield Call.around("factor", _interaction(members[:size]))


def _interaction(members: tuple[Node, ...]) -> Node:
    if len(members) == 1:
        return members[0]
    text = f"interaction({', '.join(member.text for member in members)})"
    return replace(Call.around("interaction", members[0]), text=text, arguments=members)
