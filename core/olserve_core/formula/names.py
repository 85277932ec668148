"""What the names in an expression stand for: columns, or else R's constants."""

from collections.abc import Callable, Collection
from dataclasses import replace
from math import inf, pi

from olserve_core.errors import did_you_mean
from olserve_core.formula.syntax import Call, Chain, Literal, Name, Node, names_in

_CONSTANTS = {"pi": pi, "Inf": inf, "T": True, "F": False}
"""As in R, a column of the same name hides one of these."""


def resolve(node: Node, columns: Collection[str]) -> Node:
    """The node with its constants in place, once every other name is known to be one of the columns."""
    node = with_constants(node, columns)
    for name in names_in(node):
        if name.name not in columns:
            hint = did_you_mean(name.name, columns)
            raise name.error("unknown_column", f"there is no column '{name.name}'.{hint}")
    return node


def with_constants(node: Node, columns: Collection[str]) -> Node:
    """A name that stands alone is always meant as a column, so it stays one."""

    def as_constant(part: Node) -> Node:
        if part.text in _CONSTANTS and part.text not in columns:
            return Literal(part.text, part.position, 1, _CONSTANTS[part.text])
        return part

    return node if isinstance(node, Name) else rewrite(node, as_constant)


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Apply a change to every part, the innermost first. The text of the parts around it stays as written."""
    if isinstance(node, Call):
        arguments = tuple(rewrite(argument, change) for argument in node.arguments)
        keywords = tuple((key, rewrite(value, change)) for key, value in node.keywords)
        node = replace(node, arguments=arguments, keywords=keywords)
    elif isinstance(node, Chain):
        rest = tuple((operator, rewrite(operand, change)) for operator, operand in node.rest)
        node = replace(node, first=rewrite(node.first, change), rest=rest)
    return change(node)
