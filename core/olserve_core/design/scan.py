"""The first pass over the rows: which are complete, and what each input column looks like."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numba import njit

from olserve_core.design.compiler import Compiler
from olserve_core.design.source import Source
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.parallel import map_spans
from olserve_core.progress import Progress

_LANES = 64


def scan(
    compiler: Compiler, source: Source, probes: list[int], rows: np.ndarray, progress: Progress
) -> np.ndarray:
    """Which rows have every probe finite. The compiler's inputs learn their ranges and moments from those."""
    program, inputs = compiler.build(probes), compiler.learned.inputs
    bound, checked, n_feeds = source.bind(program, inputs), program.locate(probes), len(program.feeds)
    complete = np.empty(len(rows), bool)
    first = bound.compute(rows[:1], np.arange(n_feeds)).ravel()
    centres = np.where(np.abs(first) <= MAX_MAGNITUDE, first, 0) if len(rows) else np.zeros(n_feeds)

    def work(blocks: Iterator[slice]) -> tuple[np.ndarray, np.ndarray]:
        extremes, sums = np.full((2, n_feeds, _LANES), np.inf), np.zeros((n_feeds, 4))
        for block, registers in bound.registers(rows, blocks):
            _inspect(registers, checked, centres, complete[block], extremes, sums)
        return extremes.min(axis=2), sums

    extremes, sums = zip(*map_spans(work, len(rows), program.width, progress))
    for feed, centre, (low, negated_high), (n_missing, n, total, squares) in zip(
        program.feeds, centres.tolist(), np.min(extremes, axis=0).T.tolist(), np.sum(sums, axis=0).tolist()
    ):
        known, facts = inputs[feed.column], {}
        if known.type != "text" and n:
            sd = max(squares / n - (total / n) ** 2, 0) ** 0.5
            facts = {"low": low, "high": -negated_high, "mean": centre + total / n, "sd": sd}
        inputs[feed.column] = replace(known, missing_share=n_missing / max(len(rows), 1), **facts)
    return complete


@njit(cache=True, nogil=True)
def _inspect(
    x: np.ndarray,
    checked: np.ndarray,
    centres: np.ndarray,
    complete: np.ndarray,
    extremes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`extremes` keeps running minima of x and -x in lanes, which vectorises where one minimum would not."""
    n = len(complete)
    poison = np.zeros(n)
    for register in checked:
        for r in range(n):
            poison[r] = poison[r] if abs(x[register, r]) <= MAX_MAGNITUDE else np.nan
    for r in range(n):
        complete[r] = poison[r] == 0
    for feed in range(len(centres)):
        _add_moments(x, feed, poison, centres[feed], sums)
        for start in range(0, n, _LANES):
            for lane in range(min(_LANES, n - start)):
                at = np.uint64(start + lane)
                value = x[feed, at] + poison[at] if abs(x[feed, at]) <= MAX_MAGNITUDE else np.nan
                low, negated_high = extremes[0, feed, lane], extremes[1, feed, lane]
                extremes[0, feed, lane] = value if value < low else low
                extremes[1, feed, lane] = -value if -value < negated_high else negated_high


@njit(cache=True, fastmath={"reassoc"})
def _add_moments(x: np.ndarray, feed: int, poison: np.ndarray, centre: float, sums: np.ndarray) -> None:
    n_missing, n, total, squares = 0, 0, 0.0, 0.0
    for r in range(len(poison)):
        counts = (poison[r] == 0) & (abs(x[feed, r]) <= MAX_MAGNITUDE)
        deviation = x[feed, r] - centre if counts else 0.0
        n_missing += x[feed, r] != x[feed, r]
        n += counts
        total += deviation
        squares += deviation * deviation
    for column, value in enumerate((float(n_missing), float(n), total, squares)):
        sums[feed, column] += value
