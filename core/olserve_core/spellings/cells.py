"""One value of a prediction request, read as its column was at upload."""

import math
import reprlib
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from olserve_core.errors import InputError
from olserve_core.spellings.dates import date_form, read_date
from olserve_core.spellings.numbers import Mark, number_form, read_number
from olserve_core.spellings.shapes import LONGEST, shape_of
from olserve_core.spellings.words import EXACT_INTEGERS, MISSING, NO_VALUE, TRUTHS, as_text, tidy

ColumnType = Literal["number", "boolean", "date", "text"]

_EXPECTED = {
    "number": "a finite number",
    "boolean": "true or false",
    "date": "a date such as 2024-03-25",
    "text": "text",
}


@dataclass(frozen=True)
class Spelling:
    """The conventions that one column was written in."""

    decimal: Mark = "."
    grouped: bool = False
    """Some numbers had thousands separators."""
    unit: str | None = None
    """The currency or measure beside the numbers, or `%` for percentages, which are held as fractions."""
    day_first: bool | None = None
    """Whether 03/04/2024 is in April; None if the column had no such dates."""
    keep_na: bool = False
    lists: bool = False
    """The text is JSON, so a request may send a list."""


def read_cell(value: object, type: ColumnType, spelling: Spelling) -> float | str | None:
    """One JSON value as a column of that type holds it: None if missing, `str` for text, else `float`."""
    if value is None:
        return None
    if isinstance(value, str):
        if type == "text":
            text = tidy(value)
            return None if not text or (text in MISSING and not spelling.keep_na) else text
        if len(value) <= LONGEST:
            return _read_spelled(value, type, spelling)
    elif spelling.lists:
        if isinstance(value, list):
            return tidy(as_text(value))
        raise _invalid(value, "is not a list")
    elif isinstance(value, bool):
        if type in ("boolean", "text"):
            return float(value) if type == "boolean" else as_text(value)
    elif isinstance(value, int | float):
        if (type == "number" and abs(value) <= sys.float_info.max) or (type == "boolean" and value in (0, 1)):
            return float(value)
        if type == "text" and (isinstance(value, int) or abs(value) < EXACT_INTEGERS):
            return as_text(value)
    raise _invalid(value, f"is not {_EXPECTED[type]}")


@lru_cache(maxsize=16_384)
def _read_spelled(value: str, type: ColumnType, spelling: Spelling) -> float | None:
    text = tidy(value)
    if text in NO_VALUE:
        return None
    if type == "boolean":
        result = TRUTHS.get(text.lower(), math.nan)
    else:
        result = _number(text, spelling) if type == "number" else _date(text, spelling)
    if not math.isfinite(result):
        raise _invalid(value, f"is not {_EXPECTED[type]}")
    return result


def _number(text: str, spelling: Spelling) -> float:
    form = number_form(shape_of(text))
    if form is None:
        return math.nan
    if form.unit and spelling.unit and form.unit != spelling.unit:
        raise _invalid(text, f"is in {form.unit}, but the column is in {spelling.unit}. Convert it")
    mark = spelling.decimal
    if form.groups.get(".") == "" and mark == ",":
        # Programs write a decimal point whatever the file had.
        if form.ambiguous and not spelling.grouped:
            raise _invalid(text, "is ambiguous in a column with decimal commas. Send a JSON number")
        mark = "," if "," in form.groups else "."
    if mark not in form.groups:
        raise _invalid(text, f"does not fit the column's decimal mark, '{mark}'. Send a JSON number")
    return read_number(text, form, mark)


def _date(text: str, spelling: Spelling) -> float:
    form = date_form(shape_of(text))
    if form is None:
        return math.nan
    if spelling.day_first is not None or not form.needs_order:
        return read_date(text, form, bool(spelling.day_first))
    readings = {days for order in (True, False) if not math.isnan(days := read_date(text, form, order))}
    if len(readings) > 1:
        raise _invalid(text, "could have the day or the month first. Write it year first, as in 2024-03-25")
    return readings.pop() if readings else math.nan


def _invalid(value: object, fault: str) -> InputError:
    shown = as_text(value) if isinstance(value, bool) else reprlib.repr(value)
    return InputError("invalid_value", f"{shown} {fault}.")
