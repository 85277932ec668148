"""Plain text for a terminal: tables and numbers as R prints them, and users' text made harmless."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

Lines = Iterator[str]
Columns = Sequence[tuple[str, Iterable[object]]]

# Control characters, and those that break a line or reverse its direction.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_WIDEST_CELL = 48
_DIGITS = 4
_WIDEST_FIXED = 11


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def defused(cell: object) -> object:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def number(value: float | None, digits: int = _DIGITS) -> str:
    """To `digits` significant digits, but never rounding away the whole part of a price."""
    if value is None:
        return "NA"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def numbers(values: Iterable[float | None], digits: int = _DIGITS) -> list[str]:
    """A column with its points in line: enough decimals for the smallest value, or else exponents."""
    values = list(values)
    scales = [math.floor(math.log10(abs(value))) for value in values if value] or [0]
    decimals = max(digits - 1 - min(scales), 0)
    is_narrow = max(*scales, 0) + 1 + decimals <= _WIDEST_FIXED
    form = f".{decimals}f" if is_narrow else f".{digits - 1}e"
    return ["NA" if value is None else format(value, form) for value in values]


def p_value(p: float | None) -> str:
    if p is None:
        return "NA"
    return "< 2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else f"{p:.4f}"


def stars(p: float | None) -> str:
    marks = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for limit, mark in marks if p is not None and p < limit), "")


def table(columns: Columns) -> Lines:
    """Columns are right-aligned, but for those whose heading starts with `<`."""
    padded = []
    for heading, values in columns:
        cells = [heading.removeprefix("<"), *(harmless(str(value)) for value in values)]
        widths = list(map(_width, cells))
        # One very long cell overhangs, so that it does not push every row off the screen.
        width = max(each for each in widths if each <= _WIDEST_CELL)
        gaps = (" " * (width - each) for each in widths)
        padded.append([cell + gap if heading[:1] == "<" else gap + cell for cell, gap in zip(cells, gaps)])
    return ("  ".join(row).rstrip() for row in zip(*padded))


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
