"""One fit compiled for pricing: from feeds to values, bounds and checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from olserve_core.design import Layout
from olserve_core.design.layout import inputs_of
from olserve_core.estimators import Fit
from olserve_core.estimators.estimator import Terms
from olserve_core.kernels import REORDER, kernel, routine
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.model import FittedModel
from olserve_core.moments import Root
from olserve_core.moments.numbering import split_rows, to_narrow
from olserve_core.parallel import single_threaded_blas

UNKNOWN, OUT_OF_RANGE, HIGH_LEVERAGE, NOT_ESTIMABLE, NEGATIVE, NO_INTERVAL = 1, 2, 4, 8, 16, 32
LINEAR, LOWER, UPPER, FLAGS = range(4)

_COVARIANCE, _ROOT, _UNMEASURED, _DEPENDENCIES, _VALUE = range(5)
_BLOCK, _TILE = 1000, 16
_MANY_DENSE = 16
_NO_HEAD = np.empty((0, 0))
_TOLERANCE = 1e-6


class _Plan(NamedTuple):
    """What the kernel needs of a fit, in the numbering of the narrow columns. Plain tuples load faster."""

    dense: np.ndarray  # rows of register and column
    sparse: np.ndarray  # rows of value register, offset register and first column
    checked: np.ndarray  # the registers that must be finite
    ranges: np.ndarray  # for each feed: its training range, and 1 if the fit reads it; else NaN
    shift: np.ndarray
    starts: np.ndarray  # where each row of the matrix stops being zero
    edges: np.ndarray  # where each part of the matrix starts, from _COVARIANCE to _VALUE
    limits: np.ndarray  # the most leverage, and the least value


class Scorer:
    """Holds a matrix whose product with a shifted design row gives all that a prediction needs.

    Its columns are the axes of four roots, of which only the product's length counts: a covariance that is
    not classical, the fit's own root (for leverage), what is unmeasured, and the dependencies. Then come the
    coefficients and last, for explanations, the coefficients split by input column.

    It has rows for the narrow columns only. A wide factor's part of the product is added from the roots.
    """

    def __init__(self, model: FittedModel, layout: Layout, terms: Terms, fit: Fit, floor: float) -> None:
        """A value under `floor`, on the model's scale, is flagged as negative."""
        leverage_limit = model.leverage_limit
        self.fit = fit
        self.terms = terms
        self._offset = layout.offset
        self._mean_offset = model.mean_offset
        self._offset_inputs = [name for offset in layout.formula.offsets for name in offset.columns]
        self.inputs = tuple(dict.fromkeys((*inputs_of(terms), *self._offset_inputs)))
        self.sigma = fit.sigma
        self._execute = layout.program.execute
        self._wide = wide = fit.root.wide
        layout = replace(layout, wide=wide)
        fitted = [term.columns.start - wide.start for term in terms]
        self._wide_slots = layout.wide_slots[np.isin(layout.wide_slots[:, 2], fitted)].tolist()
        self._roots = _roots(fit)
        parts = [np.pad(root.matrix, ((0, 0), (0, _has_own_axis(root)))) for root in self._roots]
        edges = np.cumsum([0, *(part.shape[1] for part in parts)])
        coefficients = split_rows(fit.coefficients, wide)[1]
        self._matrix = np.ascontiguousarray(np.column_stack([*parts, coefficients]))
        self._edges = edges.tolist()
        self._first_without_interval = self._edges[_DEPENDENCIES if leverage_limit is None else _ROOT]
        # A column outside the fit starts nowhere, so it may be NaN.
        starts = np.full(len(self._matrix), 1 << 30)
        columns = to_narrow(layout.columns_of(terms), wide)
        starts[columns] = (self._matrix != 0).argmax(axis=1)[columns]
        used = {text for term in terms for text in term.term.key}
        used |= {offset.text for offset in layout.formula.offsets}
        checked = layout.program.locate(
            step for v in layout.variables if v.node.text in used for step in v.steps
        )
        self.ranges = _ranges(layout, self.inputs)
        narrow = layout.narrow
        self._dense = narrow.dense[starts[narrow.dense[:, 1]] < 1 << 30].T
        self._shift = split_rows(fit.moments.shift, wide)[1]
        limits = np.array([np.inf if leverage_limit is None else leverage_limit, floor])
        sparse = narrow.sparse[: len(narrow.sparse) - len(layout.wide_slots)]
        self._plan = tuple(
            _Plan(narrow.dense, sparse, checked, self.ranges, self._shift, starts, edges, limits)
        )

    @property
    def n_bytes(self) -> int:
        return 4 * self._matrix.nbytes + 8 * self.fit.coefficients.nbytes

    def score(self, feeds: np.ndarray, multiple: float, noise: float) -> tuple[np.ndarray, int]:
        """The rows LINEAR, LOWER, UPPER and FLAGS, and how many columns have a flag.

        The bounds lie a `multiple` of a standard error from the value, with `noise` added to its variance.
        """
        variance = self.sigma**2 if self.fit.covariance is None else 0.0
        first = 0 if multiple else self._first_without_interval
        return self._run(feeds, self._matrix, first, (variance, noise, multiple))

    @cached_property
    def base(self) -> float:
        """The value of the average training row."""
        moments = self.fit.moments
        return float(moments.shift[-1] + self._mean_offset + moments.means @ self.fit.coefficients)

    @property
    def explained(self) -> tuple[str, ...]:
        """The names of the `contributions`."""
        return self.inputs

    def contributions(self, feeds: np.ndarray) -> np.ndarray:
        """How far each of the `inputs` takes each row from `base`. A term's inputs share it evenly."""
        matrix, at_mean, shares = self._explaining
        out, _ = self._run(feeds, matrix, self._edges[_VALUE], (0.0, 0.0, 0.0), shares)
        return out[4:].T - at_mean

    def _run(
        self,
        feeds: np.ndarray,
        matrix: np.ndarray,
        first: int,
        interval: tuple[float, float, float],
        shares: np.ndarray | None = None,
    ) -> tuple[np.ndarray, int]:
        """The matrix's columns before `first` are passed over.

        To explain, `shares` splits each wide factor's effect, and then the offset, among the inputs.
        """
        n_checks = self._edges[_VALUE]
        out = np.empty((3 + matrix.shape[1] - n_checks, len(feeds)))
        n_flagged = 0
        for start in range(0, len(feeds), _BLOCK):
            registers = self._execute(feeds[start : start + _BLOCK])
            uses_blas = len(feeds) >= _TILE and len(self._dense[0]) >= _MANY_DENSE
            head = _NO_HEAD
            if uses_blas or self._wide_slots or self._offset is not None:
                head = np.zeros((registers.shape[1], matrix.shape[1]))
                if uses_blas:
                    self._add_dense(registers, first, head)
                self._add_levels(registers, first, head, shares)
                if self._offset is not None:
                    head[:, n_checks:] += np.outer(
                        registers[self._offset], 1 if shares is None else shares[-1]
                    )
            firsts = n_checks if uses_blas else first, first
            n_flagged += _score(registers, head, matrix, out, start, self._plan, firsts, interval)
        return out, n_flagged

    def _add_dense(self, x: np.ndarray, first: int, head: np.ndarray) -> None:
        """Many dense columns' part of the products, by BLAS. The value is not among them, so that it is
        the same to the last digit in any batch."""
        registers, columns = self._dense
        axes = slice(first, self._edges[_VALUE])
        with single_threaded_blas(), np.errstate(all="ignore"):
            head[:, axes] = (x[registers] - self._shift[columns, None]).T @ self._matrix[columns, axes]

    def _add_levels(self, x: np.ndarray, first: int, head: np.ndarray, shares: np.ndarray | None) -> None:
        """The wide factors' part of the products."""
        value = self._edges[_VALUE]
        for slot, (values, offsets, start) in enumerate(self._wide_slots):
            is_seen = x[offsets] >= 0
            levels = start + np.where(is_seen, x[offsets], 0).astype(np.intp)
            values = np.where(is_seen & np.isfinite(x[values]), x[values], 0)[:, None]
            effects = values * self.fit.coefficients[self._wide.start + levels, None]
            head[:, value:] += effects if shares is None else effects * shares[slot]
            for root, edge in zip(self._roots, self._edges):
                stop = edge + root.matrix.shape[1]
                if first <= edge < stop:
                    head[:, edge:stop] += values * root.level_rows(levels)
                if first <= edge and _has_own_axis(root):
                    head[:, stop] = np.sqrt(
                        head[:, stop] ** 2 + values[:, 0] ** 2 * root.own_variances[levels]
                    )

    @cached_property
    def _explaining(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix with the split coefficients, each input's effect at the mean, and the other `shares`."""
        fit, wide = self.fit, self._wide
        split = np.zeros((len(self._matrix), len(self.inputs)))
        at_mean = self._mean_offset * self._shares(self._offset_inputs)
        others = []
        for term in self.terms:
            shares = self._shares(term.inputs)
            columns = np.array(term.columns, int)
            at_mean += fit.moments.means[columns] @ fit.coefficients[columns] * shares
            if term.columns.start in wide:
                others.append(shares)
            else:
                split[to_narrow(columns, wide)] = fit.coefficients[columns, None] * shares
        others.append(self._shares(self._offset_inputs))
        return np.hstack([self._matrix, split]), at_mean, np.insert(others, 0, 1, axis=1)

    def _shares(self, names: Sequence[str]) -> np.ndarray:
        is_named = np.array([name in names for name in self.inputs], float)
        return is_named / max(is_named.sum(), 1)


def _roots(fit: Fit) -> list[Root]:
    """In the order of the matrix. The dependencies are in units of their aliased columns' spread."""
    moments = fit.moments
    nothing = fit.root.along(fit.root.matrix[:, :0])
    spreads = np.sqrt(moments.norms[fit.aliased] / moments.total_weight)
    units = np.where(spreads > 0, spreads, 1e-3 * np.maximum(np.abs(moments.shift[fit.aliased]), 1))
    dependencies = fit.dependencies.along(fit.dependencies.matrix / units)
    covariance = fit.covariance or nothing
    if covariance.n_negative:
        covariance = replace(covariance, matrix=covariance.matrix[:, : -covariance.n_negative], n_negative=0)
    return [covariance, fit.root, fit.unmeasured or nothing, dependencies]


def _has_own_axis(root: Root) -> int:
    return int(root.level_variances is not None)


def _ranges(layout: Layout, read: tuple[str, ...]) -> np.ndarray:
    feeds = layout.program.feeds
    inputs = [layout.blueprint.learned.inputs[feed.column] for feed in feeds]
    ranges = np.array([(known.low, known.high, 1) for known in inputs], float).reshape(-1, 3)
    ranges[[known.type == "boolean" for known in inputs], :2] = np.nan
    ranges[[feed.column not in read for feed in feeds]] = np.nan
    return ranges


@kernel()
def _score(
    x: np.ndarray,
    head: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
    start: int,
    plan: tuple,
    firsts: tuple[int, int],
    interval: tuple[float, float, float],
) -> int:
    """Score the registers `x` into `out`, from its column `start`.

    The products start from `head`, if that is not empty.
    `firsts` are the first columns of the matrix to multiply the dense and the sparse entries by.
    """
    dense, sparse, checked, ranges, shift, starts, edges, limits = plan
    variance, noise, multiple = interval
    products = np.empty((min(x.shape[1], _TILE), matrix.shape[1]))
    n_flagged = 0
    for r in range(x.shape[1]):
        t = r % _TILE
        if t == 0:
            _multiply(x, r, head, matrix, dense, sparse, shift, starts, firsts, products)
        flags = 0
        for feed in range(len(ranges)):
            flags |= UNKNOWN * (abs(x[feed, r]) * ranges[feed, 2] > MAX_MAGNITUDE)
            flags |= OUT_OF_RANGE * ((x[feed, r] < ranges[feed, 0]) | (x[feed, r] > ranges[feed, 1]))
        for k in range(len(checked)):
            flags |= UNKNOWN * (not abs(x[checked[k], r]) <= MAX_MAGNITUDE)
        leverage = _squared_length(products, t, edges, _ROOT)
        margin = multiple * np.sqrt(
            variance * leverage + _squared_length(products, t, edges, _COVARIANCE) + noise
        )
        if _squared_length(products, t, edges, _UNMEASURED) > _TOLERANCE**2 * leverage:
            margin = np.nan
        linear = shift[-1] + products[t, edges[_VALUE]]
        flags |= NOT_ESTIMABLE * (_squared_length(products, t, edges, _DEPENDENCIES) > _TOLERANCE**2)
        flags |= HIGH_LEVERAGE * (leverage > limits[0])
        flags |= NEGATIVE * (linear < limits[1])
        flags |= NO_INTERVAL * (multiple != 0 and not np.isfinite(margin))
        out[LINEAR, start + r] = linear
        out[LOWER, start + r] = linear - margin
        out[UPPER, start + r] = linear + margin
        out[FLAGS, start + r] = flags
        for j in range(4, len(out)):
            out[j, start + r] = products[t, edges[_VALUE] + j - 3]
        n_flagged += flags != 0
    return n_flagged


@routine(fastmath={"contract"})
def _multiply(
    x: np.ndarray,
    first_row: int,
    head: np.ndarray,
    matrix: np.ndarray,
    dense: np.ndarray,
    sparse: np.ndarray,
    shift: np.ndarray,
    starts: np.ndarray,
    firsts: tuple[int, int],
    products: np.ndarray,
) -> None:
    """The products of a tile of design rows with the matrix, each row of which is read once for the tile."""
    n = min(len(products), x.shape[1] - first_row)
    for t in range(n):
        for j in range(products.shape[1]):
            products[t, j] = head[first_row + t, j] if len(head) else 0.0
    for slot in range(len(dense) + len(sparse)):
        first = firsts[0] if slot < len(dense) else firsts[1]
        for t in range(n):
            if slot < len(dense):
                column = dense[slot, 1]
                value = x[dense[slot, 0], first_row + t] - shift[column]
            else:
                s = slot - len(dense)
                offset = x[sparse[s, 1], first_row + t]
                column = sparse[s, 2] + int(offset) if offset >= 0 else 0
                value = x[sparse[s, 0], first_row + t] if offset >= 0 else 0.0
            if value != 0:
                start = max(starts[column], first)
                for step in range(matrix.shape[1] - start):
                    at = np.uint64(start + step)
                    products[t, at] += value * matrix[np.uint64(column), at]


@routine(fastmath=REORDER)
def _squared_length(products: np.ndarray, row: int, edges: np.ndarray, part: int) -> float:
    total = 0.0
    for step in range(edges[part + 1] - edges[part]):
        total += products[row, np.uint64(edges[part] + step)] ** 2
    return total
