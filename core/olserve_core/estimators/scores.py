"""The passes over the rows that a sandwich covariance needs. Each gives sums that merge across partitions."""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np
from scipy import sparse

from olserve_core.design import Design
from olserve_core.design.groups import group_codes
from olserve_core.formula import Role
from olserve_core.moments import Moments, Root
from olserve_core.moments.coordinates import Coordinates, Parts, Products
from olserve_core.partitions import PartitionedDesign, needs_sample
from olserve_core.partitions.keys import group_keys, mixed
from olserve_core.progress import Progress, portion

_MOST_CLUSTER_CELLS = 25_000_000


@dataclass(frozen=True)
class Scoring:
    """What a part needs of a fit. Scores lie along the axes of `root`, and `whole_root` gives hat values."""

    coefficients: np.ndarray
    moments: Moments
    root: Root
    whole_root: Root
    sigma: float
    rounding: float

    def coordinates(self, part: Design) -> Coordinates:
        return Coordinates(part, self.moments, self.root)

    def residuals(self, part: Design) -> np.ndarray:
        return part.residuals(self.coefficients, self.moments.shift)


@dataclass(frozen=True)
class ExactRows:
    """Rows of leverage 1: their numbers in the dataset, and their rows of Q in each part that has any."""

    rows: np.ndarray
    parts: tuple[Parts, ...] = ()

    def __add__(self, other: ExactRows) -> ExactRows:
        return ExactRows(np.append(self.rows, other.rows), self.parts + other.parts)


@dataclass(frozen=True)
class Meat:
    """If rows are clustered, each clustering has a number of clusters and of rows with no value."""

    products: Products
    exact: ExactRows
    n_clusters: tuple[int, ...] = ()
    n_missing: tuple[int, ...] = ()
    n_nested: int = 0
    """The absorbed levels that lie inside clusters, and so cost no degree of freedom, as in fixest."""


def row_meat(design: Design, scoring: Scoring, kind: str, progress: Progress) -> Meat:
    """Of HC0 to HC3, before any factor for degrees of freedom."""
    return design.over_parts(partial(_row_meat, scoring, kind), _add_row_meats, progress)


def cluster_meat(design: Design, scoring: Scoring, names: tuple[str, ...], progress: Progress) -> Meat:
    """Two-way, it is M₁ + M₂ - M₁₂."""
    if isinstance(design, PartitionedDesign):
        return design.over_parts(partial(_Clusters.of, scoring, names), add, progress).meat()
    residuals = scoring.residuals(design)
    scores = _weighted(design, residuals)
    codes = [group_codes(design, name) for name in names]
    coordinates = scoring.coordinates(design)
    parts = [coordinates.cluster_products(scores, each, progress) for each in codes]
    if len(codes) == 2:
        both = np.unique(codes[0] * (codes[1].max() + 1) + codes[1], return_inverse=True)[1]
        parts.append(coordinates.cluster_products(scores, both, progress).times(-1))
    return Meat(
        Products.total(parts),
        _exact_rows(scoring, design, residuals),
        tuple(int(each.max()) + 1 for each in codes),
        tuple(map(design.n_missing, names)),
        _n_nested(_cluster_ranges(design, codes)),
    )


def _row_meat(scoring: Scoring, kind: str, part: Design, progress: Progress) -> Meat:
    residuals = scoring.residuals(part)
    scores = _weighted(part, residuals)
    if kind in ("HC2", "HC3"):
        whole = Coordinates(part, scoring.moments, scoring.whole_root)
        slack = 1 - whole.leverages(part.root_weights(), portion(progress, 0, 0.4))
        is_exact = slack <= scoring.rounding
        exact = ExactRows(part.source.table.places(part.rows[is_exact]))
        slack[is_exact] = 1
        scores = scores / (slack if kind == "HC3" else np.sqrt(slack))
    else:
        exact = _exact_rows(scoring, part, residuals)
    coordinates = scoring.coordinates(part)
    return Meat(
        coordinates.products(partial(coordinates.rows, scale=scores), portion(progress, 0.4, 1)), exact
    )


def _add_row_meats(one: Meat, other: Meat) -> Meat:
    return Meat(Products.total([one.products, other.products]), one.exact + other.exact)


def _weighted(part: Design, residuals: np.ndarray) -> np.ndarray:
    return residuals if part.weights is None else residuals * part.weights


