"""One value of a prediction request, read as its column was at upload."""

import math
import reprlib
import sys
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from olserve_core.errors import InputError
from olserve_core.spellings.conventions import ColumnType, Spelling
from olserve_core.spellings.dates import date_form, read_date, read_serial
from olserve_core.spellings.numbers import number_form, read_number
from olserve_core.spellings.shapes import LONGEST, shape_of
from olserve_core.spellings.words import (
    EXACT_INTEGERS,
    MISSING,
    NO_VALUE,
    TRUTHS,
    as_text,
    folded,
    narrow,
    tidy,
)

_EXPECTED = {
    "number": "a finite number",
    "boolean": "true or false",
    "date": "a date such as 2024-03-25",
    "text": "text",
}


def read_cell(value: object, type: ColumnType, spelling: Spelling) -> float | str | None:
    """One JSON value as a column of that type holds it: None if missing, `str` for text, else `float`."""
    if value is None:
        return None
    if isinstance(value, str):
        if type == "text":
            return _level(tidy(value), spelling)
        if len(value) <= LONGEST:
            return _read_spelled(value, type, spelling)
    elif spelling.lists:
        if isinstance(value, list):
            return tidy(as_text(value))
        raise _invalid(value, "is not a list")
    elif isinstance(value, bool):
        if type in ("boolean", "text"):
            return float(value) if type == "boolean" else _level(as_text(value), spelling)
    elif isinstance(value, int | float):
        if spelling.na and (as_text(value) in spelling.na or value in missing_values(type, spelling)):
            return None
        if (type == "number" and abs(value) <= sys.float_info.max) or (type == "boolean" and value in (0, 1)):
            return float(value)
        if type == "text" and (isinstance(value, int) or abs(value) < EXACT_INTEGERS):
            return as_text(value)
        if spelling.serial:
            return _read_spelled(as_text(value), type, spelling)
    raise _invalid(value, f"is not {_EXPECTED[type]}")


@lru_cache(maxsize=1024)
def missing_values(type: ColumnType, spelling: Spelling) -> tuple[float, ...]:
    """The numbers or dates that `spelling.na` names, so that -999 also stands for -999.00."""
    values = []
    for word in spelling.na if type in ("number", "date") else ():
        with suppress(InputError):
            values.append(_read_spelled(word, type, replace(spelling, na=())))
    return tuple(value for value in values if value is not None)


def _level(text: str, spelling: Spelling) -> str | None:
    if not text or text in spelling.na or (text in MISSING and not spelling.keep_na):
        return None
    return _by_folded(spelling.merged).get(folded(text), text) if spelling.merged else text


@lru_cache(maxsize=256)
def _by_folded(levels: tuple[str, ...]) -> dict[str, str]:
    return {folded(level): level for level in levels}


@lru_cache(maxsize=16_384)
def _read_spelled(value: str, type: ColumnType, spelling: Spelling) -> float | None:
    text = tidy(value)
    if text in NO_VALUE or text in spelling.na:
        return None
    text = narrow(text)
    if type == "boolean":
        result = TRUTHS.get(text.lower(), math.nan)
    else:
        result = _number(text, spelling) if type == "number" else _date(text, spelling)
    if not math.isfinite(result):
        raise _invalid(value, f"is not {_EXPECTED[type]}")
    return None if spelling.na and result in missing_values(type, spelling) else result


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
        return read_serial(text) if spelling.serial else math.nan
    if spelling.day_first is not None or not form.needs_order or (spelling.year_first and form.is_short):
        return read_date(text, form, spelling)
    both = (read_date(text, form, replace(spelling, day_first=order)) for order in (True, False))
    readings = {days for days in both if not math.isnan(days)}
    if len(readings) > 1:
        raise _invalid(text, "could have the day or the month first. Write it year first, as in 2024-03-25")
    return readings.pop() if readings else math.nan


def _invalid(value: object, fault: str) -> InputError:
    shown = as_text(value) if isinstance(value, bool) else reprlib.repr(value)
    return InputError("invalid_value", f"{shown} {fault}.")
