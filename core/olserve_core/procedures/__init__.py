"""From a sample to a fit, by every step of a recipe that looks at the response."""

from olserve_core.procedures.procedure import Procedure
from olserve_core.procedures.refit import Refit

__all__ = ["Procedure", "Refit"]