def _exact_rows(scoring: Scoring, part: Design, residuals: np.ndarray) -> ExactRows:
    """Only a row with no residual can be one. Beside absorbed factors they are not looked for."""
    scale = part.root_weights()
    found = np.flatnonzero(np.abs(residuals if scale is None else residuals * scale) < 1e-6 * scoring.sigma)
    if part.layout.terms_in(Role.ABSORBED) or not len(found):
        return ExactRows(found[:0])
    suspects = part.take(found)
    found = found[scoring.coordinates(suspects).leverages(suspects.root_weights()) >= 1 - scoring.rounding]
    parts = (scoring.coordinates(part).rows(found, scale),) if len(found) else ()
    return ExactRows(part.source.table.places(part.rows[found]), parts)


def _cluster_ranges(part: Design, keys: list[np.ndarray]) -> list[np.ndarray]:
    """For each absorbed factor, by clustering and level: the greatest cluster key, and ~ the least."""
    ranges = []
    for term in part.layout.terms_in(Role.ABSORBED):
        levels = part.codes_of(term.term.variables[0].text)
        ranges.append(ends := np.zeros((len(keys), 2, len(term.columns)), np.uint64))
        for (greatest, not_least), own in zip(ends, keys):
            np.maximum.at(greatest, levels, own.view(np.uint64))
            np.maximum.at(not_least, levels, ~own.view(np.uint64))
    return ranges


def _n_nested(ranges: list[np.ndarray]) -> int:
    return sum(ends.shape[2] - 1 for ends in ranges if (ends[:, 0] <= ~ends[:, 1]).all(axis=1).any())


@dataclass(frozen=True)
class _Sums:
    """The sums of the scores in clusters that other parts may share, by their `keys`.

    A row with no value is a cluster that none shares, so the `alone` products of those are final.
    """

    keys: np.ndarray
    on_axes: np.ndarray
    on_levels: sparse.csr_array
    alone: Products
    n_alone: int

    @classmethod
    def of(
        cls, coordinates: Coordinates, scores: np.ndarray, keys: np.ndarray, is_alone: np.ndarray
    ) -> _Sums:
        keys, codes = np.unique(keys, return_inverse=True)
        on_axes, on_levels = coordinates.cluster_sums(None, scores, codes)
        is_shared = np.bincount(codes, is_alone) == 0
        alone = Products.of(on_axes[~is_shared], on_levels[~is_shared])
        return cls(keys[is_shared], on_axes[is_shared], on_levels[is_shared], alone, int(is_alone.sum()))

    def __add__(self, other: _Sums) -> _Sums:
        keys, codes = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        if len(keys) * (self.on_axes.shape[1] + 1) > _MOST_CLUSTER_CELLS:
            raise needs_sample(f"With over {len(keys):,} clusters or pairs of them, clustering")
        members = sparse.csr_array(
            (np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(keys), len(codes))
        )
        return _Sums(
            keys,
            members @ np.vstack([self.on_axes, other.on_axes]),
            members @ sparse.vstack([self.on_levels, other.on_levels], "csr"),
            Products.total([self.alone, other.alone]),
            self.n_alone + other.n_alone,
        )

    def products(self) -> Products:
        return Products.total([Products.of(self.on_axes, self.on_levels), self.alone])


@dataclass(frozen=True)
class _Clusters:
    """`sums` for each clustering and then, if there are two, for their pairs."""

    sums: list[_Sums]
    exact: ExactRows
    ranges: list[np.ndarray]

    @classmethod
    def of(cls, scoring: Scoring, names: tuple[str, ...], part: Design, progress: Progress) -> _Clusters:
        table = part.source.table
        residuals = scoring.residuals(part)
        keys = [group_keys(table, name, part.rows) for name in names]
        missing = [table[name].missing()[part.rows] for name in names]
        ranges = _cluster_ranges(part, keys)
        if len(names) == 2:
            keys.append(mixed(keys[0]) + keys[1])
            missing.append(missing[0] | missing[1])
        sums_of = partial(_Sums.of, scoring.coordinates(part), _weighted(part, residuals))
        return cls(list(map(sums_of, keys, missing)), _exact_rows(scoring, part, residuals), ranges)

    def __add__(self, other: _Clusters) -> _Clusters:
        ranges = list(map(np.maximum, self.ranges, other.ranges))
        return _Clusters(list(map(add, self.sums, other.sums)), self.exact + other.exact, ranges)

    def meat(self) -> Meat:
        return Meat(
            Products.total([sums.products().times(sign) for sums, sign in zip(self.sums, (1, 1, -1))]),
            self.exact,
            tuple(len(sums.keys) + sums.n_alone for sums in self.sums[:2]),
            tuple(sums.n_alone for sums in self.sums[:2]),
            _n_nested(self.ranges),
        )
