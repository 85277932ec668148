"""Least squares: cross-products, their factor, and the statistics of a fit."""

from olserve_core.fitting.cholesky import Solution, solve
from olserve_core.fitting.gram import Gram, cross_products
from olserve_core.fitting.least_squares import is_accurate, is_small, least_squares, leverages, residuals

__all__ = [
    "Gram",
    "Solution",
    "cross_products",
    "is_accurate",
    "is_small",
    "least_squares",
    "leverages",
    "residuals",
    "solve",
]
