"""The types that requests and results are made of, for a service's schemas."""

from olserve_core.design.splits import FoldLabel, Scheme
from olserve_core.design.splits import Method as ValidationMethod
from olserve_core.diagnostics import Anova, Diagnostics, Effects
from olserve_core.diagnostics.rows import Measure
from olserve_core.evaluation.drift import Drift
from olserve_core.evaluation.segments import CoveredSegment, Segment
from olserve_core.inference.hypotheses import Covariance, Hypotheses
from olserve_core.inference.levels import Level
from olserve_core.inference.margins import Margins
from olserve_core.metrics import Metrics
from olserve_core.model.summary import Coefficient, FitStatistics, Importance, VarianceComponent
from olserve_core.prediction.curves import Curves
from olserve_core.prediction.domains import Domain
from olserve_core.prediction.results import Interval, Options, Prediction, Predictions, Unknown
from olserve_core.recipe import CovarianceKind, Direction, Loss, StrengthRule
from olserve_core.screening.columns import Exclusion
from olserve_core.screening.target import SetAside
from olserve_core.selection.results import Selected, Step, Subset
from olserve_core.sql import DialectName
from olserve_core.strategy import Criterion
from olserve_core.strategy import Method as SelectionMethod
from olserve_core.validation.comparing import Comparison, Differences, Metric, Verdict
from olserve_core.validation.simulating import Behaviour, Simulation
from olserve_core.validation.validating import Fold, HeldOut, Observation, Validation

__all__ = [
    "Anova",
    "Behaviour",
    "Coefficient",
    "Comparison",
    "Covariance",
    "CovarianceKind",
    "CoveredSegment",
    "Criterion",
    "Curves",
    "Diagnostics",
    "DialectName",
    "Differences",
    "Direction",
    "Domain",
    "Drift",
    "Effects",
    "Exclusion",
    "FitStatistics",
    "Fold",
    "FoldLabel",
    "HeldOut",
    "Hypotheses",
    "Importance",
    "Interval",
    "Level",
    "Loss",
    "Margins",
    "Measure",
    "Metric",
    "Metrics",
    "Observation",
    "Options",
    "Prediction",
    "Predictions",
    "Scheme",
    "Segment",
    "Selected",
    "SelectionMethod",
    "SetAside",
    "Simulation",
    "Step",
    "StrengthRule",
    "Subset",
    "Unknown",
    "Validation",
    "ValidationMethod",
    "VarianceComponent",
    "Verdict",
]
