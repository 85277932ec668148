"""A covariance of coefficients, held as its root, and narrow despite a wide factor."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from olserve_core.errors import InputError
from olserve_core.moments.levels import Elimination
from olserve_core.moments.numbering import join_rows, narrow_columns, split_rows

_MOST_EXPANDED_CELLS = 100_000_000


@dataclass(frozen=True)
class Root:
    """With no wide columns, the covariance is `matrix` @ `matrix`.T, where `matrix` is m × k.

    Otherwise `matrix` has rows for the narrow columns only. The coefficient of a level is then the level's
    mean, less its links times the narrow coefficients. Those means have `level_variances`. In a sandwich they
    also load on the k axes by `level_loadings` (L × k), and have `level_covariances` off the diagonal.

    Two-way clustering need not give a true covariance. Then the last `n_negative` axes are subtracted.
    """

    matrix: np.ndarray
    wide: range = range(0)
    elimination: Elimination | None = None
    level_variances: np.ndarray | None = None
    level_loadings: np.ndarray | None = None
    level_covariances: sparse.csr_array | None = None
    n_negative: int = 0

    @property
    def width(self) -> int:
        return len(self.matrix) + len(self.wide)

    @property
    def n_axes(self) -> int:
        """Of the whole root: the k of `matrix`, and one for each level."""
        return self.matrix.shape[1] + len(self.wide)

    def scaled(self, factor: float) -> Root:
        """The root of a classical covariance, times a factor."""
        variances = None if self.level_variances is None else self.level_variances * factor**2
        return replace(self, matrix=self.matrix * factor, level_variances=variances)

    def along(self, matrix: np.ndarray) -> Root:
        """Other axes of the narrow coefficients, which the levels follow through their links."""
        return Root(matrix, self.wide, self.elimination)

    @cached_property
    def expanded(self) -> np.ndarray:
        """`matrix` with a row for every column, to multiply design rows by."""
        if not self.wide:
            return self.matrix
        if self.width * self.matrix.shape[1] > _MOST_EXPANDED_CELLS:
            message = "The model has too many levels and terms for this. Fit it on a sample of the groups."
            raise InputError("too_many_coefficients", message)
        by_level = np.zeros((len(self.wide), self.matrix.shape[1]))
        if self.elimination:
            by_level -= self.elimination.links_times(self.matrix)
        if self.level_loadings is not None:
            by_level += self.level_loadings
        return join_rows(by_level, self.matrix, self.wide)

    def level_rows(self, levels: np.ndarray) -> np.ndarray:
        """Some of the wide rows of `expanded`."""
        rows = np.zeros((len(levels), self.matrix.shape[1]))
        if self.elimination:
            rows -= self.elimination.links_of(levels) @ self.matrix
        return rows if self.level_loadings is None else rows + self.level_loadings[levels]

    @cached_property
    def own_variances(self) -> np.ndarray:
        """The part of each level's variance that lies outside the k axes."""
        if self.level_variances is None:
            return np.zeros(len(self.wide))
        if self.level_loadings is None:
            return self.level_variances
        return np.maximum(self.level_variances - _squared_lengths(self.level_loadings), 0)

    def variances_of(self, combinations: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Of each row's linear combination of the coefficients."""
        if not self.wide:
            return self._variances_on(combinations @ self.matrix)
        on_axes, by_level = self._rotate(combinations)
        own = (by_level @ self._level_covariance()).multiply(by_level).sum(axis=1)
        if self.level_loadings is not None:
            own -= _squared_lengths(by_level @ self.level_loadings)
        return self._variances_on(on_axes) + np.maximum(own, 0)

    def covariance_of(self, combinations: np.ndarray | sparse.csr_array) -> np.ndarray:
        """The covariance matrix of the rows' linear combinations of the coefficients."""
        if not self.wide:
            on_axes = combinations @ self.matrix
            return on_axes * self._signs @ on_axes.T
        on_axes, by_level = self._rotate(combinations)
        covariance = on_axes * self._signs @ on_axes.T + by_level @ self._level_covariance() @ by_level.T
        if self.level_loadings is not None:
            loadings = by_level @ self.level_loadings
            covariance -= loadings @ loadings.T
        return covariance

    def times(self, coordinates: np.ndarray) -> np.ndarray:
        """The whole root of a classical covariance, times a matrix with a row for each axis, then level."""
        on_axes, by_level = np.split(coordinates, [self.matrix.shape[1]])
        narrow = self.matrix @ on_axes
        by_level = by_level * np.sqrt(self.own_variances)[:, None]
        if self.elimination:
            by_level -= self.elimination.links_times(narrow)
        return join_rows(by_level, narrow, self.wide)

    def transposed_times(self, matrix: np.ndarray) -> np.ndarray:
        """The transpose of that root, times a matrix with a row for each column."""
        by_level, narrow = split_rows(matrix, self.wide)
        if self.elimination:
            narrow = narrow - self.elimination.combined_links(by_level.T).T
        return np.vstack([self.matrix.T @ narrow, by_level * np.sqrt(self.own_variances)[:, None]])

    def is_sound(self, width: int, wide: range) -> bool:
        """Whether the parts fit each other and a layout."""
        n_levels = len(wide)
        if self.n_negative < 0 or not (self.wide == wide and self.matrix.ndim == 2 and self.width == width):
            return False
        if self.elimination and not self.elimination.sums.has_shape(n_levels, len(self.matrix)):
            return False
        shapes: list[tuple[np.ndarray | None, tuple[int, ...]]] = [
            (self.elimination.totals if self.elimination else None, (n_levels,)),
            (self.level_variances, (n_levels,)),
            (self.level_loadings, (n_levels, self.matrix.shape[1])),
            (self.level_covariances, (n_levels, n_levels)),
        ]
        return all(array is None or array.shape == shape for array, shape in shapes)

    @property
    def _signs(self) -> np.ndarray:
        return np.where(np.arange(self.matrix.shape[1])[::-1] < self.n_negative, -1.0, 1.0)

    def _variances_on(self, on_axes: np.ndarray) -> np.ndarray:
        return np.square(on_axes) @ self._signs if self.n_negative else _squared_lengths(on_axes)

    def _rotate(self, combinations: np.ndarray | sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
        """Each combination on the k axes, and its weights on the levels' means."""
        combinations = sparse.csr_array(combinations)
        by_level = combinations[:, self.wide.start : self.wide.stop]
        narrow = combinations[:, narrow_columns(self.width, self.wide)].toarray()
        if self.elimination:
            narrow -= self.elimination.combined_links(by_level)
        on_axes = narrow @ self.matrix
        if self.level_loadings is not None:
            on_axes += by_level @ self.level_loadings
        return on_axes, by_level

    def _level_covariance(self) -> sparse.csr_array:
        variances = np.zeros(len(self.wide)) if self.level_variances is None else self.level_variances
        diagonal = sparse.diags_array(variances, format="csr")
        return diagonal if self.level_covariances is None else diagonal + self.level_covariances


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
