"""The formula language's syntax: text to trees, and trees to terms. Nothing here sees data."""

from olserve_core.formula.names import resolve
from olserve_core.formula.syntax import Call, Chain, Literal, Name, Node, names_in, parse_expression, quote
from olserve_core.formula.terms import Formula, Role, Term, parse_formula

__all__ = [
    "Call",
    "Chain",
    "Formula",
    "Literal",
    "Name",
    "Node",
    "Role",
    "Term",
    "names_in",
    "parse_expression",
    "parse_formula",
    "quote",
    "resolve",
]
