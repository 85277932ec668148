"""A design's rows in the coordinates of Q = ZR⁻¹, where sums over rows lose no digits to collinearity."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from olserve_core.design import Block, Design
from olserve_core.design.blocks import gather
from olserve_core.kernels import kernel
from olserve_core.moments.numbering import within
from olserve_core.moments.products import Moments
from olserve_core.moments.root import Root
from olserve_core.parallel import map_spans
from olserve_core.progress import Progress, portion, silent

type Parts = list[Any]
"""Some rows of Q: on the root's axes, and then on any levels' own, which is sparse.

To combine rows, do the same to each part."""

_NARROW, _TILE = 64, 128
_MOST_CLUSTER_CELLS = 10_000_000
_NO_LEVELS = sparse.csr_array((0, 0))


class Products(NamedTuple):
    """Σ qq' in blocks: k × k on the axes, L × k between levels and axes, and L × L among the levels."""

    axes: np.ndarray
    mixed: np.ndarray
    levels: sparse.csr_array

    @classmethod
    def of(cls, on_axes: np.ndarray, on_levels: sparse.csr_array) -> Products:
        return cls(on_axes.T @ on_axes, on_levels.T @ on_axes, on_levels.T @ on_levels)

    @classmethod
    def total(cls, parts: Sequence[Products]) -> Products:
        return cls(*(reduce(add, blocks) for blocks in zip(*parts)))

    def times(self, factor: float) -> Products:
        return Products(*(block * factor for block in self))


