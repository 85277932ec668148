"""Padding, missing values, booleans, and the text that stands for a JSON value."""

import json
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

PADDING = " \t\r\n\0\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NULL", "NaN"})
"""Missing in any column."""

NULL_MARKERS = frozenset({"\\N", "<NA>", "(null)", "(NULL)", "<null>", "<NULL>", "[null]", "[NULL]"})
"""Missing too. A text column lists those that it had in `Spelling.na`, as older ones have them as levels."""

NO_VALUE = MISSING | NULL_MARKERS | {"None", "none", "null", "Null", "nan", "NAN", "na", "NaT"}
"""Missing among numbers, booleans or dates. Among text, the extra words are levels."""

BOOLEANS = {"true": 1.0, "t": 1.0, "yes": 1.0, "false": 0.0, "f": 0.0, "no": 0.0}
"""The words, in any case, that make a column boolean."""

TRUTHS = BOOLEANS | {"y": 1.0, "1": 1.0, "1.0": 1.0, "n": 0.0, "0": 0.0, "0.0": 0.0}
"""The words that a column known to be boolean takes."""

EXACT_INTEGERS = 2**53
"""From here on, two integers can share one float."""

_MAY_COMPOSE = r"[^\x00-\x{2ff}\x{2010}-\x{20cf}\x{2500}-\x{27bf}\x{fe0f}\x{1f000}-\x{1faff}]"
"""Anything but Latin letters, punctuation, currency signs and emoji."""
_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))} | {ord("￥"): ord("¥")}


def tidy(text: str) -> str:
    """Without padding, and with accents composed: macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def narrow(text: str) -> str:
    """With the full-width digits and signs of East Asian keyboards as plain ones."""
    return text.translate(_NARROW)


def folded(text: str) -> str:
    """What tells levels apart, leaving aside case, width, runs of spaces and a closing period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def tidy_all(texts: pa.StringArray) -> pa.StringArray:
    """`tidy` for many cells."""
    texts = pc.utf8_trim(texts, PADDING)
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    foreign = pc.match_substring_regex(texts, _MAY_COMPOSE)
    tidied = pa.array([tidy(text) for text in texts.filter(foreign).to_pylist()], pa.string())
    return pc.replace_with_mask(texts, foreign, tidied)


def as_text(value: object) -> str:
    """A typed value as a text column holds it: 2.0 is `2`, and a list is its JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < EXACT_INTEGERS else str(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
