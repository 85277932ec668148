"""Bounds on the coefficients under which a prediction never moves against a column's stated direction.

Each term that reads the column is bounded on its own. Its direction is proved from the program's steps, so
the guarantee holds for any value, and for any subset of the terms.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from math import isnan, nan

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.design.program import Op, Program
from olserve_core.design.response import inverse_of
from olserve_core.errors import InputError, did_you_mean
from olserve_core.formula import Role
from olserve_core.moments import Moments
from olserve_core.recipe import Direction

_RISING = {Op.LOG, Op.LOG1P, Op.LOG10, Op.EXP, Op.SQRT, Op.FLOOR, Op.ROUND, Op.MONTHS}
_SIGNS = {"increasing": 1, "decreasing": -1}

type _Bound = dict[int, float]
"""Weights by column. The weighted sum of the coefficients must not be negative."""


class Monotone:
    """Making one refuses a formula that cannot give the guarantee."""

    def __init__(self, layout: Layout, directions: Mapping[str, Direction]) -> None:
        self._layout = layout
        self._bounds: list[_Bound] = []
        for name, direction in directions.items():
            _check_column(layout, name, direction)
            prover = _Prover(layout.program, name)
            for term in layout.terms:
                for bound in _rising(layout, term, prover) if name in term.inputs else ():
                    self._bounds.append({column: _SIGNS[direction] * bound[column] for column in bound})

    def bounds(self, moments: Moments) -> np.ndarray:
        """A row for each bound, and a column for each narrow column."""
        result = np.zeros((len(self._bounds), len(moments.shift) - len(moments.wide)))
        wide, sign = moments.wide, self._response_sign(moments)
        for row, bound in zip(result, self._bounds):
            row[[column - len(wide) * (column >= wide.stop) for column in bound]] = list(bound.values())
        return sign * result

    def snapped(self, coefficients: np.ndarray, moments: Moments) -> np.ndarray:
        """With a coefficient that is bounded alone set to 0, where rounding has left it just beside."""
        sign, units = self._response_sign(moments), moments.spreads
        for bound in self._bounds:
            for column, weight in bound.items() if len(bound) == 1 else ():
                if sign * np.sign(weight) * coefficients[column] * units[column] <= 1e-12 * units[-1]:
                    coefficients[column] = 0
        return coefficients

    def _response_sign(self, moments: Moments) -> float:
        """-1 where a higher response means a lower value, as with 1 / price."""
        if not self._bounds:
            return 1.0
        centre = moments.shift[-1] + moments.means[-1]
        with np.errstate(all="ignore"):
            low, high = inverse_of(self._layout)(centre + np.array([0, 0.01 * moments.spreads[-1]]))
        return -1.0 if high < low else 1.0


def _check_column(layout: Layout, name: str, direction: str) -> None:
    if direction not in _SIGNS:
        raise InputError("invalid_request", f"monotone takes increasing or decreasing, not '{direction}'.")
    if name not in layout.inputs:
        message = f"monotone names '{name[:200]}', which no term reads.{did_you_mean(name, layout.inputs)}"
        raise InputError("unknown_column", message)
    if layout.blueprint.learned.inputs[name].type == "text":
        raise InputError("not_monotone", f"'{name}' is text, which has no order, so it cannot be monotone.")
    if name in layout.formula.response.columns:
        raise InputError("not_monotone", f"'{name}' is part of the response, so it cannot be monotone.")


def _rising(layout: Layout, term: TermColumns, prover: _Prover) -> Iterator[_Bound]:
    """The bounds under which a term rises with the prover's column."""
    variables = [each for each in layout.variables if each.node.text in term.term.key]
    registers = [layout.program.locate(each.steps).tolist() for each in variables]
    if not any(prover.direction(register) for own in registers for register in own):
        return  # as with is.na(x)
    refusal = (
        f"{term.label} could move either way with '{prover.name}', so the fit cannot be monotone in it. Use "
        f"the column in terms of its own: a line, a log, a step such as I(x > 2), ns(), s() or s(x, by = g)."
    )
    if len(variables) > 1 or term.role != Role.FIXED:
        raise InputError("not_monotone", refusal)
    if levels := variables[0].levels:
        if isnan(direction := prover.direction(registers[0][0])) or len(levels) > 2:
            raise InputError("not_monotone", refusal)
        yield dict(zip(reversed(term.columns), (direction, -direction)))
        return
    splines: dict[object, dict[int, np.ndarray]] = defaultdict(dict)
    for column, register in zip(term.columns, registers[0]):
        if spline := prover.spline(register):
            splines[spline[0]][column] = spline[1]
        elif isnan(direction := prover.direction(register)):
            raise InputError("not_monotone", refusal)
        elif direction:
            yield {column: direction}
    for slopes in splines.values():
        for weights in np.column_stack(list(slopes.values())):
            yield {column: weight for column, weight in zip(slopes, weights.tolist()) if weight}


