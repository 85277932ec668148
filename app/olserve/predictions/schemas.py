"""Prediction bodies. They are msgspec's, which reads a batch several times faster than pydantic."""

from typing import Any

from msgspec import Struct

from olserve.errors import TooLarge
from olserve_core.results import Options, Prediction

MAX_ROWS = 100_000
MAX_VALUES = 20_000_000
MAX_EXPLAINED_VALUES = 5_000_000
DEMO_ROW = {"area": 60, "bedrooms": 2, "district": "harbour", "room_type": "entire home", "superhost": True}
"""For examples: a listing that the demo's model prices."""


class PredictRequest(Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Send `rows` or `columns`. Fields match by name, and extra ones are ignored."""

    rows: list[dict[str, Any]] | None = None
    columns: dict[str, list[Any]] | None = None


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
