"""Linear regression with R's formulas and statistics: frames and arrays in, frozen dataclasses out."""

from olserve_core.diagnostics import anova, diagnose, effects, influence, nested_anova
from olserve_core.errors import InputError, OlserveError
from olserve_core.evaluation.comparables import comparables
from olserve_core.evaluation.evaluating import evaluate
from olserve_core.inference.hypotheses import covariance, hypotheses
from olserve_core.inference.levels import levels
from olserve_core.inference.margins import margins
from olserve_core.model.document import dump_model
from olserve_core.prediction.model import Model, load_model
from olserve_core.selection import Strategy
from olserve_core.training import fit, fit_automatic, select
from olserve_core.validation.comparing import compare
from olserve_core.validation.simulating import simulate
from olserve_core.validation.validating import validate
from olserve_core.warmup import warm_up

__all__ = [
    "InputError",
    "Model",
    "OlserveError",
    "Strategy",
    "anova",
    "comparables",
    "compare",
    "covariance",
    "diagnose",
    "dump_model",
    "effects",
    "evaluate",
    "fit",
    "fit_automatic",
    "hypotheses",
    "influence",
    "levels",
    "load_model",
    "margins",
    "nested_anova",
    "select",
    "simulate",
    "validate",
    "warm_up",
]
