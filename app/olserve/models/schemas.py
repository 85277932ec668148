"""What a client sends to fit a model, and what it gets back."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from olserve.storage.resources import Reference
from olserve.web.routing import Name, RequestModel
from olserve_core.errors import Notice
from olserve_core.results import (
    Coefficient,
    CovarianceKind,
    Direction,
    Exclusion,
    FitStatistics,
    Importance,
    Loss,
    Metrics,
    SetAside,
    StrengthRule,
    VarianceComponent,
)


class FitOptions(RequestModel):
    """The fields that every request which makes a model has."""

    dataset: str = Field(description="An id, `name@3` or a name.")
    name: Name | None = None
    where: str | None = Field(None, description="Only the rows for which this holds.", examples=["price > 0"])
    weights: str | None = Field(
        None, description="A column, or an expression such as `1/inc`, inverse to each row's variance."
    )
    group: str | None = Field(None, description="A column whose rows belong together, such as a host's id.")
    covariance: CovarianceKind = "classical"
    cluster: list[str] | None = Field(
        None, max_length=2, description="One or two columns to cluster errors by. By default, `group`."
    )
    level: float = Field(0.95, gt=0, lt=1, description="Of the coefficients' confidence intervals.")
    calibrate: bool = Field(False, description="Also learn `calibrated` intervals, by cross-validation.")
    seed: int = Field(0, ge=0)

    def recipe_options(self) -> dict:
        """The keywords of the core's `Recipe`."""
        return self.model_dump(include=_RECIPE_FIELDS)


_RECIPE_FIELDS = {*FitOptions.model_fields, "penalty", "monotone", "loss"} - {"dataset", "name"}


class PenaltyRequest(RequestModel):
    """Minimises RSS / 2n + λ(α‖b‖₁ + (1 − α)‖b‖² / 2), on columns scaled to unit variance."""

    model_config = ConfigDict(serialize_by_alias=True)

    alpha: float = Field(1, ge=0, le=1, description="1 is the lasso, and 0 is ridge.")
    strength: Annotated[float, Field(ge=0, lt=1e100)] | StrengthRule = Field(
        "1se", alias="lambda", description="A number, or a rule for choosing it by ten-fold cross-validation."
    )


class FitRequest(FitOptions):
    """Fit a `formula`, or name a `target` and have the terms chosen automatically."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"dataset": "synthetic-listings", "name": "automatic", "target": "price"},
                {
                    "dataset": "synthetic-listings",
                    "name": "simple",
                    "formula": "log(price) ~ area + district",
                },
            ]
        }
    )

    formula: str | None = Field(None, description="In R's notation.")
    target: str | None = Field(None, description="The column to predict with an automatic model.")
    predictors: list[str] | None = Field(None, description="With `target`: use only these columns.")
    exclude: list[str] | None = Field(None, description="With `target`: never use these columns.")
    time: str | None = Field(
        None, description="With `target`: the date column that each price is for. By default, the only one."
    )
    interactions: bool = Field(True, description="With `target`: false gives a purely additive model.")
    penalty: PenaltyRequest | None = None
    monotone: dict[str, Direction] | None = Field(
        None, description="Columns with which the value may move only one way, while the others stay fixed."
    )
    loss: Loss = Field("squared", description="With `huber`, a row with a large error counts for less.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.formula is None) == (self.target is None):
            raise ValueError("send either 'formula' or 'target'")
        given = (self.predictors, self.exclude, self.time) != (None, None, None) or not self.interactions
        if self.formula is not None and given:
            raise ValueError(
                "'predictors', 'exclude', 'time' and 'interactions' go with 'target', not 'formula'"
            )
        return self


class _Strength(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, from_attributes=True)

    strength: float = Field(alias="lambda")


class PathPoint(_Strength):
    n_nonzero: int
    r_squared: float | None
    cv_mse: float | None = Field(description="Null if the request gave `lambda` as a number.")
    cv_std_error: float | None


class PenaltyResult(_Strength):
    """The `lambda` that was used, and the fits from the largest that leaves a coefficient downwards."""

    alpha: float
    path: list[PathPoint]


class ModelResult(BaseModel):
    """A fitted model. Coefficients are in R's order, and an undefined number is null with a warning."""

    dataset: Reference | None = Field(description="Null for an imported model.")
    formula: str
    where: str | None
    weights: str | None
    group: str | None
    covariance: CovarianceKind
    level: float
    calibrated: bool = Field(description="Whether it can give `calibrated` intervals.")
    terms: list[str]
    coefficients: list[Coefficient]
    fit: FitStatistics
    warnings: list[Notice]
    metrics: Metrics | None = Field(description="Cross-validated, for an automatic or calibrated model.")
    excluded: list[Exclusion] | None = Field(description="The columns that an automatic model left out.")
    importance: list[Importance] | None = Field(
        None, description="Each column's share of a price model's variation, largest first."
    )
    set_aside: SetAside | None = Field(description="The rows that an automatic model took for placeholders.")
    cluster: list[str] = Field([], description="The columns that errors are clustered by.")
    monotone: dict[str, Direction] = {}
    loss: Loss = "squared"
    penalty: PenaltyResult | None = None
    variance_components: list[VarianceComponent] = Field([], description="Of the random terms, in order.")
