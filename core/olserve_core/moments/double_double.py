"""Arithmetic on pairs of floats whose sum carries about 32 digits, for use inside kernels."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from olserve_core.kernels import routine

Pair = tuple[float, float]


def _fused_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


_fma: Any = intrinsic(_fused_multiply_add)


@routine()
def add(a: Any, a_low: Any, b: Any, b_low: Any) -> tuple[Any, Any]:
    """Of floats, or of arrays."""
    rough = a + b
    part = rough - a
    error = (a - (rough - part)) + (b - part) + (a_low + b_low)
    total = rough + error
    return total, error - (total - rough)


@routine()
def add_product(total: float, total_low: float, a: float, b: float) -> Pair:
    """total + a * b for plain floats a and b."""
    return add(total, total_low, a * b, _fma(a, b, -(a * b)))


@routine()
def subtract_product(total: float, total_low: float, a: float, a_low: float, b: float, b_low: float) -> Pair:
    return add(total, total_low, -(a * b), -_fma(a_low, b, _fma(a, b_low, _fma(a, b, -(a * b)))))


@routine()
def divide(a: float, a_low: float, b: float, b_low: float) -> Pair:
    rough = a / b
    return add(rough, 0.0, subtract_product(a, a_low, rough, 0.0, b, b_low)[0] / b, 0.0)


@routine()
def square_root(a: float, a_low: float) -> Pair:
    rough = a**0.5
    return add(rough, 0.0, subtract_product(a, a_low, rough, 0.0, rough, 0.0)[0] / (2 * rough), 0.0)
