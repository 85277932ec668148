"""What every estimator does, and the fit that it gives. Later layers ask the fit, and assume no method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from olserve_core.design import Design, Layout, TermColumns
from olserve_core.errors import InputError, Notice
from olserve_core.estimators.similarity import Pricing, Similarity
from olserve_core.moments import Moments, Root, Sample
from olserve_core.moments.solution import residual_vector
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe

type Terms = Sequence[TermColumns]

_FEW_COLUMNS = 200


@dataclass(frozen=True)
class PathPoint:
    """The elastic net at one strength. The cross-validated errors are there if they chose the strength."""

    strength: float
    n_nonzero: int
    r_squared: float | None
    cv_mse: float | None
    cv_std_error: float | None


@dataclass(frozen=True)
class PenaltyPath:
    alpha: float
    strength: float
    path: tuple[PathPoint, ...]


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Coefficients and their uncertainty, with the moments from which fewer terms can be fitted again."""

    moments: Moments
    coefficients: np.ndarray
    """One for each column of the layout, 0 where unused. They apply to the shifted columns."""
    intercept: float
    """That of the unshifted columns."""
    root: Root
    """Of (X'WX + penalties)⁻¹, which gives leverages."""
    aliased: np.ndarray
    dependencies: Root
    """One axis v for each aliased column, with z @ v = 0 in every training row."""
    edf: int | float
    """The effective degrees of freedom, which for least squares are the rank."""
    rss: float
    ess: float
    is_least_squares: bool = False
    """Whether the F test, the likelihood, sums of squares and influence measures apply."""
    is_biased: bool = False
    """Whether it has a bias that its covariance does not allow for, and so no confidence intervals."""
    scale: float | None = None
    """The errors' standard deviation, where that is not estimated from `rss`."""
    covariance: Root | None = None
    """Where that is not the `root` times `sigma`."""
    unmeasured: Root | None = None
    """Axes along which no residual tells of the variance. What has a part along one has no error."""
    df: int | None = None
    """Of t tests and intervals, where that is not `df_residual`."""
    df_by_column: np.ndarray | None = None
    """Of the narrow columns' t tests, where they differ. NaN for a column that has no error or test."""
    wald_f: float | None = None
    """The test that every slope is 0, under `covariance`."""
    penalties: tuple[float, ...] = ()
    """λ for each penalised block of the fitted terms. It is 0 for a block that was shrunk to nothing."""
    path: PenaltyPath | None = None
    warnings: tuple[Notice, ...] = ()
    pricing: Pricing | None = None

    @property
    def similarities(self) -> tuple[Similarity, ...]:
        return self.pricing.similarities if self.pricing else ()

    def similar(self, design: Design) -> np.ndarray | float:
        """What a price model adds to each row's linear prediction."""
        shift = self.moments.shift
        return sum(design.each_row(each.of_block, shift) for each in self.similarities)

    def linear(self, design: Design) -> np.ndarray:
        """The predictions of a design's rows, on the model's scale."""
        return design.linear(self.coefficients, self.moments.shift) + self.similar(design)

    def residuals(self, design: Design) -> np.ndarray:
        """On the model's scale, without weights."""
        return design.residuals(self.coefficients, self.moments.shift) - self.similar(design)

    @property
    def df_residual(self) -> int | float:
        return max(self.moments.n - self.edf, 0)

    @property
    def df_test(self) -> int | float:
        return self.df_residual if self.df is None else self.df

    @property
    def sigma(self) -> float:
        if self.scale is not None:
            return self.scale
        return (self.rss / self.df_residual) ** 0.5 if self.df_residual > 0 else np.nan

    @cached_property
    def squares_left(self) -> float:
        """The residuals' sum of squares under the moments' weights, which a robust loss has lowered."""
        if self.is_least_squares:
            return self.rss
        vector = residual_vector(self.coefficients)
        return float(np.vdot(vector, self.moments.times(vector)))

    @property
    def covariance_root(self) -> Root:
        return self.covariance or self.root.scaled(self.sigma)

    @property
    def estimates(self) -> np.ndarray:
        """`coefficients` for the unshifted columns."""
        return np.append(self.intercept, self.coefficients[1:])

    def effect_variance(self, columns: Sequence[int]) -> float:
        """Over the training rows, of the sum of some columns times their coefficients."""
        effect = np.zeros((len(self.coefficients), 1))
        effect[columns, 0] = self.coefficients[columns]
        products = self.moments.times(effect) / self.moments.total_weight
        return max(float(np.vdot(effect, products) - products[0, 0] ** 2), 0)

    def unshifting(self, columns: np.ndarray) -> np.ndarray | sparse.csr_array:
        """The `estimates` of some columns, as combinations of the `coefficients`: a row for each."""
        shift = self.moments.shift
        has_constant = 0 in columns[:1]
        if len(shift) <= _FEW_COLUMNS:
            rows = np.eye(len(shift))[columns]
            rows[:has_constant] -= shift
            return rows
        rows = sparse.eye_array(len(shift), format="csr")[columns]
        return sparse.vstack([rows[:1] - shift[None], rows[1:]], "csr") if has_constant else rows

    def variances(self, combinations: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Of each row's combination of the coefficients. NaN for one that rests on what is unmeasured."""
        variances = self.covariance_root.variances_of(combinations)
        if self.unmeasured:
            whole = self.root.variances_of(combinations)
            variances[self.unmeasured.variances_of(combinations) > 1e-12 * whole] = np.nan
        return variances

    def is_sound(self, layout: Layout) -> bool:
        """Whether the parts fit each other and a layout. A stored model may come from anywhere."""
        width, wide = layout.width, self.moments.wide
        roots = filter(None, (self.root, self.dependencies, self.covariance, self.unmeasured))
        return bool(
            wide in (layout.wide, range(0))
            and self.moments.is_sound(width)
            and all(root.is_sound(width, wide) for root in roots)
            and (self.pricing is None or self.pricing.is_sound(width))
            and self.coefficients.shape == (width,)
            and np.isfinite(self.coefficients).all()
            and self.aliased.dtype.kind == "i"
            and self.aliased.shape == self.dependencies.matrix.shape[1:]
            and ((self.aliased >= 0) & (self.aliased < width)).all()
            and len(self.penalties) == len(layout.penalties)
            and min(self.rss, self.edf, self.scale or 0, self.df or 0, *self.penalties) >= 0
            and max(self.edf, self.scale or 0, self.df or 0) < 1e150
            and (self.df or 0) < self.moments.n
        )


class Estimator(ABC):
    """A way to fit any terms of one layout.

    One that reads only `sample.moments()` gets its folds by subtraction. One that reads rows pays for them.
    """

    name: ClassVar[str]
    """As a message would call its models."""

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self.recipe = recipe
        self.layout = layout

    @property
    def has_closed_leave_one_out(self) -> bool:
        """Whether leaving a row out divides its residual by 1 less its hat value."""
        return False

    @classmethod
    @abstractmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool: ...

    @abstractmethod
    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        """`start` is a fit of the same terms to similar rows, from which an iteration may set out."""

    @abstractmethod
    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        """Fit some of a fit's terms again, without the rows."""

    def require_classical(self) -> None:
        if self.recipe.covariance != "classical":
            message = (
                f"{self.recipe.covariance} errors are for least squares, with or without absorbed factors, "
                f"and not for {self.name}. Leave out covariance and cluster."
            )
            raise InputError("invalid_request", message)


def total_squares(moments: Moments, layout: Layout) -> float:
    """Of the response: about its mean, or about 0 in a model that has no intercept."""
    spread = moments.spreads[-1] ** 2 * moments.total_weight
    return float(spread if layout.formula.intercept else moments.diagonal[-1])


def intercept_of(moments: Moments, coefficients: np.ndarray) -> float:
    return float(coefficients[0] + moments.shift[-1] - moments.shift @ coefficients)
