"""One pass over a design's rows, which gives their moments."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import sparse

from olserve_core.design import Block, Design, Layout
from olserve_core.formula import Role
from olserve_core.kernels import kernel
from olserve_core.moments.double_double import add, add_product
from olserve_core.moments.levels import Levels, LevelSums
from olserve_core.moments.numbering import split_rows
from olserve_core.moments.products import Moments
from olserve_core.progress import Progress, silent

_LANES = 64
_MANY_CELLS = 250_000
"""Each span of rows has sums of its own. With so many, there are only two spans."""
_MOST_DENSE_SUMS = 2_000_000
"""Of the levels by the other factors' columns. With more, those sums are sparse."""


def cross_products(
    design: Design, precise: bool = False, counts: np.ndarray | None = None, progress: Progress = silent
) -> Moments:
    """The moments of a design, with each row taken `counts` times."""
    shift = design.exact_shift if precise else design.shift
    layout = replace(design.layout, wide=range(0)) if precise else design.layout

    def work(blocks: Iterator[Block]) -> tuple[_NarrowSums, _WideSums]:
        narrow, wide = _NarrowSums(layout, precise), _WideSums(layout)
        for block in blocks:
            narrow.add(block)
            wide.add(block)
        return narrow, wide

    n_cells = layout.width * (layout.width - len(layout.wide))
    spans = replace(design, layout=layout.narrow).map(
        work,
        split_rows(shift, layout.wide)[1],
        design.root_weights(counts),
        progress,
        most=16 if n_cells < _MANY_CELLS else 2,
    )
    narrow, wide = spans[0]
    for other_narrow, other_wide in spans[1:]:
        narrow.merge(other_narrow)
        wide.merge(other_wide)
    products = narrow.products()
    n = len(design) if counts is None else int(counts.sum())
    return Moments.of(products[0], shift, n, products[1] if precise else None, wide.levels())


def plain_moments(part: Design, progress: Progress) -> Moments:
    return cross_products(part, progress=progress)


def precise_moments(part: Design, progress: Progress) -> Moments:
    return cross_products(part, True, progress=progress)


class _NarrowSums:
    """Dense by dense, sparse by dense, and sparse by sparse with each pair of entries once.

    The first axis of each holds the high parts and, if they are precise, the low ones.
    """

    def __init__(self, layout: Layout, precise: bool) -> None:
        self._precise = precise
        self._width = layout.width - len(layout.wide)
        self._columns = layout.narrow.dense[:, 1]
        self._n_slots = len(layout.sparse) - len(layout.wide_slots)
        n_dense = len(self._columns)
        n_sparse = self._width if self._n_slots else 0
        shapes = (n_dense, n_dense), (n_sparse, n_dense), (n_sparse, n_sparse)
        self._sums = [np.zeros((1 + precise, *shape)) for shape in shapes]

    def add(self, block: Block) -> None:
        dense, mixed, pairs = self._sums
        if self._precise:
            _precise_dense(block.dense, dense)
        else:
            dense[0] += block.dense @ block.dense.T
        if n := self._n_slots:
            add_sparse = _precise_sparse if self._precise else _sparse
            add_sparse(block.dense, block.indices[:n], block.values[:n], mixed, pairs)

    def merge(self, other: _NarrowSums) -> None:
        for total, part in zip(self._sums, other._sums):
            total[:] = add(*total, *part) if self._precise else total + part

    def products(self) -> np.ndarray:
        dense, mixed, result = self._sums
        if self._n_slots:
            result[:, :, self._columns] = mixed
            diagonal = result.diagonal(axis1=1, axis2=2).copy()
            result = result + result.transpose(0, 2, 1)  # exact, since no pair is on both sides
            result[:, np.arange(self._width), np.arange(self._width)] = diagonal
        else:
            result = np.empty((len(dense), self._width, self._width))
        result[:, self._columns[:, None], self._columns] = dense
        return result


