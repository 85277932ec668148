"""Numbers with signs, currencies, units, thousands separators and either decimal mark."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve_core.spellings.conventions import Mark
from olserve_core.spellings.shapes import FEW_CELLS, Shapes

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
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "bn": 9}
_MULTIPLES_OF_MONEY = _MULTIPLES | {"m": 6, "B": 9}
_CODE = re.compile(r"09+|\+[09]{7,}|[09]+E[09]+|[09]{2,}e[09]+")
"""A postcode, a telephone number, or a flat such as 2E1. Programs write a power as 2e1, 2E+01 or 2.0E1."""
# A unit's letters need a space between them and the digits: EUR1 and 2m are as likely to be codes.
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−])?(?:(?P<before>{_CURRENCY})(?<![A-Z]{{3}}(?=[09])){_GAP})?"
    rf"(?P<late>[-+−(])?(?P<digits>[.,]?[09](?:[09.,'’{_SPACES}]*[09])?\.?)(?P<power>[eE][-+]?[09]+)?"
    rf"(?:(?:{_GAP}(?=[kKM]€))?(?P<multiple>{'|'.join(_MULTIPLES_OF_MONEY)}))?"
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
    is_code: bool
    """More likely a code than a quantity, unless the column has fractions."""
    power: int
    """Of ten, by which `%` or `k` multiplies the digits."""

    @property
    def proves(self) -> Mark | None:
        return next(iter(self.groups)) if len(self.groups) == 1 else None

    @property
    def exponent(self) -> str:
        """Shifting the text's exponent rounds once, where dividing by 100 would round twice."""
        return f"e{self.power}" if self.power else ""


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
    multiple = match["multiple"]
    multiples = _MULTIPLES_OF_MONEY if is_currency(unit) else _MULTIPLES
    if multiple and (power or unit == "%" or multiple not in multiples):
        return None
    return NumberForm(
        digits=slice(match.start("digits"), match.end("power" if power else "digits")),
        sign=-1.0 if signs and signs != ["+"] else 1.0,
        unit=_SAME_UNIT.get(unit, unit),
        groups=groups,
        ambiguous=re.fullmatch(EITHER_MARK, digits) is not None,
        bare=shape.lstrip("+-").isdigit(),
        is_code=_CODE.fullmatch(shape) is not None,
        power=-2 if unit == "%" else multiples.get(multiple, 0),
    )


def is_currency(unit: str | None) -> bool:
    return unit is not None and re.fullmatch(_CURRENCY, unit) is not None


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
