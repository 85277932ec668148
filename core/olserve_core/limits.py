"""Sizes past which the core refuses a request, each set well above real use."""

MAX_FORMULA_LENGTH = 100_000
MAX_FORMULA_DEPTH = 50
MAX_COEFFICIENTS = 5_000
MAX_LEVELS = 1_000_000
"""Of an absorbed factor, or of the widest random one. Those do not count as coefficients."""
MAX_BASIS_COLUMNS = 500
"""Columns from one spline, polynomial, `spatial()` or set of contrasts."""
MAX_VECTOR_LENGTH = 5_000
"""Numbers that a list such as `seq(0, 100, 5)` makes."""
MAX_SPLINE_DEGREE = 10
MAX_EXACT_COLUMNS = 1_000
"""Columns in the scope of `best_subset` or `all_subsets`."""
MAX_TOP = 1_000
MAX_DEGREE = 25
MAX_MAGNITUDE = 1e100
"""Beyond this, sums of squares could overflow."""
MAX_RESAMPLES = 10_000
"""Refits of a model in one validation or comparison, or runs of a simulation."""
MAX_SEGMENT_COLUMNS = 20
MAX_SEGMENTS = 250
"""Of one column. Its rarer levels make one more."""
MAX_COMPARABLES = 100
MAX_HYPOTHESES = 1_000
MAX_COVARIANCE_NAMES = 2_000
MAX_MARGIN_VALUES = 1_000
"""Of a number or a date that margins set to each of its values."""
MAX_MARGIN_CELLS = 5_000_000_000
"""Design cells that the margins of one request compute: some seconds' worth."""
MAX_COMPARED = 20
"""Models in a comparison, or strategies in a simulation."""
MAX_SIMULATED_ESTIMATES = 20_000_000
"""Runs times strategies times coefficients, all of which are kept for their quantiles."""
