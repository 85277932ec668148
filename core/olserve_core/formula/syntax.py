"""R's expression grammar. Every node carries its canonical `text`, which parses back to the same tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from math import isinf
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from olserve_core.errors import FormulaError
from olserve_core.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH

_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_GRAMMAR = rf"""
    formula: either "~" either
    ?either: both (OR both)*
    ?both: negation (AND negation)*
    ?negation: comparison | NOT negation -> prefix
    ?comparison: sum (COMPARE sum)?
    ?sum: product (SIGN product)*
    ?product: special (TIMES special)*
    ?special: colon (SPECIAL colon)*
    ?colon: signed (COLON signed)*
    ?signed: power | SIGN signed -> prefix
    ?power: atom (POWER signed)?
    ?atom: NAME -> name | QUOTED -> quoted | NUMBER -> number | STRING -> string
         | OPEN either ")" -> group
         | (NAME | QUALIFIED) OPEN (argument ("," argument)*)? ")" -> call
    ?argument: either | NAME "=" either -> keyword

    OR: /\|\|?/
    AND: /&&?/
    NOT: "!"
    COMPARE: /[<>]=?|[=!]=/
    SIGN: /[+-]/
    TIMES: /[*\/]/
    SPECIAL: /%(in|\/)?%/
    COLON: ":"
    POWER.2: /\^|\*\*/
    OPEN: "("
    NAME: /{_NAME}/
    QUALIFIED.2: /{_NAME}:::?{_NAME}/
    QUOTED: /`(?:[^`\\]|\\.)+`/s
    NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?/
    STRING: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s
    %ignore /\s+/
"""
_is_name = re.compile(_NAME).fullmatch
_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": None}
_RESERVED = {*_CONSTANTS, "NULL", "Inf", "NaN", "if", "else", "for", "in", "while", "function", "next", "."}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_R_NOTATION = {
    "$": "unexpected '$'. Name the column alone, without its data frame.",
    "[": "unexpected '['. Name columns one by one, and choose rows with where, as in 'row_number() != 6'.",
    "=": "unexpected '='. Compare with '=='.",
    "~": "unexpected '~'. Only one parts the response from the terms. For cases, nest ifelse(test, yes, no).",
    "%": "unexpected '%'. The operators with it are %%, %/% and %in%. For 'not in', write !(x %in% c(...)).",
}


@dataclass(frozen=True, eq=False)
class _Node:
    text: str
    position: int
    depth: int

    def __post_init__(self) -> None:
        if self.depth > MAX_FORMULA_DEPTH:
            raise self.error("formula_too_complex", f"this is nested more than {MAX_FORMULA_DEPTH} deep.")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The distinct columns that it names."""
        return tuple(dict.fromkeys(name.name for name in names_in(cast("Node", self))))

    @cached_property
    def functions(self) -> tuple[str, ...]:
        """The functions that it calls, the outermost first."""
        return tuple(part.function for part in walk(cast("Node", self)) if isinstance(part, Call))

    def error(self, code: str, message: str) -> FormulaError:
        return FormulaError(code, message, self.position)


@dataclass(frozen=True, eq=False)
class Name(_Node):
    name: str

    @classmethod
    def of(cls, name: str, position: int = 1) -> Name:
        return cls(quote(name), position, 1, name)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True, eq=False)
class Literal(_Node):
    value: bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Call(_Node):
    """A function call. Brackets are the function `(`, and the prefixes are `-`, `+` and `!`.

    A package's name, as in `splines::ns`, is in the `text` alone.
    """

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    @classmethod
    def around(cls, function: str, node: Node) -> Call:
        return cls(f"{function}({node.text})", node.position, node.depth + 1, function, (node,))


@dataclass(frozen=True, eq=False)
class Chain(_Node):
    """Operands joined by operators of one precedence. Flat, so that a long sum is not a deep tree."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


type Node = Name | Literal | Call | Chain


def quote(name: str) -> str:
    """A column name as a formula spells it."""
    return name if _is_name(name) and name not in _RESERVED else _enclose(name, "`")


def quote_text(text: str) -> str:
    """Text as a formula spells it."""
    return _enclose(text, '"')


def walk(node: Node) -> Iterator[Node]:
    """A node and those under it, from left to right."""
    yield node
    if isinstance(node, Call):
        options = (value for _, value in node.keywords if value.text not in ("T", "F"))  # as in raw = T
        for child in (*node.arguments, *options):
            yield from walk(child)
    elif isinstance(node, Chain):
        for child in (node.first, *(operand for _, operand in node.rest)):
            yield from walk(child)


def names_in(node: Node) -> list[Name]:
    """The column references under a node."""
    return [node] if isinstance(node, Name) else [part for part in walk(node) if isinstance(part, Name)]


def parse_expression(text: str) -> Node:
    return _parse(text, "either")


def parse_sides(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ terms`."""
    return _parse(text, "formula")


def _parse(text: str, start: str) -> Any:
    if len(text) > MAX_FORMULA_LENGTH:
        message = f"the text is longer than {MAX_FORMULA_LENGTH:,} characters."
        raise FormulaError("formula_too_complex", message, MAX_FORMULA_LENGTH + 1)
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        offset = len(text) if ended else error.pos_in_stream or 0
        raise FormulaError("invalid_formula", _explain(text, offset, start), offset + 1) from None


def _explain(text: str, offset: int, start: str) -> str:
    found = text[offset : offset + 12]
    if start == "formula" and ("~" not in text or text.lstrip().startswith("~")):
        return "a formula needs a response, '~' and terms, as in 'price ~ area + zone'."
    if not found:
        return "the text ends too soon. Add the missing operand or closing bracket."
    if found[0] in "`'\"" and found[0] not in text[offset + 1 :]:
        return f"this {found[0]} is never closed."
    if found[0] in _R_NOTATION:
        return _R_NOTATION[found[0]]
    return f"unexpected {found!r}. A column name with spaces or symbols goes in `back-quotes`."


def _enclose(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _contents(token: Token) -> str:
    return re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), token[1:-1], flags=re.S)


def _at(token: Token) -> int:
    return (token.start_pos or 0) + 1


def _contrast_as_text(argument: Any) -> Any:
    """The `sum` of `C(x, sum)` names a coding, and not a column."""
    if isinstance(argument, tuple):
        return argument[0], _contrast_as_text(argument[1])
    return (
        Literal(argument.text, argument.position, 1, argument.name)
        if isinstance(argument, Name)
        else argument
    )


class _Build(Transformer):
    def formula(self, children: list[Node]) -> tuple[Node, ...]:
        return tuple(children)

    keyword = formula

    def name(self, children: list[Token]) -> Node:
        word, at = str(children[0]), _at(children[0])
        return Literal(word, at, 1, _CONSTANTS[word]) if word in _CONSTANTS else Name(word, at, 1, word)

    def quoted(self, children: list[Token]) -> Node:
        return Name.of(_contents(children[0]), _at(children[0]))

    def string(self, children: list[Token]) -> Node:
        value = _contents(children[0])
        return Literal(quote_text(value), _at(children[0]), 1, value)

    def number(self, children: list[Token]) -> Node:
        digits, at = children[0].rstrip("L"), _at(children[0])
        value: float = float(digits)
        if isinf(value):
            raise FormulaError("invalid_formula", "this number is too large.", at)
        if digits.isdigit():
            value = int(digits.lstrip("0") or 0)  # exact, to be compared with long ids
        elif value.is_integer() and value < 1e15:
            value = int(value)
        return Literal(repr(value), at, 1, value)

    def group(self, children: list[Any]) -> Node:
        bracket, inner = children
        return Call(f"({inner.text})", _at(bracket), inner.depth + 1, "(", (inner,))

    def prefix(self, children: list[Any]) -> Node:
        operator, operand = children
        return Call(f"{operator}{operand.text}", _at(operator), operand.depth + 1, str(operator), (operand,))

    def call(self, children: list[Any]) -> Node:
        written, _, *given = children
        function = str(written).rpartition(":")[2]
        if function == "C":
            given[1:] = map(_contrast_as_text, given[1:])
        arguments = tuple(item for item in given if not isinstance(item, tuple))
        keywords = tuple((str(item[0]), item[1]) for item in given if isinstance(item, tuple))
        parts = [node.text for node in arguments] + [f"{key} = {node.text}" for key, node in keywords]
        depth = 1 + max((node.depth for node in (*arguments, *(node for _, node in keywords))), default=0)
        return Call(f"{written}({', '.join(parts)})", _at(written), depth, function, arguments, keywords)

    def chain(self, children: list[Any]) -> Node:
        first = children[0]
        rest = tuple((_SYNONYMS.get(op, str(op)), node) for op, node in zip(children[1::2], children[2::2]))
        text = first.text + "".join((op if op in _UNSPACED else f" {op} ") + node.text for op, node in rest)
        return Chain(text, first.position, 1 + max(node.depth for node in children[::2]), first, rest)

    either = both = comparison = sum = product = special = colon = power = chain


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["formula", "either"], transformer=_Build())
