"""From terms to numbered columns, with R's factor coding.

Column 0 is the constant, whether or not the model has an intercept. The terms' columns follow in R's order,
and the response, less any offsets, is last.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, compress, count, product
from math import prod

import numpy as np

from olserve_core.design.bases import written_size
from olserve_core.design.blueprint import Blueprint
from olserve_core.design.compiler import Basis, Compiler, Contrasts, Value
from olserve_core.design.contrasts import contrast_columns
from olserve_core.design.factors import BOOLEAN_LEVELS
from olserve_core.design.language import LANGUAGE
from olserve_core.design.program import Op, Program
from olserve_core.design.source import numbers_among
from olserve_core.errors import FormulaError
from olserve_core.formula import Formula, Node, Role, Term
from olserve_core.limits import MAX_BASIS_COLUMNS, MAX_COEFFICIENTS, MAX_LEVELS

INTERCEPT = "(Intercept)"
_MOST_DENSE_CELLS = 3
"""A term with more factor cells than this is kept as codes, never as dummies."""
_FEWEST_WIDE_LEVELS = 100
_MOST_DENSE_ABSORBED = 1500
"""Levels of the absorbed factors other than the widest. With more, all of them are wide."""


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
    penalties: tuple[range, ...] = ()
    axes: tuple[tuple[float, ...], ...] = ()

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
    penalties: tuple[range, ...] = ()
    """Blocks of the columns, each with a penalty of its own."""
    shape: tuple[int, ...] = ()
    """How many columns each variable has in it. The first varies fastest."""

    @property
    def label(self) -> str:
        return self.term.label

    @property
    def role(self) -> Role:
        return self.term.role


@dataclass(frozen=True)
class Layout:
    """A row of the design, as a program's registers.

    Each row of `dense` is a register and its column. Each row of `sparse` is a value's register, an offset's
    register and a first column: the value goes to the column at that offset, or nowhere if it is NaN.

    The `wide` columns are the levels of the widest factor, if it has many. A row is in only one of them, so
    their cross-products are diagonal, and are never held as a matrix. (Several large absorbed factors are all
    wide.) The other columns are the narrow ones.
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
    wide: range

    @property
    def width(self) -> int:
        """The number of columns, with the constant and the response."""
        return len(self.names) + 1

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the terms and the offsets read."""
        of_offsets = (name for offset in self.formula.offsets for name in offset.columns)
        return tuple(dict.fromkeys((*inputs_of(self.terms), *of_offsets)))

    @property
    def penalties(self) -> list[range]:
        return [block for term in self.terms for block in term.penalties]

    def terms_in(self, role: Role) -> list[TermColumns]:
        return [term for term in self.terms if term.role == role]

    @cached_property
    def wide_slots(self) -> np.ndarray:
        """The rows of `sparse` that fill the wide columns, which are here numbered from 0."""
        return self.sparse[self._is_wide_slot] - [0, 0, self.wide.start]

    @cached_property
    def narrow(self) -> Layout:
        """For reading rows: the narrow columns numbered from 0, with the `wide_slots` last in `sparse`."""
        if not self.wide:
            return self
        dense = self.dense.copy()
        sparse = self.sparse[~self._is_wide_slot]
        for slots in (dense, sparse):
            slots[slots[:, -1] >= self.wide.stop, -1] -= len(self.wide)
        return replace(self, dense=dense, sparse=np.vstack([sparse, self.wide_slots]))

    @property
    def _is_wide_slot(self) -> np.ndarray:
        return (self.sparse[:, 2] >= self.wide.start) & (self.sparse[:, 2] < self.wide.stop)

    def columns_of(self, terms: Sequence[TermColumns] | None = None) -> np.ndarray:
        """The columns of a fit with these terms (all, by default).

        Without an intercept, the constant returns when the factor that spanned it is left out.
        """
        terms = self.terms if terms is None else terms
        has_constant = self.formula.intercept or (
            any(term.spans_constant for term in self.terms) and not any(term.spans_constant for term in terms)
        )
        return np.fromiter(chain([0] * has_constant, *(term.columns for term in terms)), np.int64)


def inputs_of(terms: Sequence[TermColumns]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for name in term.inputs))


def predictor_layout(blueprint: Blueprint, pinned: Collection[str] = ()) -> Layout:
    """The layout of a stored model, for rows that have no response. `pinned` factors are at level 0."""
    compiler = Compiler(LANGUAGE, blueprint.learned)
    return lay_out(compiler, blueprint.formula(), with_response=False, pinned=dict.fromkeys(pinned, 0))


def probes_of(compiler: Compiler, node: Node) -> tuple[int, ...]:
    value = compiler.variable(node)
    return (value.probes or value.steps) if isinstance(value, Basis) else (value.step,)


def factor_of(value: Value | Basis) -> Value | None:
    """A variable as a factor, if a term codes it as one."""
    if isinstance(value, Basis) or value.type in ("number", "date"):
        return None
    return Value("text", value.step, value.levels or BOOLEAN_LEVELS)


def lay_out(
    compiler: Compiler, formula: Formula, with_response: bool = True, pinned: Mapping[str, int] | None = None
) -> Layout:
    """Code the terms. A factor's levels are those known, or else those in the compiler's rows.

    A `pinned` factor is at the level of that number in every row, whatever the row holds.
    """
    variables = {node.text: _variable(compiler, node) for node in formula.variables}
    for text, level in (pinned or {}).items():
        variables[text] = replace(variables[text], steps=(compiler.constant(level),))
    names = [INTERCEPT]
    terms = []
    n_coefficients = int(formula.intercept)
    dense, sparse = [(compiler.constant(1), 0)], list[tuple[int, int, int]]()
    for term, skips in zip(formula.terms, _skipped_levels(formula, variables)):
        own = [variables[node.text] for node in term.variables]
        if term.role != Role.FIXED:
            own[-1] = replace(own[-1], contrasts="treatment")
        parts = [_coded(compiler, variable, skip) for variable, skip in zip(own, skips)]
        shape = tuple(len(variable.levels or variable.steps) - skip for variable, skip in parts)
        size = prod(shape)
        columns = range(len(names), len(names) + size)
        if term.role == Role.FIXED:
            if (n_coefficients := n_coefficients + size) > MAX_COEFFICIENTS:
                raise _too_wide(term, size)
            labels = [_labels(*part) for part in parts]
            names += reduce(lambda fast, slow: [f"{a}:{b}" for b in slow for a in fast], labels)
        else:
            _check_groups(term, own)
            names += [term.label] * size
        _place(compiler, parts, term.role, columns.start, dense, sparse)
        inputs = tuple({name: None for node in term.variables for name in node.columns})
        is_factor = all(variable.levels is not None for variable in own)
        spans_constant = is_factor and not any(skips) and term.role == Role.FIXED
        penalties = _penalties(term, own, columns)
        terms.append(TermColumns(term, columns, inputs, is_factor, spans_constant, penalties, shape))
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
        _wide_columns(terms, len(names)),
    )


def _wide_columns(terms: list[TermColumns], n_columns: int) -> range:
    absorbed = [term.columns for term in terms if term.role == Role.ABSORBED]
    factors = [t for t in terms if t.role != Role.FIXED or (t.is_factor and len(t.term.variables) == 1)]
    wide = max((term.columns for term in factors), key=len, default=range(0))
    if sum(len(columns) for columns in absorbed if columns != wide) > _MOST_DENSE_ABSORBED:
        wide = range(absorbed[0].start, absorbed[-1].stop)
    if n_columns - len(wide) > MAX_COEFFICIENTS + _MOST_DENSE_ABSORBED * bool(absorbed):
        widest = max((t for t in terms if t.columns.start not in wide), key=lambda term: len(term.columns))
        raise _too_wide(widest.term, len(widest.columns))
    return wide if len(wide) >= _FEWEST_WIDE_LEVELS else range(0)


def _check_groups(term: Term, variables: list[Variable]) -> None:
    *slopes, factor = variables
    if any(slope.levels or len(slope.steps) > 1 for slope in slopes):
        message = f"a random slope is one number. For a factor, use (1 | a:b), and not {term.label}."
        raise slopes[0].node.error("invalid_formula", message)
    if (n_levels := len(factor.levels or ())) > MAX_LEVELS:
        message = f"{term.label} has {n_levels:,} levels, and the limit is {MAX_LEVELS:,}."
        raise factor.node.error("too_many_coefficients", message)
    if term.role == Role.RANDOM and n_levels < 2:
        raise factor.node.error("invalid_value", f"{term.label} needs two or more levels. Leave it out.")


def _penalties(term: Term, variables: list[Variable], columns: range) -> tuple[range, ...]:
    if term.role == Role.RANDOM:
        return (columns,)
    penalised = [variable for variable in variables if variable.penalties]
    if penalised and len(variables) > 1:
        message = f"{penalised[0].node.text} cannot be part of an interaction. Use s(x, by = z)."
        raise penalised[0].node.error("invalid_formula", message)
    return tuple(columns[block.start : block.stop] for block in variables[0].penalties)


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
        return Variable(
            node, value.steps, probes, names=value.names, penalties=value.penalties, axes=value.axes
        )
    if (factor := factor_of(value)) is None:
        return Variable(node, probes, probes)
    levels = compiler.learn_levels(
        node.text, lambda: compress(factor.levels, compiler.counts(factor).tolist())
    )
    code = compiler.lookup(factor.step, numbers_among(factor.levels, levels, np.nan))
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
        if term.role != Role.FIXED:
            result.append([0] * len(term.variables))
            continue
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
    role: Role,
    start: int,
    dense: list[tuple[int, int]],
    sparse: list[tuple[int, int, int]],
) -> None:
    """Add a term's entries. Its first variable varies fastest."""
    if len(parts) == 1 and not parts[0][0].levels:
        dense += zip(parts[0][0].steps, count(start))
        return
    n_cells = prod(len(v.levels) - skip for v, skip in parts if v.levels)
    as_codes = n_cells > _MOST_DENSE_CELLS or role != Role.FIXED
    choices, offsets, stride = [], [], 1
    for variable, skip in parts:
        steps, size = list(variable.steps), len(variable.levels or variable.steps)
        if variable.levels and as_codes:
            table = np.append([np.nan] * skip, np.arange(size - skip) * stride)
            offsets.append(compiler.lookup(steps[0], table) if skip or stride > 1 else steps[0])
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
