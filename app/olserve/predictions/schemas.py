"""Prediction bodies. They are msgspec's, which reads a batch several times faster than pydantic."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from olserve.errors import TooLarge
from olserve_core.prediction.results import Options, Prediction

MAX_ROWS = 100_000
MAX_VALUES = 20_000_000
MAX_EXPLAINED_VALUES = 5_000_000


class PredictRequest(Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Send `rows` or `columns`. Fields match by name, and extra ones are ignored."""

    rows: Annotated[list[dict[str, Any]], Meta(examples=[[{"area": 60, "zone": "a"}]])] | None = None
    columns: Annotated[dict[str, list[Any]], Meta(examples=[{"area": [60], "zone": ["a"]}])] | None = None


class ServedModel(Struct):
    id: str
    name: str | None
    version: int | None


class PredictReply(Struct, gc=False):
    """One result for each row, in order. If all fail, the reply is a 422 problem with these members."""

    model: ServedModel
    n_failed: int
    predictions: list[Prediction]


def too_many_rows(most: int = MAX_ROWS) -> TooLarge:
    message = f"This request is over {most:,} rows. Split it, or price a stored dataset with /scores."
    return TooLarge("too_many_rows", message)
