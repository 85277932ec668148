"""The observations' schema. The other replies are the core's own dataclasses."""

from pydantic import BaseModel, ConfigDict, Field

from olserve.web.paging import Page
from olserve_core.errors import Notice


class Observation(BaseModel):
    """A training row, on the model's scale. Each of the `columns` asked for is a further field."""

    model_config = ConfigDict(extra="allow")

    row: int = Field(description="In the dataset, from 1.")
    fitted: float
    residual: float
    leverage: float | None
    standardized: float | None
    studentized: float | None = Field(description="Scaled by the fit without this row.")
    cooks_distance: float | None
    dffits: float | None
    outlier: bool = Field(description="|studentized| is above Student's 0.975 quantile.")
    bonferroni_p: float | None = Field(description="The outlier test's p-value, times the number of rows.")
    dfbetas: dict[str, float | None] = Field(default_factory=dict, description="With `dfbetas=true`.")


class ObservationPage(Page[Observation]):
    warnings: list[Notice]
