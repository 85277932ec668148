"""The first pass over the rows: which are complete, and what each input column looks like."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from olserve_core.design.blueprint import Input
from olserve_core.design.compiler import Compiler
from olserve_core.design.source import Source, floats_at
from olserve_core.kernels import kernel, routine
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.parallel import map_spans
from olserve_core.progress import Progress


class Spread(NamedTuple):
    """A column over `n_rows`. The rest is of its `n` values in complete rows: `squares` about their mean."""

    n_rows: int
    n_missing: float
    n: float
    mean: float
    squares: float
    low: float
    high: float

    def merged(self, other: Spread) -> Spread:
        n = self.n + other.n
        gap = other.mean - self.mean
        share = other.n / n if n else 0
        return Spread(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            n,
            self.mean + gap * share if self.n else other.mean,
            self.squares + other.squares + gap * gap * self.n * share,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    def describe(self, known: Input) -> Input:
        facts: dict[str, Any] = vars(known) | {"missing_share": self.n_missing / max(self.n_rows, 1)}
        if known.type != "text" and self.n:
            facts.update(low=self.low, high=self.high, mean=self.mean, sd=(self.squares / self.n) ** 0.5)
        return Input(**facts)


def scan(
    compiler: Compiler, source: Source, probes: list[int], rows: np.ndarray, progress: Progress
) -> tuple[np.ndarray, dict[str, Spread]]:
    """Which rows have every probe finite, and the spread of each input column."""
    program, inputs = compiler.build(probes), compiler.learned.inputs
    bound, checked, n_feeds = source.bind(program, inputs), program.locate(probes), len(program.feeds)
    complete = np.empty(len(rows), bool)
    first = bound.compute(rows[:1], np.arange(n_feeds)).ravel()
    centres = np.where(np.abs(first) <= MAX_MAGNITUDE, first, 0) if len(rows) else np.zeros(n_feeds)

    def work(blocks: Iterator[slice]) -> tuple[np.ndarray, np.ndarray]:
        extremes, sums = np.full((n_feeds, 2), np.inf), np.zeros((n_feeds, 4))
        for block, registers in bound.registers(rows, blocks):
            _inspect(registers.addresses, checked, centres, complete[block], extremes, sums)
        return extremes, sums

    extremes, sums = zip(*map_spans(work, len(rows), program.width, progress))
    spreads = {}
    for feed, centre, (low, negated_high), (n_missing, n, total, squares) in zip(
        program.feeds, centres.tolist(), np.min(extremes, axis=0).tolist(), np.sum(sums, axis=0).tolist()
    ):
        offset = total / n if n else 0
        squares = max(squares - total * offset, 0)
        spreads[feed.column] = Spread(len(rows), n_missing, n, centre + offset, squares, low, -negated_high)
    return complete, spreads


@kernel()
def _inspect(
    addresses: np.ndarray,
    checked: np.ndarray,
    centres: np.ndarray,
    complete: np.ndarray,
    extremes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each feed, lower the minima of x and -x, and add the missing, the counted, and their moments.

    Most blocks have no gap. One pass then describes a feed, and its squares prove that it has none.
    """
    n, is_sound = len(complete), np.zeros(len(addresses), np.bool_)
    found, counted = np.empty((len(centres), 4)), np.empty(n)
    for feed, centre in enumerate(centres):
        _describe(floats_at(addresses[feed], n), centre, found[feed])
        is_sound[feed] = abs(centre) + found[feed, 1] ** 0.5 < MAX_MAGNITUDE / 2
    complete[:] = True
    for register in checked:
        x = floats_at(addresses[register], n)
        for r in range(0 if is_sound[register] else n):
            complete[r] &= abs(x[r]) <= MAX_MAGNITUDE
    all_complete = complete.all()
    for feed, centre in enumerate(centres):
        x, n_missing, n_counted = floats_at(addresses[feed], n), 0, n
        if not (all_complete and is_sound[feed]):
            n_counted = 0
            for r in range(n):
                counted[np.uint64(n_counted)] = value = x[r]
                n_counted += complete[r] & (abs(value) <= MAX_MAGNITUDE)
                n_missing += value != value
            _describe(counted[:n_counted], centre, found[feed])
        for column, amount in enumerate((float(n_missing), float(n_counted), found[feed, 0], found[feed, 1])):
            sums[feed, column] += amount
        for column in range(2):
            extremes[feed, column] = min(extremes[feed, column], found[feed, 2 + column])


@routine(fastmath={"reassoc", "contract"})
def _describe(x: np.ndarray, centre: float, found: np.ndarray) -> None:
    """The sums of the deviations and their squares and, unless there is a NaN, the minima of x and -x."""
    total, squares, low, negated_high = 0.0, 0.0, np.inf, np.inf
    for r in range(len(x)):
        total += x[r] - centre
        squares += (x[r] - centre) * (x[r] - centre)
        low, negated_high = _lesser(low, x[r]), _lesser(negated_high, -x[r])
    found[0], found[1], found[2], found[3] = total, squares, low, negated_high


def _select_lesser(context: Any, a: Any, b: Any) -> Any:
    """The minimum of floats that are not NaN. Unlike `min`, it lets a loop vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered("<", *arguments, flags=flags), *arguments, flags=flags)

    return types.float64(types.float64, types.float64), generate


_lesser: Any = intrinsic(_select_lesser)
