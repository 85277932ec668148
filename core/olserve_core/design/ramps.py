"""The terms of a price model for quantities: `curve()`, `place()` and `timeline()`, and `similar()`.

Each is made of penalised blocks. A column's name starts with the kind of its block, such as `ramp`, and the
blocks of one kind are scaled to have coefficients of like size.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from olserve_core.design.arguments import flag, function
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.program import Op
from olserve_core.design.spatial import KM_PER_DEGREE, emit_bump, place_bumps
from olserve_core.formula import Call, Node
from olserve_core.table import spread_over

_MOST_KNOTS, _FEW_VALUES = 11, 16
_TAILS = (0.002, 0.02)
"""The bulk of a column ends at the first of these quantiles, and the second is a knot too."""
_SKEWED = 0.75
_LEARNING_ROWS = 100_000
_DAMPING = ((1, 1 / 2), (2, 1 / 4), (4, 1 / 8))
"""Past the bulk, a line goes on for stretches of so many half-ranges, at these shares of its slope."""
_BUMPS = ((8, 40), (25, 100), (100, 250), (400, 10_000))
"""Each scale's number of bumps, and the rows that it needs."""
_YEAR = 365.2425
_DAYS_PER_KNOT, _MOST_TIME_KNOTS = 45, 24
_DRIFT_BESIDE_SEASON = 1e-3
"""Over a year or so, a drift fits a season just as well and forecasts nothing. So it starts small."""
_HARMONICS = 4
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Part(NamedTuple):
    """One penalised block: its columns' steps by name. With `axis`, they add up to a position from 0 to 1."""

    steps: dict[str, int]
    axis: Iterable[float] = ()


def basis_of(parts: Sequence[Part], probes: tuple[int, ...]) -> Basis:
    columns: dict[str, int] = {}
    penalties, axes = [], []
    for part in parts:
        if part.steps:
            penalties.append(range(len(columns), len(columns) + len(part.steps)))
            axes.append(tuple(part.axis))
            columns |= part.steps
    return Basis(tuple(columns.values()), tuple(columns), tuple(penalties), probes, tuple(axes))


def has_gaps(compiler: Compiler, x: Node, step: int) -> bool:
    """Whether training had rows in which a value is missing. If not, a missing value is an unknown one."""
    (share,) = compiler.learn_numbers(
        Call.around("is.na", x), lambda: [np.isnan(compiler.compute(step)).mean()]
    )
    return bool(share)


def asks_for_similarity(node: Node) -> bool:
    if not (isinstance(node, Call) and node.function == "similar"):
        return False
    return all(flag(use, True) for use in (*node.arguments, *dict(node.keywords).values()))


def bump_counts(n_points: int) -> list[int]:
    return [count for count, least in _BUMPS if n_points >= least][-3:]


