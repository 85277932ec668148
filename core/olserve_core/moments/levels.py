"""The cross-products of a wide factor, and taking it out of the other columns by a Schur complement.

With L wide columns and m narrow ones, the cross-products are [[W, C], [C', N]], where W is diagonal. The
`links` W⁻¹C regress each narrow column on the levels, and N - C'W⁻¹C holds the products of what is left.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import LinearOperator, cg

from olserve_core.errors import InputError
from olserve_core.kernels import kernel

_MOST_LINKS = 200_000_000
_MOST_ITERATIONS = 10_000


@dataclass(frozen=True)
class LevelSums:
    """C, as L × `width`. `dense` holds its `columns`, and `coded` any others, which are mostly zero."""

    width: int
    columns: np.ndarray
    dense: np.ndarray
    coded: sparse.csr_array | None = None

    def times(self, matrix: np.ndarray) -> np.ndarray:
        product = self.dense @ matrix[self.columns]
        return product if self.coded is None else product + self.coded @ matrix

    def combined(self, weights: np.ndarray | sparse.csr_array) -> np.ndarray:
        """weights @ C, for weights with a column for each level."""
        result = np.zeros((weights.shape[0], self.width))
        result[:, self.columns] = weights @ self.dense
        if self.coded is not None:
            result += weights @ self.coded
        return result

    def rows(self, levels: np.ndarray | slice) -> np.ndarray:
        dense = self.dense[levels]
        result = np.zeros((len(dense), self.width)) if self.coded is None else self.coded[levels].toarray()
        result[:, self.columns] = dense
        return result

    def products(self, weights: np.ndarray) -> np.ndarray:
        """C' diag(weights) C."""
        result = np.zeros((self.width, self.width))
        weighted = self.dense * weights[:, None]
        if self.coded is not None:
            _add_outer_products(self.coded.indptr, self.coded.indices, self.coded.data, weights, result)
            result[:, self.columns] = self.coded.T @ weighted
            result += result.T - np.diag(result.diagonal())
        result[np.ix_(self.columns, self.columns)] = self.dense.T @ weighted
        return result

    def take(self, columns: np.ndarray) -> LevelSums:
        """Some of the columns, which ascend."""
        kept = np.isin(self.columns, columns)
        coded = None if self.coded is None else self.coded[:, columns]
        return LevelSums(
            len(columns), np.searchsorted(columns, self.columns[kept]), self.dense[:, kept], coded
        )

    def combine_columns(self, basis: sparse.csr_array) -> LevelSums:
        """C @ basis, for a basis that mixes no dense column with a coded one."""
        dense = self.dense @ basis[self.columns][:, self.columns]
        return replace(self, dense=dense, coded=None if self.coded is None else self.coded @ basis)

    def has_shape(self, n_levels: int, width: int) -> bool:
        columns = self.columns
        named = columns.ndim == 1 and columns.dtype.kind == "i" and ((columns >= 0) & (columns < width)).all()
        coded = self.coded is None or self.coded.shape == (n_levels, width)
        return bool(named and coded) and self.width == width and self.dense.shape == (n_levels, len(columns))

    def plus(self, other: LevelSums, sign: int) -> LevelSums:
        coded = None if self.coded is None or other.coded is None else self.coded + sign * other.coded
        return replace(self, dense=self.dense + sign * other.dense, coded=coded)


@dataclass(frozen=True)
class Elimination:
    """The links, as `sums` over `totals`. A level that takes no part has an infinite total."""

    sums: LevelSums
    totals: np.ndarray

    @property
    def rank(self) -> int:
        return int(np.isfinite(self.totals).sum())

    @property
    def has_gaps(self) -> bool:
        return self.rank < len(self.totals)

    def links_times(self, matrix: np.ndarray) -> np.ndarray:
        return self.sums.times(matrix) / self.totals[:, None]

    def links_of(self, levels: np.ndarray) -> np.ndarray:
        return self.sums.rows(levels) / self.totals[levels, None]

    def combined_links(self, weights: np.ndarray | sparse.csr_array) -> np.ndarray:
        return self.sums.combined(weights @ sparse.diags_array(1 / self.totals, format="csr"))


@dataclass(frozen=True)
class Levels:
    """W and C. `totals` is W's diagonal, and `pairs` the rest of it if the levels are of several factors.

    The levels of an `absorbed` factor have no coefficients to report, so their order does not matter.
    """

    columns: range
    totals: np.ndarray
    sums: LevelSums
    pairs: sparse.csr_array | None
    absorbed: bool

    def plus(self, other: Levels, sign: int) -> Levels:
        pairs = None if self.pairs is None or other.pairs is None else self.pairs + sign * other.pairs
        totals = self.totals + sign * other.totals
        return replace(self, totals=totals, sums=self.sums.plus(other.sums, sign), pairs=pairs)

    def eliminate(self, used: np.ndarray, penalty: float) -> tuple[np.ndarray, Elimination]:
        """C'W⁻¹C and the links, over the levels marked as `used`, with a penalty added to W's diagonal."""
        totals = np.where(used, self.totals + penalty, np.inf)
        if self.pairs is None:
            return self.sums.products(1 / totals), Elimination(self.sums, totals)
        return self._eliminate_iteratively(self.pairs, totals)

    def _eliminate_iteratively(
        self, pairs: sparse.csr_array, totals: np.ndarray
    ) -> tuple[np.ndarray, Elimination]:
        """Conjugate gradients on all the columns at once, with W scaled to a unit diagonal."""
        shape = len(totals), self.sums.width
        if shape[0] * shape[1] > _MOST_LINKS:
            message = (
                "With several large absorbed factors, the other terms are too many. Absorb their factors."
            )
            raise InputError("too_many_coefficients", message)
        scale = totals[:, None] ** -0.5
        scaling = sparse.diags_array(scale[:, 0])
        between = (scaling @ pairs @ scaling).tocsr()
        sums = self.sums.rows(slice(None)) * scale
        lengths = np.linalg.norm(sums, axis=0)
        lengths[lengths == 0] = 1

        def times(flat: np.ndarray) -> np.ndarray:
            return flat + (between @ flat.reshape(shape)).ravel()

        operator = LinearOperator((sums.size, sums.size), times, dtype=float)
        flat, failed = cg(operator, (sums / lengths).ravel(), rtol=1e-11, maxiter=_MOST_ITERATIONS)
        if failed:
            message = "The absorbed factors are too loosely connected to tell apart. Absorb fewer of them."
            raise InputError("not_converged", message)
        links = flat.reshape(shape) * lengths
        # This form of C'W⁻¹C is wrong only by the square of the links' error.
        overlap = sums.T @ links
        explained = overlap + overlap.T - links.T @ times(links.ravel()).reshape(shape)
        dense = links * np.sqrt(np.where(np.isfinite(totals), totals, 0))[:, None]
        return explained, Elimination(LevelSums(shape[1], np.arange(shape[1]), dense), totals)


@kernel()
def _add_outer_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, weights: np.ndarray, result: np.ndarray
) -> None:
    """Add each sparse row's outer product times its weight, with each pair of entries on one side only."""
    for row in range(len(weights)):
        for i in range(starts[row], starts[row + 1]):
            weighted = weights[row] * values[i]
            for j in range(starts[row], i + 1):
                result[np.uint32(columns[i]), np.uint32(columns[j])] += weighted * values[j]
