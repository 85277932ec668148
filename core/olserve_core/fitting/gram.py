"""Cross-products: one pass over the rows, after which nothing depends on their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from olserve_core.design import Block, Design
from olserve_core.fitting.double_double import add, add_product
from olserve_core.kernels import kernel
from olserve_core.progress import Progress, silent

_LANES = 64
_add_arrays: Callable[..., Any] = add


@dataclass(frozen=True)
class Gram:
    """Z'WZ for Z = [1, X, y] - shift, over `n` rows.

    A precise Gram is `hi + lo`, good to about 30 digits. Otherwise `lo` is None. Rounding errors are relative
    to `norms`, which is the diagonal unless a subtraction has made that smaller.
    """

    hi: np.ndarray
    lo: np.ndarray | None
    shift: np.ndarray
    norms: np.ndarray
    n: int

    @property
    def precise(self) -> bool:
        return self.lo is not None

    @property
    def means(self) -> np.ndarray:
        """The weighted means of Z's columns."""
        return self.hi[0] / self.hi[0, 0]

    def take(self, columns: np.ndarray) -> Gram:
        """That of a design with only these columns."""
        cells = columns[:, None], columns
        lo = None if self.lo is None else self.lo[cells]
        return Gram(self.hi[cells], lo, self.shift[columns], self.norms[columns], self.n)

    def __add__(self, other: Gram) -> Gram:
        return self._plus(other, 1, self.norms + other.norms)

    def __sub__(self, other: Gram) -> Gram:
        return self._plus(other, -1, self.norms)

    def _plus(self, other: Gram, sign: int, norms: np.ndarray) -> Gram:
        if self.lo is None or other.lo is None:
            hi, lo = self.hi + sign * other.hi, None
        else:
            hi, lo = _add_arrays(self.hi, self.lo, sign * other.hi, sign * other.lo)
        return Gram(hi, lo, self.shift, norms, self.n + sign * other.n)


def cross_products(
    design: Design, precise: bool = False, counts: np.ndarray | None = None, progress: Progress = silent
) -> Gram:
    """The Gram of a design, with each row taken `counts` times. Only Grams of one precision combine."""
    shift = design.exact_shift if precise else design.shift
    hi, lo = weighted_products(design, shift, design.root_weights(counts), precise, progress)
    return Gram(hi, lo, shift, hi.diagonal().copy(), len(design) if counts is None else int(counts.sum()))


def weighted_products(
    design: Design,
    shift: np.ndarray,
    scale: np.ndarray | None,
    precise: bool = False,
    progress: Progress = silent,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Z' diag(scale²) Z, and its low parts if `precise`."""
    layout, parts = design.layout, 1 + precise
    width, columns = layout.width, layout.dense[:, 1]
    q, n_sparse = len(columns), width if len(layout.sparse) else 0

    def work(blocks: Iterator[Block]) -> list[np.ndarray]:
        """Dense by dense, sparse by dense, and sparse by sparse with each pair of entries once."""
        sums = [np.zeros((parts, *shape)) for shape in ((q, q), (n_sparse, q), (n_sparse, n_sparse))]
        for block in blocks:
            if precise:
                _precise_dense(block.dense, sums[0])
            else:
                sums[0][0] += block.dense @ block.dense.T
            if n_sparse:
                (_precise_sparse if precise else _sparse)(block.dense, block.indices, block.values, *sums[1:])
        return sums

    totals, *others = design.map(work, shift, scale, progress, most=16 if width < 500 else 2)
    for sums in others:
        for total, part in zip(totals, sums):
            total[:] = _add_arrays(*total, *part) if precise else total + part
    dense, mixed, result = totals
    if n_sparse:
        result[:, :, columns] = mixed
        diagonal = result.diagonal(axis1=1, axis2=2).copy()
        result = result + result.transpose(0, 2, 1)  # exact, since no pair is on both sides
        result[:, np.arange(width), np.arange(width)] = diagonal
    else:
        result = np.empty((parts, width, width))
    result[:, columns[:, None], columns] = dense
    return result[0], result[1] if precise else None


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