class Coordinates:
    """For the root of a fit's (X'WX)⁻¹, or some of its axes. With a wide factor, Q is not as wide as that."""

    def __init__(self, design: Design, moments: Moments, root: Root) -> None:
        self.design = design
        self._shift = moments.shift
        self._root = root
        self._n_levels = 0 if root.level_variances is None else len(root.wide)

    def rows(self, positions: slice | np.ndarray, scale: np.ndarray | None = None) -> Parts:
        """The rows at some positions, each times its entry of `scale`, which covers the whole design."""
        design = self.design
        rows = design.rows[positions]
        whole, registers = next(design.bound.registers(rows, iter([slice(0, len(rows))])))
        block = gather(
            design.layout, registers, whole, self._shift, None if scale is None else scale[positions]
        )
        on_axes = block.times(self._root.expanded)
        return [on_axes, self._on_levels(block)] if self._n_levels else [on_axes]

    def leverages(self, scale: np.ndarray | None = None, progress: Progress = silent) -> np.ndarray:
        """The squared length of every row. Scaled by the roots of the weights, these are the hat values."""
        design = self.design
        if not len(design.layout.sparse) and design.layout.width <= _NARROW:
            weights = np.ascontiguousarray(self._root.matrix[design.layout.dense[:, 1]].T)
            return design.each_row(
                lambda block: _squared_lengths(weights, block.dense),
                self._shift,
                scale=scale,
                progress=progress,
            )
        result = np.empty(len(design))

        def work(blocks: Iterator[slice]) -> None:
            for block in blocks:
                result[block] = squared_lengths(self.rows(block, scale))

        self._map(work, len(design), progress)
        return result

    def products(self, rows_of: Callable[[slice], Parts], progress: Progress = silent) -> Products:
        """Σ qq' over the rows q that `rows_of` makes from each block of positions."""
        n_axes = self._root.matrix.shape[1]

        def work(blocks: Iterable[slice]) -> Products:
            axes = np.zeros((n_axes, n_axes))
            mixed = np.zeros((self._n_levels, n_axes))
            by_level = []
            for on_axes, *others in filter(None, map(rows_of, blocks)):
                axes += on_axes.T @ on_axes
                for on_levels in others:
                    mixed += on_levels.T @ on_axes
                    by_level.append(on_levels)
            if not by_level:
                return Products(axes, mixed, _NO_LEVELS)
            stacked = sparse.vstack(by_level, "csr")
            return Products(axes, mixed, stacked.T @ stacked)

        return Products.total(self._map(work, len(self.design), progress))

    def cluster_products(self, scale: np.ndarray, codes: np.ndarray, progress: Progress = silent) -> Products:
        """Σ ss' over the clusters that `codes` number from 0, where s sums a cluster's scaled rows."""
        n_clusters = int(codes.max()) + 1
        size = max(_MOST_CLUSTER_CELLS // (self._root.matrix.shape[1] + 1), 1)
        parts = []
        for first in range(0, n_clusters, size):
            inside = np.flatnonzero((codes >= first) & (codes < first + size)) if size < n_clusters else None
            share = portion(progress, first / n_clusters, min((first + size) / n_clusters, 1))
            parts.append(Products.of(*self.cluster_sums(inside, scale, codes - first, share)))
        return Products.total(parts)

    def project(self, columns: np.ndarray) -> np.ndarray:
        """Q'√W v for each row v of `columns`: the effects of regressing it on the model's columns."""
        design = self.design
        width = design.layout.width
        weighted = columns if design.weights is None else columns * design.weights

        def work(blocks: Iterator[Block]) -> np.ndarray:
            total = np.zeros((width + 1, len(columns)))
            for block in blocks:
                given = weighted[:, block.positions]
                total[block.columns] += block.dense @ given.T
                if len(block.indices):
                    slots = (block.indices % (width + 1)).ravel()  # index -1 lands in the spare row
                    for j, column in enumerate(given):
                        total[:, j] += np.bincount(slots, (block.values * column).ravel(), width + 1)
            return total[:width]

        return self._root.transposed_times(reduce(add, design.map(work, self._shift)))

    def remainders(self, columns: np.ndarray) -> np.ndarray:
        """What is left of each row of `columns` after regressing it on the model's columns, times √W."""
        design = self.design
        left = columns - design.times(self._root.times(self.project(columns)), self._shift).T
        return left if design.weights is None else left * np.sqrt(design.weights)

    def cluster_sums(
        self, inside: np.ndarray | None, scale: np.ndarray, codes: np.ndarray, progress: Progress = silent
    ) -> tuple[np.ndarray, sparse.csr_array]:
        """A row for each cluster, from the positions `inside` or else from all."""
        own = codes if inside is None else codes[inside]
        n_clusters = int(own.max()) + 1

        def work(blocks: Iterator[slice]) -> tuple[np.ndarray, list[sparse.csr_array]]:
            sums = np.zeros((n_clusters, self._root.matrix.shape[1]))
            by_level = []
            for block in blocks:
                on_axes, *on_levels = self.rows(block if inside is None else inside[block], scale)
                _add_rows(on_axes, own[block], sums)
                by_level += on_levels
            return sums, by_level

        sums, by_level = zip(*self._map(work, len(own), progress, most=2))
        if not self._n_levels:
            return reduce(add, sums), sparse.csr_array((n_clusters, 0))
        entries = sparse.vstack([rows for span in by_level for rows in span], "coo")
        cells = own[entries.row], entries.col
        return reduce(add, sums), sparse.csr_array((entries.data, cells), (n_clusters, self._n_levels))

    def _map[T](
        self, work: Callable[[Iterator[slice]], T], n_rows: int, progress: Progress, most: int = 16
    ) -> list[T]:
        n_axes = self._root.expanded.shape[1]
        width = max(self.design.layout.program.width, n_axes)
        return map_spans(work, n_rows, width, progress, most if n_axes < 500 else 2)

    def _on_levels(self, block: Block) -> sparse.csr_array:
        wide = self._root.wide
        present = within(block.indices, wide).T
        levels = block.indices.T[present] - wide.start
        values = block.values.T[present] * np.sqrt(self._root.own_variances[levels])
        starts = np.append(0, np.cumsum(present.sum(axis=1))).astype(np.int32)
        return sparse.csr_array((values, levels, starts), shape=(len(present), len(wide)))


def squared_lengths(parts: Parts) -> np.ndarray:
    on_axes, *others = parts
    lengths = np.einsum("ij,ij->i", on_axes, on_axes)
    for on_levels in others:
        lengths += on_levels.power(2) @ np.ones(on_levels.shape[1])
    return lengths


@kernel()
def _add_rows(rows: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
    for r in range(len(rows)):
        for j in range(rows.shape[1]):
            sums[codes[r], j] += rows[r, j]


@kernel(fastmath={"contract"})
def _squared_lengths(weights: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Of the columns of weights @ dense. The zeros that end a row of weights are skipped."""
    result, sums = np.zeros(dense.shape[1]), np.empty(_TILE)
    for start in range(0, len(result), _TILE):
        size, first = min(_TILE, len(result) - start), np.uint64(start)
        for k in range(len(weights)):
            stop = len(dense)
            while stop and weights[k, stop - 1] == 0:
                stop -= 1
            for r in range(size):
                sums[r] = 0.0
            for j in range(0, stop - 3, 4):
                a, b, c, d = weights[k, j], weights[k, j + 1], weights[k, j + 2], weights[k, j + 3]
                for r in range(size):
                    at = first + np.uint64(r)
                    sums[r] = (
                        sums[r]
                        + a * dense[j, at]
                        + b * dense[j + 1, at]
                        + c * dense[j + 2, at]
                        + d * dense[j + 3, at]
                    )
            for j in range(stop - stop % 4, stop):
                a = weights[k, j]
                for r in range(size):
                    sums[r] += a * dense[j, first + np.uint64(r)]
            for r in range(size):
                result[first + np.uint64(r)] += sums[r] * sums[r]
    return result
