"""Tell a file's format by its first bytes: clients send any name and any content type."""

import re
from contextlib import suppress

lazy import puremagic

from olserve.datasets.reading.source import unreadable

_READ = {
    "parquet": rb"PAR1.{0,3}[\x00-\x08\x0e-\x1f]",
    "arrow": rb"ARROW1\0|\xff{4}...\0",
    "xlsx": rb"PK\x03\x04",
    "xls": rb"\xd0\xcf\x11\xe0",
}
_REFUSED = {
    "a Stata file": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "an SPSS file": rb"\$FL[23]@|.{0,464}SPSS ?PORT",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "R data (RDS or RData)": rb"X\n\0\0\0|A\n[23]\n\d{6}\n|RD[XA][23]\n",
    "an encrypted Parquet file": rb"PARE.{0,3}\0",
    "a Feather file of version 1": rb"FEA1\0",
    "an Avro file": rb"Obj\x01",
    "a PDF file": rb"%PDF-",
    "a tar archive": rb".{257}ustar[\0 ]",
}
"""Formats that puremagic misnames, or that could pass for text."""
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")
# JSON under a comment or a code fence is refused as JSON, and not read as CSV under a title.
_JSON = re.compile(rb'(?:(?://|# |```).*\n)*\s*(?:\{\s*["}]|\[\s*(?:[]{["]|[-0-9.]+\s*[],]))')
_HTML = re.compile(rb"<(?:!doctype html|html|body|table)\b", re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<(?:[?!]|(?i:html)|[A-Za-z][^<>]*>(?:\s*<|[^<,;\t]*</))")
_REMEDY = "Save the table as CSV, xlsx, Parquet or JSON."


def format_of(start: bytes, encoding: str | None) -> str:
    """`parquet`, `arrow`, `xlsx`, `xls` or `text`. Any other format is refused by its name."""
    if format := _first_match(_READ, start):
        return format
    if name := _first_match(_REFUSED, start):
        raise unreadable(f"This is {name}, which olserve does not read. {_REMEDY}")
    is_wide_text = encoding or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not is_wide_text and len(_CONTROL.findall(start)) > max(2, len(start) // 20):
        raise unreadable(f"Line 1 begins binary data, not a table. {_advice(start)}")
    return "text"


def looks_like_json(start: bytes) -> bool:
    return _JSON.match(start) is not None


def refuse_markup(start: bytes) -> None:
    if _MARKUP.match(start):
        name = "an HTML page" if _HTML.search(start) else "an XML document"
        raise unreadable(f"This is {name}, not a table. {_REMEDY}")


def _first_match(signatures: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, start, re.DOTALL)), None)


def _advice(start: bytes) -> str:
    for order, pattern in (("le", rb"([^\0]\0){4}"), ("be", rb"(\0[^\0]){4}")):
        if re.match(pattern, start):
            return f"For UTF-16 without a byte-order mark, add ?encoding=utf-16-{order}."
    with suppress(puremagic.PureError, IndexError):
        guess = puremagic.magic_string(start)[0]
        if len(guess.byte_match.strip(b"\0")) > 2:
            return f"Its format seems to be: {guess.name}. {_REMEDY}"
    return _REMEDY
