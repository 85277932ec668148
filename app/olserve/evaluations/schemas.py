from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from olserve.storage.resources import Reference
from olserve.web.routing import Name, RequestModel
from olserve_core.errors import Notice
from olserve_core.limits import MAX_COMPARABLES
from olserve_core.results import CoveredSegment, Drift, Interval, Metrics, Unknown


class _Body(RequestModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset": "synthetic-listings", "level": 0.9}]}
    )

    dataset: str
    name: Name | None = None
    level: float = Field(0.95, gt=0, lt=1)
    unknown: Unknown | None = Field(None, description="As in a prediction.")


class EvaluationBody(_Body):
    where: str | None = Field(None, description="Only these rows. The model's own `where` is not applied.")
    by: list[str] = Field([], description="Columns whose `segments` get metrics of their own.")
    interval: Literal["prediction", "calibrated"] | None = Field(
        None, description="By default, `calibrated` if the model has it."
    )


class EvaluationRequest(EvaluationBody):
    model: str


class ScoreBody(_Body):
    interval: Interval = "none"


class ScoreRequest(ScoreBody):
    model: str


class EvaluationResult(BaseModel):
    """A model's errors on other data, in the response column's units, and how that data has drifted."""

    model: Reference
    dataset: Reference
    n_obs: int = Field(description="Rows scored.")
    n_dropped: int = Field(description="Rows with no response.")
    n_failed: int = Field(description="Rows that could not be priced.")
    n_reduced: int
    metrics: Metrics
    interval: Interval
    level: float
    coverage: float = Field(description="The share of the scored rows that lie inside their interval.")
    segments: list[CoveredSegment] = Field([], description="For each column of `by`.")
    drift: list[Drift] = Field(description="One for each column that the model reads, largest effect first.")
    warnings: list[Notice]


class ScoreResult(BaseModel):
    """A whole dataset priced."""

    model: Reference
    source: Reference
    dataset: Reference = Field(description="The new dataset: the source's rows, with the `columns` added.")
    columns: list[str]
    n_rows: int
    n_failed: int
    warnings: list[Notice]


class ComparablesRequest(RequestModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"row": {"area": 60, "district": "harbour"}}]})

    row: dict[str, Any] = Field(description="As in a prediction. It may lack fields.")
    limit: int = Field(5, ge=1, le=MAX_COMPARABLES)
    columns: list[str] | None = Field(None, description="Those to show. By default, the model's inputs.")


class ComparableListing(BaseModel):
    row: int = Field(description="Its row of the training dataset, from 1.")
    distance: float = Field(description="0 if it has the same values in the given fields.")
    actual: float
    adjusted: float | None = Field(description="`actual`, moved by the model to the given row.")
    values: dict[str, Any]


class ComparablesResult(BaseModel):
    """The training rows most like a given one, nearest first."""

    model: Reference
    value: float | None = Field(description="The given row's own price, if it has enough fields.")
    items: list[ComparableListing]
    warnings: list[Notice]