def off_the_globe(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The points that `place()` takes as missing, though they are given."""
    return (abs(lat) >= 90) | (abs(lon) >= 360) | ((lat == 0) & (lon == 0))


@function("similar")
def _similar(compiler: Compiler, call: Call, /, use: Node | None = None) -> Basis:
    """It has no columns of its own: the estimator learns it from those of the other terms."""
    flag(use, True)
    return Basis(())


@function("curve")
def _curve(compiler: Compiler, call: Call, /, x: Node) -> Basis:
    step, missing = _filled(compiler, x, compiler.number(x))
    return basis_of([*_shape(compiler, x, step), missing], (step,))


@function("place")
def _place(compiler: Compiler, call: Call, /, lat: Node, lon: Node) -> Basis:
    """A curve along each axis, and Gaussian bumps at several scales."""
    given = _possible(compiler, compiler.number(lat), compiler.number(lon))
    north, missing = _filled(compiler, Call.around("latitude", call), given[0])
    east, _ = _filled(compiler, Call.around("longitude", call), given[1])
    parts = [missing]
    for name, step, own in (("latitude", north, given[0]), ("longitude", east, given[1])):
        for part in _shape(compiler, Call.around(name, call), step, own, may_log=False):
            parts.append(Part({f"{label} {name}": each for label, each in part.steps.items()}, part.axis))

    def learn() -> np.ndarray:
        """For each bump: its scale, latitude, longitude and radius."""
        points = compiler.sample(call, *given)
        counts = bump_counts(points.shape[1])
        return np.ravel([(count, *bump) for count in counts for bump in _blurred(place_bumps(points, count))])

    bumps = compiler.learn_numbers(call, learn).reshape(-1, 4)
    for scale in np.unique(bumps[:, 0]):
        steps = [emit_bump(compiler, (north, east), *bump) for bump in bumps[bumps[:, 0] == scale, 1:]]
        parts.append(Part({f"bump {n} of {scale:.0f}": step for n, step in enumerate(steps, 1)}))
    return basis_of(parts, (north, east))


@function("timeline")
def _timeline(compiler: Compiler, call: Call, /, x: Node) -> Basis:
    """A trend, the day of the week and, given about a year of dates, the season."""
    if compiler.type_of(x) != "date":
        raise x.error("wrong_type", f"timeline() needs a date, and {x.text} is not one.")
    emit, constant = compiler.emit, compiler.constant
    day, missing = _filled(compiler, x, compiler.number(x))

    def learn() -> np.ndarray:
        days = compiler.sample(x, compiler.number(x))[0]
        first, last = np.quantile(days, _TAILS[0], method="lower"), days.max()
        n_knots = int(np.clip((last - first) // _DAYS_PER_KNOT + 1, 3, _MOST_TIME_KNOTS))
        return np.unique(np.linspace(first, last, n_knots))

    knots = compiler.learn_numbers(call, learn)
    span = knots[-1] - knots[0]
    if not span:
        raise call.error("invalid_value", f"{x.text} has one date, so it has no timeline.")
    line = _line(compiler, day, knots[0], knots[-1], span * 0.6, ahead=min(_YEAR, span / 2))
    has_season = span > 0.9 * _YEAR
    drift = _ramps(compiler, day, knots, np.diff(knots) / span * (_DRIFT_BESIDE_SEASON if has_season else 1))
    weekday = emit(Op.MODULO, emit(Op.ADD, emit(Op.FLOOR, day), constant(3)), constant(7))
    parts = [
        missing,
        Part({"trend": line}),
        Part({f"drift {n}": step for n, step in enumerate(drift, 1)}),
        Part({f"weekday {name}": emit(Op.EQUAL, weekday, constant(n)) for n, name in enumerate(_WEEKDAYS)}),
    ]
    if has_season:
        month = emit(Op.MODULO, emit(Op.MONTHS, day), constant(12))
        parts.append(Part({f"month {n + 1}": emit(Op.EQUAL, month, constant(n)) for n in range(12)}))
        parts.append(Part(_waves(compiler, day)))
    return basis_of(parts, (day,))


def _waves(compiler: Compiler, day: int) -> dict[str, int]:
    """The year's first harmonics. The faster are smaller, so that a penalty favours a smooth season."""
    waves = {}
    for k in range(1, _HARMONICS + 1):
        angle = compiler.emit(Op.MULTIPLY, day, compiler.constant(2 * np.pi * k / _YEAR))
        for name, op in (("sin", Op.SIN), ("cos", Op.COS)):
            wave = compiler.emit(op, angle)
            waves[f"season {name} {k}"] = compiler.emit(Op.MULTIPLY, wave, compiler.constant(1 / k))
    return waves


def _blurred(bumps: np.ndarray) -> np.ndarray:
    """With each centre on a grid of about half its radius, since that of a remote bump is one listing's."""
    spacings = 2 ** np.floor(np.log2(bumps[:, 2:] / KM_PER_DEGREE / 2))
    return np.column_stack([(bumps[:, :2] / spacings).round() * spacings, bumps[:, 2]])


def _possible(compiler: Compiler, lat: int, lon: int) -> tuple[int, int]:
    """Both are missing if either is missing or off the globe, or if both are the 0 of a failed look-up."""
    emit, constant = compiler.emit, compiler.constant
    north, east = emit(Op.ABS, lat), emit(Op.ABS, lon)
    on_globe = emit(Op.MULTIPLY, emit(Op.LESS, north, constant(90)), emit(Op.LESS, east, constant(360)))
    is_real = emit(Op.MULTIPLY, on_globe, emit(Op.LESS, constant(0), emit(Op.ADD, north, east)))
    return emit(Op.CHOOSE, is_real, lat, constant(np.nan)), emit(Op.CHOOSE, is_real, lon, constant(np.nan))


def _filled(compiler: Compiler, x: Node, step: int) -> tuple[int, Part]:
    """The step with its median in any gaps, and the flag that marks them."""
    if not has_gaps(compiler, x, step):
        return step, Part({})
    (median,) = compiler.learn_numbers(
        Call.around("median", x), lambda: [np.median(compiler.sample(x, step))]
    )
    filled = compiler.emit(Op.FILL, step, compiler.constant(median))
    return filled, Part({"missing": compiler.emit(Op.IS_MISSING, step)})


def _shape(
    compiler: Compiler, x: Node, step: int, given: int | None = None, may_log: bool = True
) -> list[Part]:
    """A line, and ramps between quantiles, both of the log if the column is skewed.

    They are learned from the `given` step, which has the gaps that `step` has filled.
    """

    def learn() -> np.ndarray:
        values = compiler.sample(x, compiler.number(x) if given is None else given)[0]
        return _learn_shape(np.sort(spread_over(values, _LEARNING_ROWS)), may_log)

    learned = compiler.learn_numbers(Call.around("curve", x), learn)
    (is_log, offset, spread), rest = learned[:3], learned[3:]
    knots, gaps = np.split(rest, [(len(rest) + 1) // 2])
    if len(knots) < 2:
        return []
    if is_log:
        emit, constant = compiler.emit, compiler.constant
        shifted = emit(Op.ADD, step, constant(offset)) if offset else step
        step = emit(Op.LOG, emit(Op.CLIP, shifted, constant(np.exp(knots[0]) / 4), constant(np.inf)))
    if len(knots) == 2:
        return [Part({"step": _line(compiler, step, knots[0], knots[1], knots[1] - knots[0])})]
    ramps = _ramps(compiler, step, knots, gaps)
    return [
        Part({"line": _line(compiler, step, knots[0], knots[-1], 2 * spread)}),
        Part({f"ramp {n}": each for n, each in enumerate(ramps, 1)}, np.sqrt(gaps) / 2),
    ]


def _learn_shape(values: np.ndarray, may_log: bool) -> np.ndarray:
    """From sorted values: whether to log, what to add first, the spread, the knots, and the gaps between.

    A gap is the mean of its share of the rows and its share of the range.
    """
    n_inner = int(np.clip(len(values) // 15, 1, _MOST_KNOTS - 4))
    inner = np.linspace(0, 1, n_inner + 2)[1:-1]
    knots = np.unique(np.quantile(values, [*_TAILS, *inner, *(1 - np.array(_TAILS))], method="nearest"))
    if len(knots) < 2:
        knots = np.unique(values[[0, -1]])
    bulk = values.clip(knots[0], knots[-1])
    if len(distinct := np.unique(bulk)) <= _FEW_VALUES:
        knots = distinct
    if len(knots) < 3:
        return np.array([0, 0, 1, *knots, *[1] * (len(knots) - 1)])
    ranks = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
    is_log = may_log and knots[0] >= 0 and np.mean(((bulk - bulk.mean()) / bulk.std()) ** 3) > _SKEWED
    offset = knots[1] if is_log and not knots[0] else 0
    if is_log:
        knots, bulk = np.log(knots + offset), np.log(bulk + offset)
    apart = np.append(True, np.diff(knots) > 1e-9 * np.ptp(knots))
    knots, ranks = knots[apart], ranks[apart]
    gaps = (np.diff(ranks) / np.ptp(ranks) + np.diff(knots) / np.ptp(knots)) / 2
    return np.array([is_log, offset, bulk.std(), *knots, *gaps])


def _line(compiler: Compiler, step: int, low: float, high: float, unit: float, ahead: float = 0) -> int:
    """Rises by 1 in a `unit`, from `low` to `ahead` past `high`, and then ever less on either side."""
    lengths, slopes = np.array(_DAMPING).T
    runs = np.cumsum([0, *lengths]) * (high - low) / 2
    rises = np.cumsum([0, *(lengths * slopes)]) * (high - low) / 2
    end = high + ahead
    breaks = np.concatenate([low - runs[::-1], end + runs])
    heights = np.concatenate([-rises[::-1], end - low + rises]) / unit
    return _joined(compiler, step, breaks, heights[None])[0]


def _ramps(compiler: Compiler, step: int, knots: np.ndarray, gaps: np.ndarray) -> list[int]:
    """Each rises between two knots, by the root of their gap: under a ridge, they sum to a random walk."""
    heights = np.triu(np.ones((len(gaps), len(knots))), 1) * 2 * np.sqrt(gaps)[:, None]
    return _joined(compiler, step, knots, heights)


def _joined(compiler: Compiler, step: int, breaks: np.ndarray, heights: np.ndarray) -> list[int]:
    """For each row of heights, straight lines through them at the breaks, which are flat outside."""
    piece = compiler.emit(Op.INTERVAL, step, constants=breaks)
    pieces = np.zeros((len(heights), len(breaks) + 1, 5))
    pieces[:, :, 0] = np.append(breaks[0], breaks)
    pieces[:, :, 1] = np.column_stack([heights[:, 0], heights])
    pieces[:, 1:-1, 2] = np.diff(heights) / np.diff(breaks)
    return [compiler.emit(Op.CUBIC, step, piece, constants=each) for each in pieces]
