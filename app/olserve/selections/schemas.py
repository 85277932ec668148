"""What a client sends to select terms, and what it gets back."""

from pydantic import BaseModel, ConfigDict, Field

from olserve.models.schemas import FitOptions
from olserve.storage.resources import Reference
from olserve_core import Strategy
from olserve_core.errors import Notice
from olserve_core.limits import MAX_TOP
from olserve_core.results import Criterion, Selected, SelectionMethod, Step, Subset


class StrategyFields(BaseModel):
    """How terms are chosen."""

    method: SelectionMethod
    criterion: Criterion = "aic"
    keep: list[str] = Field([], description="Terms that every candidate has, along with their margins.")
    max_size: int | None = Field(None, ge=0, description="The most coefficients, less the intercept.")
    top: int = Field(
        1, ge=1, le=MAX_TOP, description="Subsets to list: in all, or of each size for `all_subsets`."
    )
    time_limit: float = Field(
        60, gt=0, description="Seconds after which an exact search returns the best found."
    )

    def strategy(self) -> Strategy:
        return Strategy(
            self.method, self.criterion, tuple(self.keep), self.max_size, self.top, self.time_limit
        )


class SelectionRequest(StrategyFields, FitOptions):
    """Choose among the terms of `formula`, and store the winner as a model called `name`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"dataset": "synthetic-listings", "formula": "log(price) ~ .", "method": "stepwise"},
                {"dataset": "synthetic-listings", "formula": "price ~ .", "method": "best_subset", "top": 5},
            ]
        }
    )

    formula: str = Field(
        description="The scope, in R's notation. Its complete cases are the rows of every fit."
    )


class SelectionResult(StrategyFields):
    """A finished selection. Stepwise methods fill `steps`, and exact searches fill `subsets`."""

    dataset: Reference
    formula: str = Field(description="The scope.")
    model: Reference = Field(description="The winner.")
    selected: Selected
    steps: list[Step]
    subsets: list[Subset]
    optimal: bool = Field(description="Whether the search proved its list, and so its winner, the best.")
    gap: float | None = Field(
        description="The most by which a subset not reached could outscore a listed one that it would "
        "displace. Null where the method proves nothing."
    )
    warnings: list[Notice]
