"""A design: a layout on chosen rows of a table. It is read block by block, and never held whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from olserve_core.design.blocks import Block, gather
from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler
from olserve_core.design.language import LANGUAGE
from olserve_core.design.layout import Layout, lay_out
from olserve_core.design.source import Bound, Source
from olserve_core.errors import Notice
from olserve_core.formula import Formula, Term
from olserve_core.parallel import map_spans
from olserve_core.progress import Progress, silent
from olserve_core.table import spread_over

_SHIFT_SAMPLE = 255


@dataclass(frozen=True)
class Design:
    """`rows` index the table, and `weights` (all positive) line up with them. A position indexes `rows`.

    Subtracting a shift from the columns changes only the intercept, and saves the digits that a large mean
    would take. `shift` does so for every dense column. `exact_shift` does so only where nothing is rounded.

    What asks only for the layout, the length and the members down to `in_memory` also works on rows that lie
    in partitions, which are never all at hand.
    """

    layout: Layout
    source: Source
    bound: Bound
    rows: np.ndarray
    weights: np.ndarray | None
    shift: np.ndarray
    exact_shift: np.ndarray
    offered: np.ndarray
    """The rows before the incomplete ones were dropped. Transforms learn from these."""

    @classmethod
    def of(
        cls, layout: Layout, source: Source, rows: np.ndarray, weights: np.ndarray | None, offered: np.ndarray
    ) -> Design:
        bound = source.bind(layout.program, layout.blueprint.learned.inputs)
        shift, exact_shift = np.zeros((2, layout.width))
        if layout.formula.intercept:
            registers, columns = layout.dense[1:].T
            sample = np.sort(bound.compute(spread_over(rows, _SHIFT_SAMPLE), registers), axis=1)
            shift[columns] = median = sample[:, sample.shape[1] // 2]
            exact_shift[columns] = np.where(4 * (sample[:, -1] - sample[:, 0]) < np.abs(median), median, 0)
        return cls(layout, source, bound, rows, weights, shift, exact_shift, offered)

    def __len__(self) -> int:
        return len(self.rows)

    def over_parts[T](
        self,
        work: Callable[[Design, Progress], T],
        merge: Callable[[T, T], T] = add,
        progress: Progress = silent,
    ) -> T:
        """Map and merge. In memory there is one part. `work` is a module's function, or a partial of one."""
        return work(self, progress)

    def compiler(self) -> Compiler:
        """One that learns afresh, from all the rows of the table."""
        table = self.source.table
        return Compiler(LANGUAGE, Learned(), Source(table), np.arange(table.n_rows))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Of how its terms were learned."""
        return ()

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def log_weights(self) -> float:
        """Their sum, which a likelihood needs."""
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    def n_missing(self, column: str) -> int:
        """How many of its rows have no value there."""
        return self.over_parts(partial(_n_missing, column))

    def glimpse(self) -> Design:
        """Rows from all over it that are at hand without a pass."""
        return self

    @property
    def fits_in_memory(self) -> bool:
        return True

    def sampled(self) -> Design:
        """Itself in memory, or else as many rows as fit there, drawn at random."""
        return self

    def in_memory(self, purpose: str) -> Design:
        """All its rows at once. If they do not fit, the `purpose` is refused."""
        return self

    def root_weights(self, counts: np.ndarray | None = None) -> np.ndarray | None:
        """What each row is multiplied by in a least-squares sum, if it is taken `counts` times."""
        if self.weights is None:
            return None if counts is None else np.sqrt(counts, dtype=float)
        return np.sqrt(self.weights if counts is None else self.weights * counts)

    def take(self, positions: np.ndarray) -> Design:
        """Some of the rows, with the same columns and shifts, so that cross-products can be combined."""
        weights = None if self.weights is None else self.weights[positions]
        return replace(self, rows=self.rows[positions], weights=weights)

    def with_terms(self, terms: Sequence[Term]) -> Design:
        """Other terms of the same columns on the same rows, coded afresh. Nothing is learned again."""
        old = self.layout.formula
        compiler = Compiler(LANGUAGE, self.layout.blueprint.learned, self.source, self.offered)
        formula = Formula(old.response, old.intercept, tuple(terms), offsets=old.offsets)
        for node in formula.variables:
            compiler.variable(node)
        compiler.rows = self.rows
        return Design.of(lay_out(compiler, formula), self.source, self.rows, self.weights, self.offered)

    def map[T](
        self,
        work: Callable[[Iterator[Block]], T],
        shift: np.ndarray,
        scale: np.ndarray | None = None,
        progress: Progress = silent,
        most: int = 16,
    ) -> list[T]:
        """Give `work` the blocks of each span of rows, in threads. A block lasts only until the next."""

        def blocks(slices: Iterator[slice]) -> Iterator[Block]:
            block = None
            for positions, registers in self.bound.registers(self.rows, slices):
                block = gather(
                    self.layout,
                    registers,
                    positions,
                    shift,
                    None if scale is None else scale[positions],
                    block,
                )
                yield block

        return map_spans(
            lambda slices: work(blocks(slices)), len(self), self.layout.program.width, progress, most
        )

    def each_row(
        self,
        compute: Callable[[Block], np.ndarray],
        shift: np.ndarray,
        *shape: int,
        scale: np.ndarray | None = None,
        progress: Progress = silent,
    ) -> np.ndarray:
        """Stack what `compute` gives for each block: an array of `shape` for every row."""
        result = np.empty((len(self), *shape))

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                result[block.positions] = compute(block)

        self.map(work, shift, scale, progress)
        return result

    def times(self, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """([1, X, y] - shift) @ matrix, without weights."""
        result = np.empty((len(self), matrix.shape[1]))

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                block.times(matrix, result[block.positions])

        self.map(work, shift)
        return result

    def linear(self, coefficients: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The predictions on the model's scale, with any offset, from coefficients of the shifted columns."""
        linear = self.times(coefficients[:, None], shift)[:, 0]
        linear += shift[-1] + self.offsets()
        return linear

    def residuals(self, coefficients: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """y - ŷ on the model's scale, without weights."""
        return self.times(np.append(-coefficients[:-1], 1)[:, None], shift)[:, 0]

    def codes_of(self, factor: str) -> np.ndarray:
        """The number of each row's level, for a factor that is given by its text."""
        steps = next(each.steps for each in self.layout.variables if each.node.text == factor)
        return self.bound.compute(self.rows, self.layout.program.locate(steps))[0].astype(np.int32)

    def response(self) -> np.ndarray:
        """The response on the model's scale, as written. The design's last column is this less `offsets`."""
        response = self.bound.compute(self.rows, self.layout.dense[-1:, 0])[0]
        return response if self.layout.offset is None else response + self.offsets()

    def offsets(self) -> np.ndarray | float:
        offset = self.layout.offset
        return 0.0 if offset is None else self.bound.compute(self.rows, np.array([offset]))[0]


def _n_missing(column: str, part: Design, progress: Progress) -> int:
    return int(part.source.table[column].missing()[part.rows].sum())
