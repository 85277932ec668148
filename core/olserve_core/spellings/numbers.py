"""Numbers with signs, currencies, units, thousands separators and either decimal mark."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.spellings.shapes import FEW_CELLS, Shapes

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

EITHER_MARK = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
"""Digits whose one separator could be a decimal mark or could set off thousands."""

_SPACES = " \u00a0\u2009\u202f"
_CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[£¥₠-₿฿円元]|zł|Kč|kr\.?|Rs\.?|Ft|lei"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|AED|SGD|HKD"
)
_MEASURE = r"m²|m9|sqm|sq\.? ?(?:m|ft)\.?|ft²|acres|ha|km|cm|mm|m|ft|mi|miles|kg|g|lbs?|hp|kWh?|cc|°[CF]"
_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "PLN": "zł", "m9": "m²", "sqm": "m²"}
_GAP = f"[{_SPACES}]*"
# Letters need a space between them and the digits: EUR1 and 2m are as likely to be codes.
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−])?(?:(?P<before>{_CURRENCY})(?<![A-Z]{{3}}(?=[09])){_GAP})?"
    rf"(?P<late>[-+−(])?(?P<digits>[.,]?[09](?:[09.,'’{_SPACES}]*[09])?\.?)(?P<power>[eE][-+]?[09]+)?"
    rf"(?:{_GAP}(?P<after>%|{_CURRENCY}|m²|(?<=[{_SPACES}])(?:{_MEASURE})))?(?P<close>\))?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[09]*|9{{1,3}}(?P<group>[{other}'’{_SPACES}])"
        r"(?:(?:[09]99(?P=group))*|(?<=,)(?:[09]9,)+)[09]99)"  # in threes, or in pairs as in India
        rf"(?:[{mark}][09]*)?"
    )
    for mark, other in (MARKS, MARKS[::-1])
}


@dataclass(frozen=True)
class NumberForm:
    """What the cells of one shape have in common."""

    digits: slice
    sign: float
    unit: str | None
    groups: dict[Mark, str]
    """The decimal marks under which the cell is a number, each with its thousands separator, if any."""
    ambiguous: bool
    """The two marks give different numbers."""
    bare: bool
    """Nothing but digits and a sign, as an id would be."""
    zero_led: bool

    @property
    def proves(self) -> Mark | None:
        return next(iter(self.groups)) if len(self.groups) == 1 else None

    @property
    def exponent(self) -> str:
        """Shifting the text's exponent rounds once, where dividing by 100 would round twice."""
        return "e-2" if self.unit == "%" else ""


@lru_cache(maxsize=4096)
def number_form(shape: str) -> NumberForm | None:
    match = _NUMBER.fullmatch(shape)
    if match is None:
        return None
    signs = [sign for sign in match.group("open", "sign", "late") if sign]
    digits, power, before, after = match.group("digits", "power", "before", "after")
    if len(signs) > 1 or (signs == ["("]) != bool(match["close"]) or (after and (before or power)):
        return None
    groups = {mark: found["group"] or "" for mark in MARKS if (found := _DIGITS[mark].fullmatch(digits))}
    if not groups:
        return None
    unit = before or after
    return NumberForm(
        digits=slice(match.start("digits"), match.end("power" if power else "digits")),
        sign=-1.0 if signs and signs != ["+"] else 1.0,
        unit=_SAME_UNIT.get(unit, unit),
        groups=groups,
        ambiguous=re.fullmatch(EITHER_MARK, digits) is not None,
        bare=shape.lstrip("+-").isdigit(),
        zero_led=shape.isdigit() and shape.startswith("09"),
    )


def read_number(text: str, form: NumberForm, mark: Mark) -> float:
    """The correctly rounded value of one cell. `mark` is one of `form.groups`."""
    digits = text[form.digits].replace(form.groups[mark], "").replace(",", ".")
    return form.sign * float(digits + form.exponent)


def read_numbers(shapes: Shapes, mark: Mark) -> np.ndarray:
    """The value of every cell, and NaN for those that are not finite numbers under this decimal mark."""
    values = np.full(len(shapes.texts), np.nan)
    for shape, positions in shapes:
        form = number_form(shape)
        if form is None or mark not in form.groups:
            continue
        texts = shapes.texts.take(positions)
        if len(texts) <= FEW_CELLS:
            values[positions] = [read_number(text, form, mark) for text in texts.to_pylist()]
            continue
        digits = pc.utf8_slice_codeunits(texts, form.digits.start, form.digits.stop)
        if form.groups[mark]:
            digits = pc.replace_substring(digits, form.groups[mark], "")
        digits = pc.binary_join_element_wise(pc.replace_substring(digits, ",", "."), form.exponent, "")
        values[positions] = form.sign * digits.cast(pa.float64()).to_numpy()
    values[np.isinf(values)] = np.nan
    return values
