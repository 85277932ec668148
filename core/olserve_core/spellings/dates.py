"""Dates, with or without a time of day."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.spellings.conventions import Spelling
from olserve_core.spellings.shapes import FEW_CELLS, Shapes, buffers_of

MS_PER_DAY = 86_400_000
US_PER_DAY = 1000 * MS_PER_DAY
FINE_DAYS = 2**16
"""Within this many days of 1970, a float count of days tells microseconds apart."""

SERIAL = r"[1-9][0-9]{4}(?:[.,][0-9]+)?"
"""Excel's count of days, from 1927 to 2173. A shorter number is more likely a year."""
_SERIAL_OF_1970 = 25_569

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4] if number == 9 else name)
}
_N, _YEAR = "[09]9?", "(?P<year>9999|[09]9)"
_DAY = rf"(?P<day>{_N})(?:st|nd|rd|th)?"
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? )?"
_ZONE = r"(?: ?(?P<zone>z|utc|gmt|(?P<side>[-+])(?P<zone_hour>[09]9)(?::?(?P<zone_minute>[09]9))?))?"
_TIME = (
    rf"(?:(?:t|,? +)(?P<hour>{_N}):(?P<minute>[09]9)"
    r"(?::(?P<second>[09]9)(?:[.,](?P<fraction>[09]9{0,5})9*)?)?"
    rf"(?:[ \u202f]?(?P<half>[ap])m)?{_ZONE})?"
)
_DATES = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"(?P<year>9999)(?P<by>[-/.])(?P<month>{_N})(?P=by)(?P<day>{_N}){_TIME}",
        # Without the look-ahead, version numbers such as 1.2.10 would be dates.
        rf"(?!.\..9?\..9$|..\..\..9$)(?P<first>{_N})(?P<by>[-/.])(?P<next>{_N})(?P=by){_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_NAME}[- ]{_DAY}(?:, ?|[- ]){_YEAR}{_TIME}",
        rf"(?P<year>9999)(?P<month>99)(?P<day>99)(?:t(?P<hour>[09]9)(?P<minute>99)(?P<second>99)?{_ZONE})?",
    )
]


@dataclass(frozen=True)
class DateForm:
    """What the cells of one shape have in common."""

    spans: dict[str, tuple[int, int]]
    """Where each numeric field stands. `first` and `next` are a day and a month in an unknown order."""
    named_month: int
    half: str
    zone_sign: int
    """Zero for a time with no zone."""

    @property
    def needs_order(self) -> bool:
        return "first" in self.spans

    @property
    def is_short(self) -> bool:
        """Three pairs of digits, of which the first could be the year."""
        return self.needs_order and all(self.width(name) == 2 for name in ("first", "next", "year"))

    def width(self, name: str) -> int:
        start, stop = self.spans.get(name, (0, 0))
        return stop - start


@lru_cache(maxsize=4096)
def date_form(shape: str) -> DateForm | None:
    match = next(filter(None, (pattern.fullmatch(shape) for pattern in _DATES)), None)
    if match is None:
        return None
    found = {name: text.lower() for name, text in match.groupdict().items() if text}
    return DateForm(
        spans={name: match.span(name) for name, text in found.items() if text.isdigit()},
        named_month=_MONTHS.get(found.get("name", ""), 0),
        half=found.get("half", ""),
        zone_sign=-1 if found.get("side") == "-" else int("zone" in found),
    )


def read_date(text: str, form: DateForm, spelling: Spelling) -> float:
    """Days since 1970, or NaN if the calendar has no such moment."""
    days, valid = _moment(form, spelling, lambda start, stop: int(text[start:stop]))
    return float(days) if valid else np.nan


def read_serial(text: str) -> float:
    """Days since 1970, to the second, as a sheet's fraction of a day has too few digits for more."""
    if not re.fullmatch(SERIAL, text):
        return np.nan
    return round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86_400) / 86_400


def read_dates(shapes: Shapes, spelling: Spelling) -> np.ndarray:
    """`read_date` for every cell, and NaN for those that are not dates."""
    values = np.full(len(shapes.texts), np.nan)
    for shape, positions in shapes:
        form = date_form(shape)
        if form is None:
            continue
        texts = shapes.texts.take(positions)
        if len(texts) <= FEW_CELLS:
            values[positions] = [read_date(text, form, spelling) for text in texts.to_pylist()]
        else:
            days, valid = _moment(
                form, spelling, partial(_integers, shape, buffers_of(texts)[0].reshape(len(texts), -1))
            )
            values[positions] = np.where(valid, days, np.nan)
    return values


def _integers(shape: str, cells: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Cells of one shape are equally long, so they are the rows of a matrix of bytes."""
    first, values = len(shape[:start].encode()), np.zeros(len(cells), np.int64)
    for digits in cells.T[first : first + stop - start]:
        values = 10 * values + (digits - ord("0"))
    return values


def _moment(form: DateForm, spelling: Spelling, integer_at: Callable[[int, int], Any]) -> tuple[Any, Any]:
    """Days since 1970, and whether they are valid, in arithmetic that suits integers and arrays alike."""
    fields = {name: integer_at(*span) for name, span in form.spans.items()}
    year, month, day = fields["year"], fields.get("month", form.named_month), fields.get("day", 0)
    if spelling.year_first and form.is_short:
        year, month, day = fields["first"], fields["next"], fields["year"]
    elif form.needs_order:
        day, month = (fields["first"], fields["next"])[:: 1 if spelling.day_first else -1]
    if form.width("year") == 2:
        year = spelling.last_year - (spelling.last_year - year) % 100
    hour, minute, second = fields.get("hour", 0), fields.get("minute", 0), fields.get("second", 0)
    days = _first_of_month(year, month) + day - 1
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (days < _first_of_month(year, month + 1))
    valid = valid & (hour <= (12 if form.half else 23)) & (minute < 60) & (second < 60)
    if form.half:
        hour = hour % 12 + 12 * (form.half == "p")
    fraction = fields.get("fraction", 0) * 10 ** (6 - form.width("fraction"))
    fraction = fraction - fraction % 1000 * (abs(days) >= FINE_DAYS)
    microseconds = days * US_PER_DAY + 10**6 * (60 * (60 * hour + minute) + second) + fraction
    if form.zone_sign and spelling.zone:
        offset = form.zone_sign * (60 * fields.get("zone_hour", 0) + fields.get("zone_minute", 0))
        microseconds = _on_clock(microseconds - 60 * 10**6 * offset, spelling.zone)
    return microseconds / float(US_PER_DAY), valid


def _on_clock(microseconds: Any, zone: str) -> Any:
    """Moments in UTC, as the zone's clocks show them."""
    if zone == "UTC":
        return microseconds
    moments = pa.array(np.ravel(microseconds), pa.timestamp("us", zone))
    return pc.local_timestamp(moments).cast(pa.int64()).to_numpy().reshape(np.shape(microseconds))


def _first_of_month(year: Any, month: Any) -> Any:
    """Days since 1970. Years are counted from March, which puts the leap day last."""
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468
