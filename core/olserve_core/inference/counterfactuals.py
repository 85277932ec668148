"""A model's training rows with one thing changed, and the mean of their design rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from olserve_core.design import Block, Design, Layout, TermColumns
from olserve_core.design.compiler import Compiler
from olserve_core.design.factors import label_of
from olserve_core.design.language import LANGUAGE
from olserve_core.design.layout import Variable, lay_out
from olserve_core.design.source import Source
from olserve_core.errors import InputError, did_you_mean
from olserve_core.limits import MAX_MARGIN_VALUES
from olserve_core.table import Column, Table


@dataclass(frozen=True)
class Setting:
    """The levels that something can be set to in every row.

    A row at `examples[i]` has level i already. If `is_additive`, the `terms` that change read nothing else.
    """

    labels: tuple[str, ...]
    examples: np.ndarray
    at_level: Callable[[int], Design]
    terms: tuple[TermColumns, ...]
    is_additive: bool


def setting_of(design: Design, by: str) -> Setting:
    """`by` is a column, or a factor as the formula has it. A column that only makes one factor means that."""
    variables = design.layout.variables
    readers = [variable for variable in variables if by in variable.inputs]
    if not readers:
        readers = [variable for variable in variables if variable.node.text == by and variable.levels]
    if not readers:
        raise unknown_input(design.layout, by)
    factor = readers[0]
    is_whole_factor = (
        len(readers) == 1 and factor.levels and (factor.inputs == (by,) or by not in factor.inputs)
    )
    return _of_factor(design, factor) if is_whole_factor else _of_column(design, by)


def unknown_input(layout: Layout, name: str) -> InputError:
    hint = did_you_mean(name, layout.inputs)
    return InputError("unknown_term", f"No term of the model reads a column '{name[:200]}'.{hint}")


def with_column(design: Design, name: str, values: np.ndarray) -> Design:
    """`values` has one for each row of the table."""
    table, layout = design.source.table, design.layout

    def load(wanted: str) -> Column:
        return replace(table[name], values=values) if wanted == name else table[wanted]

    source = Source(Table(table.names, table.n_rows, load))
    return replace(design, source=source, bound=source.bind(layout.program, layout.blueprint.learned.inputs))


def mean_row(design: Design, shift: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
    """Of the shifted design rows, each times its `scale`. The response's entry is 0."""
    width = design.layout.width

    def work(blocks: Iterator[Block]) -> np.ndarray:
        total = np.zeros(width)
        for block in blocks:
            total[block.columns] += block.dense.sum(axis=1)
            is_set = block.indices >= 0
            np.add.at(total, block.indices[is_set], block.values[is_set])
        return total

    return np.append(np.sum(design.map(work, shift, scale), axis=0)[:-1] / len(design), 0)


def sparse_rows(design: Design, shift: np.ndarray) -> sparse.csr_array:
    """The shifted design rows, with the response."""

    def work(blocks: Iterator[Block]) -> list[sparse.coo_array]:
        return [_as_sparse(block, design.layout.width) for block in blocks]

    return sparse.vstack([part for span in design.map(work, shift, most=1) for part in span], "csr")


def _as_sparse(block: Block, width: int) -> sparse.coo_array:
    columns = np.vstack([np.broadcast_to(block.columns[:, None], block.dense.shape), block.indices])
    values = np.vstack([block.dense, block.values])
    slots, rows = np.nonzero(columns >= 0)
    return sparse.coo_array((values[slots, rows], (rows, columns[slots, rows])), (values.shape[1], width))


def _of_factor(design: Design, factor: Variable) -> Setting:
    layout, text = design.layout, factor.node.text
    codes, examples = np.unique(design.codes_of(text), return_index=True)

    def at_level(level: int) -> Design:
        compiler = Compiler(LANGUAGE, layout.blueprint.learned)
        pinned = lay_out(compiler, layout.formula, pinned={text: int(codes[level])})
        bound = design.source.bind(pinned.program, pinned.blueprint.learned.inputs)
        return replace(design, layout=pinned, bound=bound)

    terms = tuple(term for term in layout.terms if text in term.term.key)
    labels = tuple((factor.levels or ())[code] for code in codes.tolist())
    return Setting(labels, examples, at_level, terms, all(len(term.term.key) == 1 for term in terms))


def _of_column(design: Design, name: str) -> Setting:
    layout, table = design.layout, design.source.table
    column = table[name]
    present = np.flatnonzero(~column.missing()[design.rows])
    values, firsts = np.unique(column.values[design.rows[present]], return_index=True)
    if column.type == "text":
        ordered = column.in_declared_order(values)
        firsts = firsts[np.searchsorted(values, ordered)]
        values = ordered.astype(np.int32)
        labels = tuple(column.levels[code] for code in values.tolist())
    elif len(values) > MAX_MARGIN_VALUES:
        message = f"'{name}' has {len(values):,} values, and the limit is {MAX_MARGIN_VALUES:,}."
        raise InputError("too_many_levels", f"{message} Ask for its slope, or cut() it in the formula.")
    else:
        labels = tuple(label_of(value, column.type) for value in values.tolist())

    def at_level(level: int) -> Design:
        return with_column(design, name, np.full(table.n_rows, values[level]))

    terms = tuple(term for term in layout.terms if name in term.inputs)
    is_offset = any(name in offset.columns for offset in layout.formula.offsets)
    is_additive = not is_offset and all(term.inputs == (name,) for term in terms)
    return Setting(labels, present[firsts], at_level, terms, is_additive)
