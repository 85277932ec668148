"""What a client sends to fit a model, and what it gets back."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from olserve.storage.resources import Reference
from olserve.web.routing import Name, RequestModel
from olserve_core.auto.screening import Exclusion
from olserve_core.auto.target import SetAside
from olserve_core.errors import Notice
from olserve_core.fitting.summary import Coefficient, FitStatistics
from olserve_core.recipe import CovarianceKind
from olserve_core.validation.metrics import Metrics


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
    level: float = Field(0.95, gt=0, lt=1, description="Of the coefficients' confidence intervals.")
    calibrate: bool = Field(False, description="Also learn `calibrated` intervals, by cross-validation.")
    seed: int = Field(0, ge=0)

    def recipe_options(self) -> dict:
        """The keywords of the core's `Recipe`."""
        return self.model_dump(include=set(FitOptions.model_fields) - {"dataset", "name"})


class FitRequest(FitOptions):
    """Fit a `formula`, or name a `target` and have the terms chosen automatically."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"dataset": "ames", "name": "price", "formula": "log(price) ~ area + Neighborhood"},
                {"dataset": "listings", "name": "nightly", "target": "price", "group": "host_id"},
            ]
        }
    )

    formula: str | None = Field(None, description="In R's notation.")
    target: str | None = Field(None, description="The column to predict with an automatic model.")
    predictors: list[str] | None = Field(None, description="With `target`: use only these columns.")
    exclude: list[str] | None = Field(None, description="With `target`: never use these columns.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.formula is None) == (self.target is None):
            raise ValueError("send either 'formula' or 'target'")
        if self.formula is not None and (self.predictors is not None or self.exclude is not None):
            raise ValueError("'predictors' and 'exclude' go with 'target', not with 'formula'")
        return self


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
    set_aside: SetAside | None = Field(description="The rows that an automatic model took for placeholders.")
