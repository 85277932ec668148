"""What a client sends to validate, compare or simulate, and what it gets back."""

from dataclasses import fields

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from olserve.selections.schemas import StrategyFields
from olserve.storage.resources import Reference
from olserve.web.routing import Name, RequestModel
from olserve_core.errors import Notice
from olserve_core.limits import MAX_COMPARED
from olserve_core.results import (
    Behaviour,
    Differences,
    Fold,
    Metric,
    Metrics,
    Scheme,
    Segment,
    ValidationMethod,
    Verdict,
)
from olserve_core.serving import Study


class StudyRequest(RequestModel):
    name: Name | None = None
    seed: int = Field(0, ge=0)
    _study: Study | None = PrivateAttr(None)
    """Kept so that the stages that run in one process prepare the data once."""


class SchemeRequest(StudyRequest):
    method: ValidationMethod = "kfold"
    folds: int = Field(10, description="For `kfold` and `time`.")
    repeats: int = Field(1, description="For `kfold` and `holdout`.")
    fold_column: str | None = Field(None, description="For `kfold`: a column that gives each row's fold.")
    group: str | None = Field(None, description="A column whose groups are never split, besides the model's.")
    stratify: str | None = Field(None, description="For `kfold` and `holdout`: a column to balance.")
    time_column: str | None = Field(None, description="For `time`: the date or number that orders the rows.")
    test_fraction: float = Field(0.3, description="For `holdout`.")
    resamples: int = Field(200, description="For `bootstrap`.")

    def scheme(self) -> Scheme:
        return Scheme(**self.model_dump(include={field.name for field in fields(Scheme)}))


class ValidationRequest(SchemeRequest):
    """Measure a model's errors on rows that it did not see, following its whole recipe in every resample."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "demo", "method": "kfold", "repeats": 5}]}
    )

    model: str
    by: list[str] = Field([], description="Columns whose `segments` get metrics of their own.")


class ComparisonRequest(SchemeRequest):
    """Rank models of one column, on the same rows and splits, or on a new `dataset`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"models": ["demo", "demo-by-area"]}]})

    models: list[str] = Field(min_length=2, max_length=MAX_COMPARED)
    metric: Metric = Field("mse", description="What to rank by.")
    validation_fraction: float | None = Field(
        None, description="For `holdout`: rank on this share of the rows, and test only the winner."
    )
    dataset: str | None = Field(None, description="New data for the stored models to predict as they are.")


class StrategyRequest(StrategyFields, RequestModel):
    """A way to choose terms, as in a selection."""


class SimulationRequest(StudyRequest):
    """Treat `model` as the truth, redraw its errors, and select from `formula` by each strategy."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"model": "demo-by-area", "formula": "price ~ .", "strategies": [{"method": "backward"}]}
            ]
        }
    )

    model: str
    formula: str = Field(description="The scope, which is also the full model. It has the model's response.")
    strategies: list[StrategyRequest] = Field(min_length=1, max_length=MAX_COMPARED)
    runs: int = 200


class ValidationResult(BaseModel):
    """Metrics are in the units of the response column."""

    model: Reference
    method: ValidationMethod
    options: Scheme
    n_obs: int = Field(description="The model's rows.")
    n_held_out: int = Field(description="Rows that were held out at least once: see `/observations`.")
    n_reduced: int = Field(description="Rows predicted without some term, as training lacked their level.")
    n_zero: int = Field(description="Rows that `mape` and `mdape` skip, as their response is zero.")
    metrics: Metrics
    apparent: Metrics = Field(description="Of the model itself, on its own training rows.")
    optimism: Metrics = Field(description="`apparent` less `metrics`.")
    spread: Metrics | None = Field(description="Standard deviations over `folds`, if there are several.")
    folds: list[Fold]
    segments: list[Segment] = Field([], description="The held-out rows, cut by each column of `by`.")
    term_frequency: dict[str, float] = Field(description="The share of resamples that chose each term.")
    warnings: list[Notice]


class RankedModel(BaseModel):
    model: Reference
    rank: int
    verdict: Verdict | None = Field(
        None, description="`tie` is within two standard errors of the best. Release 0.1.0 stored none."
    )
    metrics: Metrics
    spread: Metrics | None
    differences: Differences = Field(description="From the model of rank 1.")
    n_reduced: int
    warnings: list[Notice]


class TestedModel(BaseModel):
    """The winner of a three-way split, refitted on the training and validation rows, on the test rows."""

    model: Reference
    n_test: int
    metrics: Metrics
    n_reduced: int
    warnings: list[Notice]


class ComparisonResult(BaseModel):
    """Models by `metric`, the best first."""

    dataset: Reference
    metric: Metric = "mse"
    method: ValidationMethod | None = Field(description="Null if the models predicted a new `dataset`.")
    options: Scheme | None
    n_obs: int = Field(description="Rows common to all the models.")
    n_held_out: int = Field(description="Those of them that were predicted.")
    ranking: list[RankedModel]
    test: TestedModel | None
    warnings: list[Notice]


class SimulationResult(BaseModel):
    """How each strategy behaved, and last the full model."""

    model: Reference
    formula: str
    runs: int
    seed: int
    n_obs: int
    sigma: float
    true_terms: list[str]
    strategies: list[Behaviour]
    warnings: list[Notice]
