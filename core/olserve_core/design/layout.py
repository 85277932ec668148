"""From terms to numbered columns, with R's factor coding.

Column 0 is the constant, whether or not the model has an intercept. The terms' columns follow in R's order,
and the response, less any offsets, is last.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, product
from math import prod

import numpy as np

from olserve_core.design.bases import written_size
from olserve_core.design.blueprint import Blueprint
from olserve_core.design.compiler import Basis, Compiler, Contrasts, Value
from olserve_core.design.contrasts import contrast_columns
from olserve_core.design.factors import BOOLEAN_LEVELS
from olserve_core.design.language import LANGUAGE
from olserve_core.design.program import Op, Program
from olserve_core.errors import FormulaError
from olserve_core.formula import Formula, Node, Term
from olserve_core.limits import MAX_BASIS_COLUMNS, MAX_COEFFICIENTS

INTERCEPT = "(Intercept)"
_MOST_DENSE_CELLS = 3
"""A term with more factor cells than this is kept as codes, never as dummies."""


@dataclass(frozen=True)
class Variable:
    """A factor has `levels`, and its one step numbers them. Otherwise each step is a column.

    `probes` are finite exactly when the variable is neither missing nor undefined, even at an unseen level.
    """

    node: Node
    steps: tuple[int, ...]
    probes: tuple[int, ...]
    levels: tuple[str, ...] | None = None
    contrasts: Contrasts = "treatment"
    names: tuple[str, ...] = ()
    """Those of the steps, where they are not just numbered."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.node.columns


@dataclass(frozen=True)
class TermColumns:
    term: Term
    columns: range
    inputs: tuple[str, ...]
    is_factor: bool
    """It is made of factors alone."""
    spans_constant: bool
    """Its columns sum to 1, as the first factor's do in a model without an intercept."""

    @property
    def label(self) -> str:
        return self.term.label


