"""Moments: all that least squares needs of some rows, at a size that does not depend on their number."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from olserve_core.moments.double_double import add
from olserve_core.moments.levels import Elimination, Levels
from olserve_core.moments.numbering import join_rows, narrow_columns, split_rows, to_narrow


@dataclass(frozen=True)
class Moments:
    """Z'WZ for Z = [1, X, y] - shift, over `n` rows.

    The narrow columns' products are `_hi`. In precise moments they are `_hi + _lo`, good to about 30 digits,
    and no column is wide. Rounding errors are relative to `norms`, which is the diagonal unless a subtraction
    has made that smaller.
    """

    _hi: np.ndarray
    _lo: np.ndarray | None
    _levels: Levels | None
    shift: np.ndarray
    norms: np.ndarray
    n: int

    @classmethod
    def of(
        cls,
        hi: np.ndarray,
        shift: np.ndarray,
        n: int,
        lo: np.ndarray | None = None,
        levels: Levels | None = None,
    ) -> Moments:
        return cls(hi, lo, levels, shift, _diagonal(hi, levels), n)

    @property
    def precise(self) -> bool:
        return self._lo is not None

    @property
    def wide(self) -> range:
        return self._levels.columns if self._levels else range(0)

    @property
    def absorbs(self) -> bool:
        """Whether the wide columns are of absorbed factors."""
        return bool(self._levels and self._levels.absorbed)

    @property
    def total_weight(self) -> float:
        return self._hi.item(0)

    @property
    def diagonal(self) -> np.ndarray:
        return _diagonal(self._hi, self._levels)

    @cached_property
    def means(self) -> np.ndarray:
        """The weighted means of Z's columns."""
        constant = np.eye(len(self.shift), 1)
        return self.times(constant)[:, 0] / self.total_weight

    @property
    def spreads(self) -> np.ndarray:
        """The weighted standard deviations of Z's columns."""
        return np.sqrt(np.maximum(self.diagonal / self.total_weight - self.means**2, 0))

    def is_sound(self, width: int) -> bool:
        """Whether the parts fit each other and a layout. A stored model may come from anywhere."""
        m = width - len(self.wide)
        shapes = [(self._hi, (m, m)), (self._lo, (m, m)), (self.shift, (width,)), (self.norms, (width,))]
        if levels := self._levels:
            n_levels = len(levels.columns)
            shapes += [(levels.totals, (n_levels,)), (levels.pairs, (n_levels, n_levels))]
            if not levels.sums.has_shape(n_levels, m):
                return False
        fit = all(array is None or array.shape == shape for array, shape in shapes)
        finite = all(np.isfinite(array).all() for array in (self._hi, self.shift, self.norms))
        has_rows = 0 < self.n < 1 << 62 and self.total_weight > 0
        return bool(fit and finite and has_rows and (self.norms >= 0).all())

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """Z'WZ @ matrix, in plain floats."""
        if not (levels := self._levels):
            return self._hi @ matrix
        by_level, others = split_rows(matrix, self.wide)
        narrow = self._hi @ others + levels.sums.combined(by_level.T).T
        wide = levels.sums.times(others) + levels.totals[:, None] * by_level
        return join_rows(wide if levels.pairs is None else wide + levels.pairs @ by_level, narrow, self.wide)

    def matrix(self) -> np.ndarray:
        """All the products in plain floats, the wide columns' too. Do not change it."""
        return self.dense()._hi

    def parts(self) -> tuple[np.ndarray, np.ndarray | None]:
        """`matrix`, and what precise moments add to it."""
        return self.matrix(), self._lo

    def dense(self) -> Moments:
        """The same, with no column wide. That costs the square of their number, and solving it the cube."""
        if not (levels := self._levels):
            return self
        wide, narrow = np.array(self.wide), narrow_columns(len(self.shift), self.wide)
        hi = np.zeros((len(self.shift), len(self.shift)))
        hi[np.ix_(narrow, narrow)] = self._hi
        hi[np.ix_(wide, narrow)] = sums = levels.sums.rows(slice(None))
        hi[np.ix_(narrow, wide)] = sums.T
        if levels.pairs is not None:
            hi[np.ix_(wide, wide)] = levels.pairs.toarray()
        hi[wide, wide] = levels.totals
        return replace(self, _hi=hi, _levels=None)

    def narrow(self) -> Moments:
        """Those of a design without the wide columns."""
        if not self._levels:
            return self
        shift, norms = (split_rows(each, self.wide)[1] for each in (self.shift, self.norms))
        return Moments(self._hi, None, None, shift, norms, self.n)

    def eliminate(self, columns: np.ndarray, penalty: float = 0.0) -> tuple[Moments, Elimination]:
        """The narrow moments once some wide `columns` are regressed out, each with a ridge penalty."""
        assert self._levels
        used = np.zeros(len(self.wide), bool)
        used[columns - self.wide.start] = True
        used &= self._levels.totals + penalty > 1e-10 * split_rows(self.norms, self.wide)[0]
        explained, elimination = self._levels.eliminate(used, penalty)
        return replace(self.narrow(), _hi=self._hi - explained), elimination

    def take(self, columns: np.ndarray) -> Moments:
        """Those of a design with only these columns, which ascend. They have all the wide ones or none."""
        kept = to_narrow(columns, self.wide)
        cells = np.ix_(kept, kept)
        lo = None if self._lo is None else self._lo[cells]
        levels = None
        if self._levels and len(kept) < len(columns):
            start = int(np.searchsorted(columns, self.wide.start))
            own = range(start, start + len(self.wide))
            levels = replace(self._levels, columns=own, sums=self._levels.sums.take(kept))
        return Moments(self._hi[cells], lo, levels, self.shift[columns], self.norms[columns], self.n)

    def combine_columns(self, basis: sparse.csr_array) -> Moments:
        """Those of a design whose narrow columns are these times a square `basis`, in plain floats."""
        shift, norms = self.shift.copy(), self.norms.copy()
        narrow = narrow_columns(len(shift), self.wide)
        shift[narrow] = shift[narrow] @ basis
        norms[narrow] = np.square(np.sqrt(norms[narrow]) @ abs(basis))
        levels = self._levels and replace(self._levels, sums=self._levels.sums.combine_columns(basis))
        return Moments(np.ascontiguousarray(basis.T @ self._hi @ basis), None, levels, shift, norms, self.n)

    def __add__(self, other: Moments) -> Moments:
        return self._plus(other, 1, self.norms + other.norms)

    def __sub__(self, other: Moments) -> Moments:
        return self._plus(other, -1, self.norms)

    def _plus(self, other: Moments, sign: int, norms: np.ndarray) -> Moments:
        same_shift = self.shift is other.shift or np.array_equal(self.shift, other.shift)
        if not (same_shift and self.precise == other.precise and self.wide == other.wide):
            raise ValueError("Moments combine only if they have the same columns, shift and precision.")
        if self._lo is None or other._lo is None:
            hi, lo = self._hi + sign * other._hi, None
        else:
            hi, lo = add(self._hi, self._lo, sign * other._hi, sign * other._lo)
        levels = self._levels and other._levels and self._levels.plus(other._levels, sign)
        return Moments(hi, lo, levels, self.shift, norms, self.n + sign * other.n)


def _diagonal(hi: np.ndarray, levels: Levels | None) -> np.ndarray:
    return join_rows(levels.totals, hi.diagonal(), levels.columns) if levels else hi.diagonal().copy()
