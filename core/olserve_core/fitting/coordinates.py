"""A design's rows in the coordinates of Q = ZR⁻¹, where sums over rows lose no digits to collinearity."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from olserve_core.design import Block, Design
from olserve_core.design.blocks import gather
from olserve_core.fitting.cholesky import Solution, inflation_of
from olserve_core.kernels import kernel
from olserve_core.parallel import map_spans
from olserve_core.progress import Progress, silent

type Parts = list[Any]
"""Some rows, as a dense matrix and perhaps a sparse one. Do the same to each part to combine rows."""

_FEWEST_CODED = 32
_SMALL_WORK = 2e8
_NARROW, _TILE = 64, 128


class Coordinates:
    """A row of Q is as long as the model is wide, which a factor with thousands of levels makes too long.

    Such a design keeps its factors as codes, and rotates only the dense columns: to be orthonormal, and
    orthogonal to the factors. Leverage is then the sum of the two parts' own, and a sum of products turns
    into Q's coordinates once, at the end.
    """

    def __init__(self, design: Design, solution: Solution) -> None:
        self.design, self._shift, self._rotation = design, solution.gram.shift, solution.inverse
        self._to_q: np.ndarray | None = None
        self._magnification = solution.inflation ** (0.5 if solution.gram.precise else 1)
        dense = np.intersect1d(design.layout.dense[:, 1], solution.kept)
        n, p = len(design), solution.rank
        if p - len(dense) >= _FEWEST_CODED and n > 5 * p and n * p * p > _SMALL_WORK:
            self._keep_codes(solution, dense)

    def _keep_codes(self, solution: Solution, dense: np.ndarray) -> None:
        """Keep the factors as codes, unless they are so collinear among themselves that digits would go."""
        axes, rotation, rest = set_apart(solution.inverse, dense)
        inflation = inflation_of(rest, solution.gram.norms)
        if inflation < (1e6 if solution.rank <= 500 else 1e8):
            self._rotation, self._to_q = rotation, np.vstack([axes.T, rest])
            self._coded_inverse = rest @ rest.T
            self._magnification = max(self._magnification, inflation)

    @property
    def rounding(self) -> float:
        """A bound on the error of a hat value, and on the relative error of a sum of products."""
        return max(1e-11, 1e-14 * self._magnification)

    def map[T](self, work: Callable[[Iterator[slice]], T], progress: Progress = silent) -> list[T]:
        """Give `work` the blocks of each span of positions, in threads."""
        layout = self.design.layout
        width = max(layout.program.width, self._rotation.shape[1])
        if self._to_q is not None:
            width = min(width, 32)  # long blocks, since each sparse operation has a large fixed cost
        return map_spans(work, len(self.design), width, progress, most=16 if layout.width < 500 else 2)

    def rows(self, positions: slice | np.ndarray, scale: np.ndarray | None = None) -> Parts:
        """The rows at some positions, each times its entry of `scale`, which covers the whole design."""
        design, rows = self.design, self.design.rows[positions]
        whole, registers = next(design.bound.registers(rows, iter([slice(0, len(rows))])))
        block = gather(
            design.layout, registers, whole, self._shift, None if scale is None else scale[positions]
        )
        dense = block.times(self._rotation)
        return [dense] if self._to_q is None else [dense, _coded(block, design.layout.width)]

    def squared_lengths(self, parts: Parts) -> np.ndarray:
        lengths = np.einsum("ij,ij->i", parts[0], parts[0])
        for coded in parts[1:]:
            _add_quadratic_forms(coded.indptr, coded.indices, coded.data, self._coded_inverse, lengths)
        return lengths

    def leverages(self, scale: np.ndarray | None = None, progress: Progress = silent) -> np.ndarray:
        """The squared length of every row. Scaled by the roots of the weights, these are the hat values."""
        design, result = self.design, np.empty(len(self.design))
        if not len(design.layout.sparse) and design.layout.width <= _NARROW:
            weights = np.ascontiguousarray(self._rotation[design.layout.dense[:, 1]].T)
            return design.each_row(
                lambda block: _squared_lengths(weights, block.dense),
                self._shift,
                scale=scale,
                progress=progress,
            )

        def work(blocks: Iterator[slice]) -> None:
            for block in blocks:
                result[block] = self.squared_lengths(self.rows(block, scale))

        self.map(work, progress)
        return result

    def products(self, rows_of: Callable[[slice], Parts], progress: Progress = silent) -> np.ndarray:
        """Σ qq' over the rows q that `rows_of` makes from each block of positions."""
        k = self._rotation.shape[1]
        size = k if self._to_q is None else len(self._to_q)

        def work(blocks: Iterable[slice]) -> np.ndarray:
            total = np.zeros((size, size))
            for dense, *others in filter(None, map(rows_of, blocks)):
                total[:k, :k] += dense.T @ dense
                for coded in others:
                    pairs = (coded.T @ coded).tocoo()
                    total[k:, k:][pairs.row, pairs.col] += pairs.data
                    total[k:, :k] += coded.T @ dense
            return total

        total = sum(self.map(work, progress), np.zeros((size, size)))
        if self._to_q is None:
            return total
        total[:k, k:] = total[k:, :k].T
        return self._to_q.T @ (total @ self._to_q)


def set_apart(root: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal axes that span some rows of a matrix, all its rows on those axes, and what is left."""
    axes = np.linalg.qr(root[rows].T)[0]
    rotation = root @ axes
    rest = root - rotation @ axes.T
    rest[rows] = 0
    return axes, rotation, rest


def project(design: Design, solution: Solution, columns: np.ndarray) -> np.ndarray:
    """Q'√W v for each row v of `columns`: the effects of regressing it on the model's columns."""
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

    return solution.inverse.T @ sum(design.map(work, solution.gram.shift))


def remainders(design: Design, solution: Solution, columns: np.ndarray) -> np.ndarray:
    """What is left of each row of `columns` after regressing it on the model's columns, times √W."""
    coefficients = solution.inverse @ project(design, solution, columns)
    left = columns - design.times(coefficients, solution.gram.shift).T
    return left if design.weights is None else left * np.sqrt(design.weights)


def _coded(block: Block, width: int) -> sparse.csr_array:
    present = (block.indices >= 0).T
    starts = np.append(0, np.cumsum(present.sum(axis=1))).astype(np.int32)
    return sparse.csr_array(
        (block.values.T[present], block.indices.T[present], starts), shape=(len(present), width)
    )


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


@kernel()
def _add_quadratic_forms(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, result: np.ndarray
) -> None:
    """Add s' matrix s for each sparse row s, where the matrix is symmetric."""
    for r in range(len(result)):
        for i in range(starts[r], starts[r + 1]):
            row = matrix[columns[i]]
            earlier = 0.0
            for j in range(starts[r], i):
                earlier += values[j] * row[columns[j]]
            result[r] += values[i] * (2 * earlier + values[i] * row[columns[i]])
