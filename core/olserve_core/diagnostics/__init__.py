"""Whether a model can be trusted: influence, tests, collinearity, findings, plot data and ANOVA."""

from olserve_core.diagnostics.confounding import Effects, effects
from olserve_core.diagnostics.overview import Diagnostics, diagnose, diagnose_rows
from olserve_core.diagnostics.rows import Influence, influence
from olserve_core.diagnostics.sums_of_squares import Anova, anova, nested_anova

__all__ = [
    "Anova",
    "Diagnostics",
    "Effects",
    "Influence",
    "anova",
    "diagnose",
    "diagnose_rows",
    "effects",
    "influence",
    "nested_anova",
]
