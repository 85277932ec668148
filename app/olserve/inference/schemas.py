"""What a client asks of a fitted model. The replies are the core's own dataclasses."""

from pydantic import BaseModel, ConfigDict, Field

from olserve.web.routing import RequestModel
from olserve_core.limits import MAX_HYPOTHESES


class _WithLevel(RequestModel):
    level: float | None = Field(None, gt=0, lt=1, description="Of the intervals. By default, the model's.")


class HypothesesRequest(_WithLevel):
    """Linear equations in the coefficients, each tested alone and all together."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"hypotheses": ["bedrooms = 0.05", "`district[suburbs]` - `district[university]` = 0"]}
            ]
        }
    )

    hypotheses: list[str] = Field(min_length=1, max_length=MAX_HYPOTHESES)


class MarginsRequest(_WithLevel):
    """Send either `by` or `slope`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"by": "district"}, {"slope": "area"}]})

    by: str | None = Field(None, description="A column, or a factor of the formula, to set in every row.")
    slope: str | None = Field(None, description="A numeric column, for its average marginal effect.")


class DesignRow(BaseModel):
    """A training row. Each coefficient's name is a further field, with the row's value in that column."""

    model_config = ConfigDict(extra="allow")

    row: int = Field(description="In the dataset, from 1.")
