"""How people write numbers, booleans and dates. Uploads and predictions read values through this package."""

from dataclasses import dataclass
from typing import Literal

from olserve_core.errors import InputError

ColumnType = Literal["number", "boolean", "date", "text"]


@dataclass(frozen=True)
class Spelling:
    """The conventions that one column was written in."""

    decimal: Literal[".", ","] = "."
    day_first: bool | None = None
    keep_na: bool = False


def read_cell(value: object, type: ColumnType, spelling: Spelling) -> float | str | None:
    """One JSON value as a column of that type holds it: None if missing, `str` for text, else `float`."""
    if value is None:
        return None
    if type == "text":
        return str(value)
    try:
        if isinstance(value, bool) != (type == "boolean"):
            raise ValueError
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError("invalid_value", f"{value!r} is not a {type}.") from None
