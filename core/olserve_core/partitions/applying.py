"""Applying a blueprint to one batch of rows. Nothing here can learn: its compilers have no data."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec
import numpy as np

from olserve_core.design import Blueprint, Design, Dropped, Layout
from olserve_core.design.compiler import Compiler
from olserve_core.design.language import LANGUAGE
from olserve_core.design.layout import lay_out
from olserve_core.design.scan import Spread
from olserve_core.design.source import Source
from olserve_core.design.training import Probes, complete_rows, probes_for
from olserve_core.errors import InputError, row_numbers
from olserve_core.partitions.learning import Expression, Where, require_usable
from olserve_core.table import Table


@dataclass(frozen=True)
class Cases:
    """A batch's `offered` rows, and those of them that a fit uses, with their weights."""

    source: Source
    offered: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None
    dropped: Dropped
    spreads: dict[str, Spread]


@dataclass(frozen=True)
class RowRule:
    """Which rows are fitted: those that `where` picks, have some weight, and are complete in the `scope`."""

    scope: bytes
    """A blueprint, as JSON."""
    where: Where
    weights: Expression | None
    positions: dict[str, int] = field(default_factory=dict)
    """Where each variable stands in the formula as it was written, for messages."""
    none_dropped: bool = False
    """An earlier pass found them all complete."""

    def cases(self, batch: Table) -> Cases:
        source = Source(batch)
        offered = self.where(batch)
        given = self.weights.weights(batch) if self.weights else None
        if self.none_dropped:
            rows = offered if given is None else offered[given[offered] > 0]
            return Cases(source, offered, rows, None if given is None else given[rows], Dropped(0, {}), {})
        compiler, probes = compiled(self.scope)
        probes = {replace(node, position=self.positions.get(node.text, 1)): probes[node] for node in probes}
        require_usable(
            batch, (*compiler.learned.inputs, *(self.weights.columns if self.weights else ())), offered
        )
        name = self.weights.text if self.weights else None
        rows, dropped, spreads = complete_rows(compiler.on(source, offered), source, probes, name, given)
        return Cases(source, offered, rows, None if given is None else given[rows], dropped, spreads)

    def __call__(self, batch: Table) -> np.ndarray:
        return self.cases(batch).rows


@dataclass(frozen=True)
class Stencil:
    """A blueprint as JSON, with its shifts: all that a partition needs for moments that merge with others."""

    blueprint: bytes
    shift: np.ndarray
    exact_shift: np.ndarray

    @classmethod
    def of(cls, design: Design) -> Stencil:
        return cls(msgspec.json.encode(design.layout.blueprint), design.shift, design.exact_shift)

    def apply(self, cases: Cases) -> Design:
        layout, source = _layout(self.blueprint), cases.source
        bound = source.bind(layout.program, layout.blueprint.learned.inputs)
        shifts = self.shift, self.exact_shift
        design = Design(layout, source, bound, cases.rows, cases.weights, *shifts, cases.offered)
        _require_known_levels(design)
        return design


@lru_cache(4)
def compiled(blueprint: bytes) -> tuple[Compiler, Probes]:
    known = msgspec.json.decode(blueprint, type=Blueprint)
    compiler = Compiler(LANGUAGE, known.learned)
    return compiler, probes_for(compiler, known.formula())


@lru_cache(4)
def _layout(blueprint: bytes) -> Layout:
    known = msgspec.json.decode(blueprint, type=Blueprint)
    return lay_out(Compiler(LANGUAGE, known.learned), known.formula())


def _require_known_levels(design: Design) -> None:
    """A level that the blueprint lacks would fall in no column, and so pass for the reference level."""
    layout, program = design.layout, design.layout.program
    checked = [
        (variable.node.text, program.registers[variable.steps[0]], variable.levels)
        for variable in layout.variables
        if variable.levels
    ]
    for register, feed in enumerate(program.feeds):
        if not feed.test and (levels := layout.blueprint.learned.inputs[feed.column].levels) is not None:
            checked.append((feed.column, register, levels))
    for name, register, levels in checked:
        codes = design.bound.compute(design.rows, np.array([register]))[0]
        is_new = codes >= len(levels) if register < len(program.feeds) else np.isnan(codes)
        if is_new.any():
            named = row_numbers(design.source.table.places(design.rows[is_new]))
            raise InputError("unknown_level", f"{name} has a level that was not learned, in {named}.")
