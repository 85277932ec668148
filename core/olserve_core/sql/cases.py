"""Values that depend only on which level, or which interval, one expression is in.

Any arithmetic on those is done here and not by the engine, so a factor's effect comes out as one CASE.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.sql.expressions import Operand, Sql, sql

_MOST_COMPARED = 16


@dataclass(frozen=True, eq=False)
class Key:
    """A row equals one of the ascending `labels`, or none, or is NULL. Those are its cases, in that order.

    Where the labels `are_breaks`, its case is how many of them it reaches.
    """

    value: Operand
    labels: Sequence[float] | Sequence[str]
    are_breaks: bool = False

    def numbered(self) -> Cases:
        """With the number of each case, as the program's INTERVAL and MATCH give it."""
        return Cases(self, np.append(np.arange(len(self.labels) + 1), 0 if self.are_breaks else np.nan))

    def choose(self, results: Sequence[Operand]) -> Sql:
        """A result for each case. Many cases are searched by halves."""
        chosen = self._among(results, 0, len(self.labels))
        return sql("(CASE WHEN {0} IS NULL THEN {1} ELSE {2} END)", self.value, results[-1], chosen)

    def _among(self, results: Sequence[Operand], start: int, stop: int) -> Operand:
        if stop - start > _MOST_COMPARED:
            middle = (start + stop) // 2
            halves = self._among(results, start, middle), self._among(results, middle, stop)
            return sql("CASE WHEN {0} < {1} THEN {2}\nELSE {3} END", self.value, self.labels[middle], *halves)
        otherwise = results[stop if self.are_breaks else len(self.labels)]
        cases = [at for at in range(start, stop) if self.are_breaks or not _is_same(results[at], otherwise)]
        if not cases:
            return otherwise
        pairs = [each for at in cases for each in (self.labels[at], results[at])]
        subject, test = ("", "{0} < ") if self.are_breaks else (" {0}", "")
        branches = "".join(f" WHEN {test}{{{at}}} THEN {{{at + 1}}}" for at in range(2, len(pairs) + 2, 2))
        return sql(f"CASE{subject}{branches} ELSE {{1}} END", self.value, otherwise, *pairs)


@dataclass(frozen=True, eq=False)
class Cases:
    """A number for each of a key's cases."""

    key: Key
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Cubics:
    """For each of a key's cases, a polynomial in `x`: its origin, and four coefficients."""

    key: Key
    x: Operand
    pieces: np.ndarray

    def written(self) -> Sql:
        return self.key.choose([self._polynomial(*piece) for piece in self.pieces[:-1].tolist()] + [np.nan])

    def _polynomial(self, origin: float, *coefficients: float) -> Operand:
        distance = sql("({0} - {1})", self.x, origin)
        value: Operand = 0.0
        for coefficient in reversed(coefficients):
            value = coefficient if value == 0 else distance * value + coefficient
        return value


def _is_same(a: Operand, b: Operand) -> bool:
    return a == b or (a != a and b != b)