class _Prover:
    """How each register moves as one column rises: 1 up, -1 down, 0 not at all, and NaN if it is unknown."""

    def __init__(self, program: Program, name: str) -> None:
        self.name = name
        self._program = program
        self.direction = cache(self._direction)

    def spline(self, register: int) -> tuple[object, np.ndarray] | None:
        """For a column of a spline: what names that spline, and numbers that bound the column's slope.

        A cubic's slope is a quadratic, which is not negative if its three Bernstein coefficients are not.
        """
        op, (a, b, _), constants = self._step(register)
        if op == Op.MULTIPLY and self._is_indicator(b) and (inner := self.spline(a)):
            return (inner[0], b), inner[1]
        if op != Op.CUBIC or isnan(direction := self.direction(a)):
            return None
        origins, _, linear, square, cube = constants.reshape(-1, 5).T
        if square[[0, -1]].any() or cube[[0, -1]].any():
            return None  # it bends beyond the knots
        middles = (linear[:-1] + square[:-1] * np.diff(origins))[1:]
        return (a, b), direction * np.concatenate([linear[1:], middles])

    def _direction(self, register: int) -> float:
        op, (a, b, c), constants = self._step(register)
        of = self.direction
        match op:
            case None:
                return float(self._program.feeds[register].column == self.name)
            case Op.CONSTANT | Op.IS_MISSING:
                return 0.0
            case Op.ADD | Op.FILL:
                return _together(of(a), of(b))
            case Op.SUBTRACT:
                return _together(of(a), -of(b))
            case Op.LESS:
                return _together(-of(a), of(b))
            case Op.CLIP:
                return _together(of(a), of(b), of(c))
            case Op.MULTIPLY | Op.DIVIDE if (factor := self._constant(b)) is not None:
                return of(a) * np.sign(factor)
            case Op.MULTIPLY if (factor := self._constant(a)) is not None:
                return of(b) * np.sign(factor)
            case Op.POWER if (power := self._constant(b)) and power > 0 and power % 2:
                return of(a)
            case Op.LOOKUP:
                steps = np.diff(constants[~np.isnan(constants)])
                return of(a) and of(a) * _together(*np.sign(steps))
            case _ if op in _RISING:
                return of(a)
        return nan if of(a) or of(b) or of(c) else 0.0

    def _constant(self, register: int) -> float | None:
        op, (a, b, _), constants = self._step(register)
        if op == Op.CONSTANT:
            return constants[0]
        operands = [self._constant(each) for each in (a, b)] if op in (Op.SUBTRACT, Op.LOG) else [None]
        if operands[0] is None:
            return None
        return (
            np.log(operands[0])
            if op == Op.LOG
            else None
            if operands[1] is None
            else operands[0] - operands[1]
        )

    def _is_indicator(self, register: int) -> bool:
        op, _, constants = self._step(register)
        return op == Op.LOOKUP and not self.direction(register) and not (constants < 0).any()

    def _step(self, register: int) -> tuple[Op | None, list[int], np.ndarray]:
        """Its op, operands and constants. A feed has no op."""
        program = self._program
        if register < len(program.feeds):
            return None, [0, 0, 0], program.constants[:0]
        op, *operands, start, stop = program.code[register - len(program.feeds)].tolist()
        return Op(op), operands, program.constants[start:stop]


def _together(*directions: float) -> float:
    """Of a result that rises with each of its parts."""
    moving = {direction for direction in directions if direction}
    return nan if len(moving) > 1 else moving.pop() if moving else 0.0