@dataclass(frozen=True)
class Layout:
    """A row of the design, as a program's registers.

    Each row of `dense` is a register and its column. Each row of `sparse` is a value's register, an offset's
    register and a first column: the value goes to the column at that offset, or nowhere if it is NaN.
    """

    blueprint: Blueprint
    formula: Formula
    variables: tuple[Variable, ...]
    terms: tuple[TermColumns, ...]
    names: tuple[str, ...]
    program: Program
    dense: np.ndarray
    sparse: np.ndarray
    offset: int | None
    """The register of the sum of the formula's `offsets`, which a prediction adds back."""

    @property
    def width(self) -> int:
        """The number of columns, with the constant and the response."""
        return len(self.names) + 1

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the terms and the offsets read."""
        of_offsets = (name for offset in self.formula.offsets for name in offset.columns)
        return tuple(dict.fromkeys((*inputs_of(self.terms), *of_offsets)))

    def columns_of(self, terms: Sequence[TermColumns] | None = None) -> np.ndarray:
        """The columns of a fit with these terms (all, by default).

        Without an intercept, the constant returns when the factor that spanned it is left out.
        """
        terms = self.terms if terms is None else terms
        has_constant = self.formula.intercept or (
            any(term.spans_constant for term in self.terms) and not any(term.spans_constant for term in terms)
        )
        return np.array([0] * has_constant + [column for term in terms for column in term.columns], np.int64)


def inputs_of(terms: Sequence[TermColumns]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for name in term.inputs))


def predictor_layout(blueprint: Blueprint) -> Layout:
    """The layout of a stored model, for rows that have no response."""
    return lay_out(Compiler(LANGUAGE, blueprint.learned), blueprint.formula(), with_response=False)


def probes_of(compiler: Compiler, node: Node) -> tuple[int, ...]:
    value = compiler.variable(node)
    return value.steps if isinstance(value, Basis) else (value.step,)


def lay_out(compiler: Compiler, formula: Formula, with_response: bool = True) -> Layout:
    """Code the terms. A factor's levels are those known, or else those in the compiler's rows."""
    variables = {node.text: _variable(compiler, node) for node in formula.variables}
    names, terms = [INTERCEPT], []
    dense, sparse = [(compiler.constant(1), 0)], list[tuple[int, int, int]]()
    for term, skips in zip(formula.terms, _skipped_levels(formula, variables)):
        parts = [_coded(compiler, variables[node.text], skip) for node, skip in zip(term.variables, skips)]
        labels = [_labels(*part) for part in parts]
        columns = range(len(names), len(names) + prod(map(len, labels)))
        if columns.stop - (not formula.intercept) > MAX_COEFFICIENTS:
            raise _too_wide(term, columns.stop - columns.start)
        names += reduce(lambda fast, slow: [f"{a}:{b}" for b in slow for a in fast], labels)
        _place(compiler, parts, columns.start, dense, sparse)
        inputs = tuple({name: None for node in term.variables for name in node.columns})
        is_factor = None not in [variables[node.text].levels for node in term.variables]
        terms.append(TermColumns(term, columns, inputs, is_factor, is_factor and not any(skips)))
    response = compiler.number(formula.response)
    checked = [step for variable in variables.values() for step in (*variable.steps, *variable.probes)]
    offset = None
    if formula.offsets:
        offset = reduce(lambda a, b: compiler.emit(Op.ADD, a, b), map(compiler.number, formula.offsets))
        response = compiler.emit(Op.SUBTRACT, response, offset)
        checked.append(offset)
    if with_response:
        dense.append((response, len(names)))
    program = compiler.build([*(step for row in (*dense, *sparse) for step in row[:-1]), *checked])
    return Layout(
        Blueprint.of(formula, compiler.learned),
        formula,
        tuple(variables.values()),
        tuple(terms),
        tuple(names),
        program,
        np.array([(program.registers[step], column) for step, column in dense], np.int64),
        np.array([(*program.locate(steps), column) for *steps, column in sparse], np.int64).reshape(-1, 3),
        None if offset is None else program.registers[offset],
    )


def check_bases(formula: Formula) -> None:
    """Refuse what the written sizes alone rule out, before seconds are spent on learning each basis."""
    sizes, total = {node.text: written_size(node) for node in formula.variables}, 0
    for term in formula.terms:
        size = prod(sizes[node.text] for node in term.variables)
        if (total := total + size) > MAX_COEFFICIENTS:
            raise _too_wide(term, size)


def _too_wide(term: Term, size: int) -> FormulaError:
    count = f"{size:,}" if size < 10**15 else "far too many"
    return term.variables[-1].error(
        "too_many_coefficients",
        f"{term.label[:200]} needs {count} coefficients, taking the model past "
        f"{MAX_COEFFICIENTS:,}. Leave it out, or merge rare levels with pool().",
    )


def _variable(compiler: Compiler, node: Node) -> Variable:
    value, probes = compiler.variable(node), probes_of(compiler, node)
    if isinstance(value, Basis):
        return Variable(node, probes, probes, names=value.names)
    if value.type in ("number", "date"):
        return Variable(node, probes, probes)
    factor = Value("text", value.step, value.levels or BOOLEAN_LEVELS)
    levels = compiler.learn_levels(
        node.text, lambda: (v for v, n in zip(factor.levels, compiler.counts(factor)) if n)
    )
    numbers = {level: number for number, level in enumerate(levels)}
    code = compiler.lookup(factor.step, [numbers.get(level, np.nan) for level in factor.levels])
    return Variable(node, (code,), probes, levels, value.contrasts)


def _coded(compiler: Compiler, variable: Variable, skip: int) -> tuple[Variable, int]:
    """Where a factor would drop its reference level, other contrasts make numeric columns of it."""
    if not (skip and variable.levels) or variable.contrasts == "treatment":
        return variable, skip
    if len(variable.levels) > MAX_BASIS_COLUMNS:
        message = f"these contrasts take up to {MAX_BASIS_COLUMNS} levels. Use factor()."
        raise variable.node.error("formula_too_complex", message)
    columns = contrast_columns(variable.contrasts, len(variable.levels))
    steps = tuple(compiler.lookup(variable.steps[0], column) for column in columns.values())
    return replace(variable, steps=steps, levels=None, names=tuple(columns)), 0


def _skipped_levels(formula: Formula, variables: dict[str, Variable]) -> list[list[int]]:
    """For each variable of each term, 1 if it drops its reference level, else 0.

    A factor drops it when the rest of the term is already in the model. Without an intercept, the first
    factor keeps it. A lone level is kept too, to be reported as aliased.
    """
    holding: dict[str, list[frozenset[str]]] = defaultdict(list)
    result, owed = [], not formula.intercept
    for term in formula.terms:
        key, skips = term.key, []
        for node in term.variables:
            is_factor = len(variables[node.text].levels or ()) > 1
            rest = key - {node.text}
            skip = is_factor and (not rest or any(rest <= earlier for earlier in holding[min(rest)]))
            skips.append(int(skip and not owed))
            owed = owed and not is_factor
        for text in key:
            holding[text].append(key)
        result.append(skips)
    return result


def _labels(variable: Variable, skip: int) -> list[str]:
    text = variable.node.text
    if variable.levels is not None:
        return [f"{text}[{level}]" for level in variable.levels[skip:]]
    if variable.names:
        return [f"{text}[{name}]" for name in variable.names]
    return [text] if len(variable.steps) == 1 else [f"{text}[{n + 1}]" for n in range(len(variable.steps))]


def _place(
    compiler: Compiler,
    parts: list[tuple[Variable, int]],
    start: int,
    dense: list[tuple[int, int]],
    sparse: list[tuple[int, int, int]],
) -> None:
    """Add a term's entries. Its first variable varies fastest."""
    if len(parts) == 1 and not parts[0][0].levels:
        dense += zip(parts[0][0].steps, count(start))
        return
    as_codes = prod(len(v.levels) - skip for v, skip in parts if v.levels) > _MOST_DENSE_CELLS
    choices, offsets, stride = [], [], 1
    for variable, skip in parts:
        steps, size = list(variable.steps), len(variable.levels or variable.steps)
        if variable.levels and as_codes:
            offsets.append(
                compiler.lookup(steps[0], [np.nan] * skip + list(range(0, (size - skip) * stride, stride)))
            )
        else:
            if variable.levels:
                steps = [compiler.lookup(steps[0], indicator) for indicator in np.eye(size)[skip:]]
            choices.append([(step, n * stride) for n, step in enumerate(steps)])
        stride *= size - skip
    for chosen in product(*choices):
        steps, column = [step for step, _ in chosen], start + sum(offset for _, offset in chosen)
        value = reduce(lambda a, b: compiler.emit(Op.MULTIPLY, a, b), steps or [compiler.constant(1)])
        if as_codes:
            sparse.append((value, reduce(lambda a, b: compiler.emit(Op.ADD, a, b), offsets), column))
        else:
            dense.append((value, column))
