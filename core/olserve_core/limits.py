"""Sizes past which the core refuses a request, each set well above real use."""

MAX_FORMULA_LENGTH = 100_000
MAX_FORMULA_DEPTH = 50
MAX_COEFFICIENTS = 5_000
MAX_BASIS_COLUMNS = 500
"""Columns from one `ns()` or `spatial()`."""
MAX_DEGREE = 25
MAX_MAGNITUDE = 1e100
"""Beyond this, sums of squares could overflow."""
