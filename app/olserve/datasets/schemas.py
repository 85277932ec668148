"""Requests and replies of the dataset routes."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from olserve.datasets.reading import FileFormat
from olserve.storage.resources import Reference
from olserve.web.routing import Name, RequestModel
from olserve_core.errors import Notice
from olserve_core.spellings import ColumnType, Spelling

ColumnName = Annotated[str, Field(min_length=1)]
Expressions = Annotated[dict[ColumnName, str], Field(min_length=1, description="New columns, by name.")]
Names = Annotated[list[str], Field(min_length=1)]


class Level(BaseModel):
    value: str | bool
    count: int


class ColumnProfile(BaseModel):
    name: str
    type: ColumnType
    n_missing: int
    n_distinct: int = Field(description="Not counting missing.")
    min: float | str | None = None
    max: float | str | None = None
    mean: float | str | None = None
    quantiles: dict[str, float | str] | None = Field(
        default=None, description="Of numbers and dates, as R's type 7."
    )
    top_levels: list[Level] | None = Field(default=None, description="Of text and booleans, commonest first.")
    spelling: Spelling = Field(description="How the cells were written. Predictions take the same.")
    refusal: str | None = Field(description="Why no formula may use the column, and the remedy.")
    levels: list[str] | None = Field(default=None, description="In the order that the file declares, if any.")
    is_index: bool = Field(
        default=False, description="It labels the rows, so `.` in a formula leaves it out."
    )
    estimated: list[str] = Field(default=[], description="In a linked dataset, the figures from a sample.")


class Filter(RequestModel):
    """Keep the rows where the expression is true."""

    op: Literal["filter"]
    where: str


class Compute(RequestModel):
    """Add or replace columns, in order, so that each can use the ones before it."""

    op: Literal["compute"]
    columns: Expressions


class Aggregate(RequestModel):
    """One row for each group, with `mean`, `median`, `min`, `max`, `sum` or `count` of any expression."""

    op: Literal["aggregate"]
    by: list[str] = Field([], description="With none, the whole table is one group.")
    columns: Expressions


class Join(RequestModel):
    """Add the columns of another dataset, from its rows with the same keys."""

    op: Literal["join"]
    dataset: str
    on: Annotated[dict[str, str], Field(min_length=1)] | Names | str = Field(
        description="This table's key columns, each mapped to the other's; or the names that both share."
    )
    how: Literal["inner", "left"] = "inner"
    many_to_many: bool = Field(False, description="Allow a key that repeats on both sides.")


class Select(RequestModel):
    """Keep only these columns, in this order."""

    op: Literal["select"]
    columns: Names


class Drop(RequestModel):
    op: Literal["drop"]
    columns: Names


class Append(RequestModel):
    """Add the rows of another dataset, matching columns by name."""

    op: Literal["append"]
    dataset: str


class Distinct(RequestModel):
    """Keep one row of each set that are alike."""

    op: Literal["distinct"]
    by: Names | None = Field(None, description="The columns to compare. By default, all but an index.")
    keep: Literal["first", "last"] = "first"


class Sample(RequestModel):
    """Keep rows drawn at random without replacement, in their order."""

    op: Literal["sample"]
    n: int = Field(ge=1)
    seed: int = Field(0, ge=0, lt=2**63)


Step = Annotated[
    Filter | Compute | Aggregate | Join | Select | Drop | Append | Distinct | Sample,
    Field(discriminator="op"),
]


class DeriveRequest(RequestModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "name": "by-district",
                    "steps": [
                        {"op": "filter", "where": "price > 0"},
                        {"op": "aggregate", "by": ["district"], "columns": {"mean_price": "mean(price)"}},
                        {"op": "join", "dataset": "synthetic-listings", "on": "district"},
                    ],
                }
            ]
        }
    )

    name: Name | None = None
    steps: list[Step] = Field(min_length=1, max_length=100)


class StepReport(BaseModel):
    """A step as it was asked for, with any dataset as its id, and what it did."""

    model_config = ConfigDict(extra="allow")

    op: str
    n_rows_in: int
    n_rows_out: int
    n_dropped: int = Field(description="Rows that the step left out.")
    n_missing: int | None = Field(description="Of a filter: rows dropped because the condition was missing.")
    n_unmatched_left: int | None = Field(description="Of a join: rows of this table that have no partner.")
    n_unmatched_right: int | None = Field(description="Of a join: rows of the other that have none.")
    n_repeated: int | None = Field(None, description="Of an append: added rows that this table already had.")


class Link(BaseModel):
    source: str
    path: str
    n_files: int
    n_bytes: int
    n_sampled: int = Field(description="The rows that were read to type and profile the columns.")


class DatasetSummary(BaseModel):
    """A table that never changes."""

    n_rows: int
    columns: list[ColumnProfile]
    warnings: list[Notice]
    file: FileFormat | None = Field(description="Of an upload: how it was read.")
    source: Reference | None = Field(description="The dataset that this one was made from.")
    steps: list[StepReport]
    link: Link | None = Field(default=None, description="Where its files are, if it is not stored.")
