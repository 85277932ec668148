"""What a service needs beyond the package's own functions: costs, studies in chunks, and pricing's parts."""

from olserve_core.cost import automatic_seconds, fit_cost, is_quick_selection, row_seconds
from olserve_core.design import evaluate as evaluate_expression
from olserve_core.design.factors import label_of
from olserve_core.design.language import evaluate_condition
from olserve_core.design.rows import spread_over
from olserve_core.design.training import rows_where
from olserve_core.diagnostics import Influence, diagnose_rows
from olserve_core.diagnostics.rows import MEASURES
from olserve_core.evaluation.comparables import Listings
from olserve_core.evaluation.partitioned import evaluate_partitions
from olserve_core.formula import Call, Name, Node, Role, names_in, parse_expression
from olserve_core.inference.matrix import DesignMatrix
from olserve_core.metrics import mean_and_spread
from olserve_core.partitions import PartitionedTable, needs_sample
from olserve_core.partitions.gathering import count_rows, gather, joined, trimmed
from olserve_core.partitions.learning import Expression, Learner, Where, require_usable
from olserve_core.partitions.running import in_order, run_here
from olserve_core.prediction.cells import ABSENT, in_turn
from olserve_core.prediction.curves import column_spreads, effect_curves
from olserve_core.prediction.results import none_priced
from olserve_core.prediction.schema import input_schema
from olserve_core.prediction.scoring import score_table
from olserve_core.prediction.typical import effects_at
from olserve_core.recipe import Recipe, recipe_of
from olserve_core.sql import to_sql
from olserve_core.validation.comparing import ComparisonStudy, NewDataStudy
from olserve_core.validation.freshness import not_new
from olserve_core.validation.partitioned import require_streamable, validate_partitions
from olserve_core.validation.simulating import SimulationStudy
from olserve_core.validation.study import Study
from olserve_core.validation.study import run as run_study
from olserve_core.validation.validating import ValidationStudy

__all__ = [
    "ABSENT",
    "MEASURES",
    "Call",
    "ComparisonStudy",
    "DesignMatrix",
    "Expression",
    "Influence",
    "Learner",
    "Listings",
    "Name",
    "NewDataStudy",
    "Node",
    "PartitionedTable",
    "Recipe",
    "Role",
    "SimulationStudy",
    "Study",
    "ValidationStudy",
    "Where",
    "automatic_seconds",
    "column_spreads",
    "count_rows",
    "diagnose_rows",
    "effect_curves",
    "effects_at",
    "evaluate_condition",
    "evaluate_expression",
    "evaluate_partitions",
    "fit_cost",
    "gather",
    "in_order",
    "in_turn",
    "input_schema",
    "is_quick_selection",
    "joined",
    "label_of",
    "mean_and_spread",
    "names_in",
    "needs_sample",
    "none_priced",
    "not_new",
    "parse_expression",
    "recipe_of",
    "require_streamable",
    "require_usable",
    "row_seconds",
    "rows_where",
    "run_here",
    "run_study",
    "score_table",
    "spread_over",
    "to_sql",
    "trimmed",
    "validate_partitions",
]
