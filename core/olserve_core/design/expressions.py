"""Expressions that are not terms, compiled for new rows: a model's `where`, weights and response divisor."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler
from olserve_core.design.language import LANGUAGE
from olserve_core.design.program import Program
from olserve_core.design.source import Source
from olserve_core.formula import Call, Chain, Name, Node, parse_expression
from olserve_core.formula.names import with_constants
from olserve_core.table import Table


@dataclass(frozen=True)
class Expressions:
    """Each of the `nodes` has its value in one of the program's `registers`."""

    nodes: tuple[Node, ...]
    program: Program
    registers: np.ndarray
    learned: Learned

    @classmethod
    def of(cls, nodes: Sequence[Node], known: Learned) -> Expressions:
        return cls.compiled(nodes, Compiler(LANGUAGE, known))

    @classmethod
    def compiled(cls, nodes: Sequence[Node], compiler: Compiler) -> Expressions:
        steps = [compiler.number(node) for node in nodes]
        program = compiler.build(steps)
        return cls(tuple(nodes), program, program.locate(steps), compiler.learned)

    def on(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """A row of values for each expression."""
        return Source(table).bind(self.program, self.learned.inputs).compute(rows, self.registers)


def conditions_in(where: str | None, columns: Collection[str], unknowable: Collection[str]) -> list[Node]:
    """The conditions that `where` joins with `&`, less those that a row to be priced cannot be held to."""
    parts = [] if where is None else _conjuncts(with_constants(parse_expression(where), columns))
    return [part for part in parts if _is_knowable(part, unknowable)]


def weight_in(weights: str | None, columns: Collection[str], unknowable: Collection[str]) -> list[Node]:
    """The expression of a row's weight, if a row to be priced can have one."""
    if weights is None:
        return []
    node = Name.of(weights) if weights in columns else with_constants(parse_expression(weights), columns)
    return [node] if _is_knowable(node, unknowable) else []


def _is_knowable(node: Node, unknowable: Collection[str]) -> bool:
    has_own_columns = bool(node.columns) and not any(name in unknowable for name in node.columns)
    return has_own_columns and "row_number" not in node.functions


def _conjuncts(node: Node) -> Iterator[Node]:
    match node:
        case Call(function="(", arguments=(inner,)):
            yield from _conjuncts(inner)
        case Chain(first=first, rest=rest) if all(operator == "&" for operator, _ in rest):
            for operand in (first, *(operand for _, operand in rest)):
                yield from _conjuncts(operand)
        case _:
            yield node
