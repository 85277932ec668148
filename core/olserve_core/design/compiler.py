"""From an expression's tree to program steps, learning from the data what is not yet known."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal as OneOf

import numpy as np
import pyarrow as pa

from olserve_core.design.blueprint import Input, Learned
from olserve_core.design.equivalents import advice_for
from olserve_core.design.program import Builder, Feed
from olserve_core.design.source import Source, numbers_among
from olserve_core.design.text import answer
from olserve_core.formula import Call, Chain, Literal, Name, Node
from olserve_core.spellings import ColumnType
from olserve_core.table import Column, spread_over, texts_in

type Contrasts = OneOf["treatment", "poly", "sum", "helmert"]


@dataclass(frozen=True)
class Value:
    """One column of a type. For text, the step holds numbers into `levels`."""

    type: ColumnType
    step: int
    levels: tuple[str, ...] = ()
    contrasts: Contrasts = "treatment"
    """How text is coded as a term. An ordered factor has `poly`."""


@dataclass(frozen=True)
class Basis:
    """Several numeric columns that make one variable. Without `names`, they are numbered.

    Each of the `penalties` is a block of the steps, whose squared coefficients are penalised with one weight.
    `probes`, if given, are fewer steps that are finite exactly when all the columns are.
    `axes` has, for each block, any weights under which its columns add up to a value's rank.
    """

    steps: tuple[int, ...]
    names: tuple[str, ...] = ()
    penalties: tuple[range, ...] = ()
    probes: tuple[int, ...] = ()
    axes: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class Language:
    """The meanings of calls and operators. They call back into the compiler for their operands."""

    functions: Mapping[str, Callable[[Compiler, Call], Value | Basis]]
    chain: Callable[[Compiler, Chain], Value]


class Compiler(Builder):
    """Compiles against what is `known`. Given a source, it learns the rest from its `rows`.

    `learned` collects exactly what the compiled expressions used.
    """

    def __init__(
        self, language: Language, known: Learned, source: Source | None = None, rows: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.learned = Learned()
        self.rows = np.arange(0) if rows is None else rows
        self._language, self._known, self._source = language, known, source
        self._compiled: dict[str, Value | Basis] = {}

    def on(self, source: Source, rows: np.ndarray) -> Compiler:
        """For computing, on other rows, the steps that are compiled already."""
        other = copy(self)
        other._source = source
        other.rows = rows
        return other

    def variable(self, node: Node) -> Value | Basis:
        if node.text not in self._compiled:
            self._compiled[node.text] = self._compile(node)
        return self._compiled[node.text]

    def value(self, node: Node) -> Value:
        value = self.variable(node)
        if isinstance(value, Basis):
            raise node.error(
                "invalid_formula", f"{node.text} makes several columns, so it can only be a term."
            )
        return value

    def number(self, node: Node) -> int:
        """The step of an operand that arithmetic can take."""
        if self.type_of(node) == "text":
            message = f"{node.text} is text, and a number is needed here."
            if isinstance(node, Name):
                message += f" If it holds numbers, upload it with type={node.name}:number."
                message += f" To number its levels, write as.numeric(factor({node.text}))."
            raise node.error("wrong_type", message)
        return self.value(node).step

    def type_of(self, node: Node) -> ColumnType:
        return self.input(node).type if isinstance(node, Name) else self.value(node).type

    def substitute(self, definition: Node, parameters: Mapping[str, Value]) -> Value:
        """The value of an expression that reads no column, given the values of some parts by their text."""
        outer = self._compiled
        self._compiled = dict(parameters)
        try:
            return self.value(definition)
        finally:
            self._compiled = outer

    def test(self, node: Node, test: str, argument: str = "") -> int:
        """Ask a question of text. Of a bare column, that needs no levels, so the model stores none."""
        if self.type_of(node) != "text":
            raise node.error("wrong_type", f"{node.text} is not text.")
        if isinstance(node, Name):
            return self.feed(Feed(node.name, test, argument))
        value = self.value(node)
        return self.lookup(value.step, [answer(level, [(test, argument)])[0] for level in value.levels])

    def recode(self, value: Value, levels: Sequence[str]) -> int:
        """The step of a text value's numbers among other `levels`. Levels not among them count as unseen."""
        if tuple(levels) == value.levels:
            return value.step
        return self.lookup(value.step, numbers_among(value.levels, levels, len(levels)), len(levels))

    def input(self, node: Name) -> Input:
        if node.name not in self.learned.inputs:
            self.learned.inputs[node.name] = self._known.inputs.get(node.name) or self._new_input(node)
        return self.learned.inputs[node.name]

    def learn_numbers(self, node: Node, learn: Callable[[], Iterable[float]]) -> np.ndarray:
        numbers = self._known.numbers.get(node.text) or self._data().numbers.get(node.text)
        if numbers is None:
            numbers = self._data().numbers[node.text] = tuple(map(float, learn()))
        self.learned.numbers[node.text] = numbers
        return np.array(numbers)

    def learn_levels(self, key: str, learn: Callable[[], Iterable[str]]) -> tuple[str, ...]:
        known = self._known.levels.get(key)
        levels = self.learned.levels[key] = tuple(learn()) if known is None else known
        return levels

    def compute(self, *steps: int) -> np.ndarray:
        """The steps' values on the rows being learned from: one row of the result for each."""
        program = self.build(steps)
        return self._data().bind(program, self.learned.inputs).compute(self.rows, program.locate(steps))

    def sample(self, node: Node, *steps: int) -> np.ndarray:
        """As `compute`, on the rows where all the steps are finite."""
        values = self.compute(*steps)
        finite = np.isfinite(values).all(axis=0)
        if not finite.any():
            raise node.error("no_rows", f"{node.text} has no values to learn from.")
        return values if finite.all() else values[:, finite]

    def distinct(self, node: Node, step: int) -> np.ndarray:
        """The finite values of a step, in order. Adding 0 turns -0 into 0, which hashing would tell apart."""
        return np.sort(pa.array(self.sample(node, step)[0] + 0.0).unique())

    def counts(self, value: Value) -> np.ndarray:
        """How many of the rows have each level."""
        codes = np.fmin(self.compute(value.step)[0], len(value.levels)).astype(np.intp)
        return np.bincount(codes, minlength=len(value.levels) + 1)[:-1]

    def cells(self, node: Name, most: int) -> Counter[str]:
        """How often each text occurs, in at `most` so many rows. The model learns no levels from this."""
        return texts_in(self._data().table[node.name].take(spread_over(self.rows, most)))

    def level_counts(self, name: str) -> tuple[Column, np.ndarray]:
        """A text column, and how many of the rows have each of its levels."""
        column = self._data().table[name]
        codes = column.values if len(self.rows) == len(column.values) else column.values[self.rows]
        return column, np.bincount(codes + 1, minlength=len(column.levels) + 1)[1:]

    def _data(self) -> Source:
        if self._source is None:
            raise LookupError("The blueprint lacks something that its terms need.")
        return self._source

    def _new_input(self, node: Name) -> Input:
        column = self._data().table[node.name]
        if refusal := column.refusal_for(self.rows):
            raise node.error("mixed_column", refusal)
        return Input(column.type, column.reading.spelling)

    def _compile(self, node: Node) -> Value | Basis:
        match node:
            case Name():
                return self._column(node)
            case Literal(value=str(text)):
                return Value("text", self.constant(0), (text,))
            case Literal(value=bool(flag)):
                return Value("boolean", self.constant(flag))
            case Literal(value=number):
                return Value("number", self.constant(np.nan if number is None else float(number)))
            case Chain():
                return self._language.chain(self, node)
        if node.function not in self._language.functions:
            hint = advice_for(node.function, self._language.functions)
            raise node.error("unknown_function", f"there is no function '{node.function}'.{hint}")
        return self._language.functions[node.function](self, node)

    def _column(self, node: Name) -> Value:
        known = self.input(node)
        if known.type == "text" and known.levels is None:
            column, counts = self.level_counts(node.name)
            seen = column.in_declared_order(np.flatnonzero(counts))
            levels = tuple(map(column.levels.__getitem__, seen.tolist()))
            shares = tuple((counts[seen] / counts[seen].sum()).round(6).tolist())
            known = self.learned.inputs[node.name] = replace(known, levels=levels, shares=shares)
        return Value(known.type, self.feed(Feed(node.name)), known.levels or ())
