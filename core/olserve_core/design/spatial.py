"""The formula functions for position: Gaussian bumps over latitude and longitude."""

import warnings

import numpy as np
lazy from scipy.cluster.vq import kmeans2

from olserve_core.design.arguments import function, real, whole
from olserve_core.design.compiler import Basis, Compiler, Value
from olserve_core.design.program import Op
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_BASIS_COLUMNS

DEFAULT_BUMPS = 50
KM_PER_DEGREE = 111.2
_MOST_POINTS = 10_000
_RADIUS_PER_GAP = 0.75


def place_bumps(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of latitude, longitude and radius in km, for points (2 × n) in degrees.

    The centres are k-means, and a radius follows the gap to the neighbours: small where points are dense.
    """
    to_km = KM_PER_DEGREE * np.array([1, np.cos(np.radians(np.clip(np.median(points[0]), -89, 89)))])
    centres, gaps = cover(points * to_km[:, None], count)
    return np.column_stack([centres / to_km, np.maximum(_RADIUS_PER_GAP * gaps, 0.001)])


def cover(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` k-means centres of points (2 × n), and each one's mean distance to its two neighbours."""
    distinct = np.unique(points[0] + 1j * points[1])
    # In an order that their values decide, so that a few more points leave most centres where they were.
    hashes = (distinct.real.view(np.uint64) ^ distinct.imag.view(np.uint64) >> 7) * 0x9E3779B97F4A7C15
    distinct = distinct[np.argsort((hashes ^ hashes >> 31) * 0x9E3779B97F4A7C15)[:_MOST_POINTS]]
    flat = np.column_stack([distinct.real, distinct.imag])
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its place, which does no harm
        centres, _ = kmeans2(flat, flat[:count], minit="matrix")
    if len(centres) == 1:
        return centres, np.array([flat.std(axis=0).sum() / _RADIUS_PER_GAP])
    gaps = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2), axis=1)[:, 1:3]
    return centres, gaps.mean(axis=1)


@function("spatial")
def _spatial(compiler: Compiler, call: Call, /, lat: Node, lon: Node, k: Node | None = None) -> Basis:
    steps, count = (
        (compiler.number(lat), compiler.number(lon)),
        DEFAULT_BUMPS if k is None else whole(k, 1, MAX_BASIS_COLUMNS),
    )
    bumps = compiler.learn_numbers(call, lambda: place_bumps(compiler.sample(call, *steps), count).ravel())
    return Basis(tuple(emit_bump(compiler, steps, *bump) for bump in bumps.reshape(-1, 3).tolist()))


@function("near")
def _near(compiler: Compiler, call: Call, /, lat: Node, lon: Node, lat0: Node, lon0: Node, km: Node) -> Value:
    if not real(km) > 0:
        raise km.error("invalid_formula", "the radius, in km, must be above 0.")
    steps = compiler.number(lat), compiler.number(lon)
    return Value("number", emit_bump(compiler, steps, real(lat0), real(lon0), real(km)))


def emit_bump(compiler: Compiler, steps: tuple[int, int], lat: float, lon: float, km: float) -> int:
    per_degree = KM_PER_DEGREE / km
    return compiler.emit(
        Op.BUMP, *steps, constants=[lat, per_degree, lon, per_degree * np.cos(np.radians(lat))]
    )