class _WideSums:
    """Each level's total, and its sums of the narrow columns.

    Where two factors meet in few of their cells, the entries are listed, and summed at the end.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        if not layout.wide:
            return
        n_levels = len(layout.wide)
        self._width = layout.width - n_levels
        self._n_narrow_slots = len(layout.sparse) - len(layout.wide_slots)
        self._columns = layout.narrow.dense[:, 1]
        coded = np.setdiff1d(np.arange(self._width), self._columns)
        self._lists_coded = n_levels * len(coded) > _MOST_DENSE_SUMS
        if not self._lists_coded:
            self._columns = np.append(self._columns, coded)
        self._places = np.zeros(self._width, np.int64)
        self._places[self._columns] = np.arange(len(self._columns))
        self._totals = np.zeros(n_levels)
        self._sums = np.zeros((n_levels, len(self._columns)))
        self._coded: list[tuple[np.ndarray, ...]] = []
        self._pairs: list[tuple[np.ndarray, ...]] = []

    def add(self, block: Block) -> None:
        if not self._layout.wide:
            return
        narrow_slots = range(self._n_narrow_slots)
        wide_slots = range(self._n_narrow_slots, len(block.indices))
        n_summed = 0 if self._lists_coded else len(narrow_slots)
        for slot in wide_slots:
            _level_sums(
                block.dense,
                block.indices,
                block.values,
                slot,
                n_summed,
                self._places,
                self._totals,
                self._sums,
            )
            self._coded += [_entries(block, slot, other) for other in narrow_slots[n_summed:]]
        self._pairs += [_entries(block, *slots) for slots in combinations(wide_slots, 2)]

    def merge(self, other: _WideSums) -> None:
        if self._layout.wide:
            self._totals += other._totals
            self._sums += other._sums
            self._coded += other._coded
            self._pairs += other._pairs

    def levels(self) -> Levels | None:
        layout = self._layout
        if not layout.wide:
            return None
        n_levels = len(layout.wide)
        coded = _summed(self._coded, (n_levels, self._width)) if self._lists_coded else None
        pairs = _summed(self._pairs, (n_levels, n_levels)) if len(layout.wide_slots) > 1 else None
        absorbed = any(term.columns.start in layout.wide for term in layout.terms_in(Role.ABSORBED))
        sums = LevelSums(self._width, self._columns, self._sums, coded)
        return Levels(layout.wide, self._totals, sums, None if pairs is None else pairs + pairs.T, absorbed)


def _entries(block: Block, slot: int, other: int) -> tuple[np.ndarray, ...]:
    """The products of two slots, and the columns in which each lies."""
    both = (block.indices[slot] >= 0) & (block.indices[other] >= 0)
    products = block.values[slot] * block.values[other]
    return products[both], block.indices[slot][both], block.indices[other][both]


def _summed(entries: list[tuple[np.ndarray, ...]], shape: tuple[int, int]) -> sparse.csr_array:
    if not entries:
        return sparse.csr_array(shape)
    values, rows, columns = map(np.concatenate, zip(*entries))
    return sparse.csr_array((values, (rows, columns)), shape)


@kernel()
def _level_sums(
    dense: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    slot: int,
    n_summed: int,
    places: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row to its level in a wide `slot`: its dense columns, and its first `n_summed` slots."""
    for r in range(dense.shape[1]):
        if indices[slot, r] >= 0:
            level, value = np.uint32(indices[slot, r]), values[slot, r]
            totals[level] += value * value
            for j in range(len(dense)):
                sums[level, j] += value * dense[j, r]
            for s in range(n_summed):
                if indices[s, r] >= 0:
                    sums[level, places[indices[s, r]]] += value * values[s, r]


@kernel()
def _sparse(
    dense: np.ndarray, indices: np.ndarray, values: np.ndarray, mixed: np.ndarray, pairs: np.ndarray
) -> None:
    row = np.empty(len(dense))
    for r in range(dense.shape[1]):
        for j in range(len(row)):
            row[j] = dense[j, r]
        for s in range(len(indices)):
            if indices[s, r] >= 0:
                column, value = np.uint32(indices[s, r]), values[s, r]
                for j in range(len(row)):
                    mixed[0, column, j] += value * row[j]
                for t in range(s + 1):
                    if indices[t, r] >= 0:
                        pairs[0, column, np.uint32(indices[t, r])] += value * values[t, r]


@kernel()
def _precise_sparse(
    dense: np.ndarray, indices: np.ndarray, values: np.ndarray, mixed: np.ndarray, pairs: np.ndarray
) -> None:
    row = np.empty(len(dense))
    for r in range(dense.shape[1]):
        for j in range(len(row)):
            row[j] = dense[j, r]
        for s in range(len(indices)):
            i, value = indices[s, r], values[s, r]
            if i >= 0:
                for j in range(len(row)):
                    mixed[0, i, j], mixed[1, i, j] = add_product(
                        mixed[0, i, j], mixed[1, i, j], value, row[j]
                    )
                for t in range(s + 1):
                    k = indices[t, r]
                    if k >= 0:
                        pairs[0, i, k], pairs[1, i, k] = add_product(
                            pairs[0, i, k], pairs[1, i, k], value, values[t, r]
                        )


@kernel()
def _precise_dense(dense: np.ndarray, sums: np.ndarray) -> None:
    """Each dot product runs in independent lanes, which vectorises without reordering any one sum."""
    n = dense.shape[1]
    hi, lo = np.empty(_LANES), np.empty(_LANES)
    for i in range(len(dense)):
        for j in range(i + 1):
            lanes = min(_LANES, n)
            for lane in range(lanes):
                hi[lane] = lo[lane] = 0.0
            for start in range(0, n, _LANES):
                for lane in range(min(_LANES, n - start)):
                    r = np.uint64(start + lane)
                    hi[lane], lo[lane] = add_product(hi[lane], lo[lane], dense[i, r], dense[j, r])
            while lanes > 1:
                half = (lanes + 1) // 2
                for lane in range(lanes - half):
                    other = np.uint64(lane + half)
                    hi[lane], lo[lane] = add(hi[lane], lo[lane], hi[other], lo[other])
                lanes = half
            sums[0, i, j], sums[1, i, j] = add(sums[0, i, j], sums[1, i, j], hi[0], lo[0])
            sums[0, j, i], sums[1, j, i] = sums[0, i, j], sums[1, i, j]
