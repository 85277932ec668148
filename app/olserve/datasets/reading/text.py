"""A text file's encoding and lines."""

import codecs
import io
from itertools import islice
from pathlib import Path

import charset_normalizer

from olserve.datasets.reading.source import LONGEST_ROW, unreadable
from olserve_core.errors import InputError

BLOCK_BYTES = 2**17
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_HINT = "Save it as UTF-8, or name its encoding, as in ?encoding=cp1250."


def start_of(path: Path, offset: int = 0, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def as_utf8(path: Path, encoding: str | None) -> tuple[Path, str]:
    """The file, or a copy of it, in UTF-8; and the encoding that it came in."""
    encoding = encoding or _detect_encoding(path)
    if encoding == "utf-8":
        return path, encoding
    target = path.with_name("decoded")
    try:
        with path.open(encoding=encoding, newline="") as text, target.open("wb") as utf8:
            while block := text.read(BLOCK_BYTES):
                utf8.write(block.encode())
    except UnicodeError:
        raise not_text(path, encoding) from None
    except LookupError, ValueError:
        raise InputError("unknown_encoding", f"'{encoding}' is not an encoding. {_ENCODING_HINT}") from None
    return target, encoding


def not_text(path: Path, encoding: str) -> InputError:
    """The failure for a file that does not decode, naming the first line that does not."""
    try:
        with path.open(encoding=encoding, errors="replace") as lines:
            line = next((number for number, text in enumerate(lines, 1) if "\ufffd" in text), 1)
    except UnicodeError:
        line = 1
    return unreadable(
        f"Line {line} is not {encoding} text, so the file is binary or in another encoding. {_ENCODING_HINT}"
    )


def _detect_encoding(path: Path) -> str:
    """Judged on the first block that is not plain ASCII, however far into the file that is."""
    with path.open("rb") as file:
        while (sample := file.read(BLOCK_BYTES)) and sample.isascii():
            pass
        if b"\0" not in sample:
            sample += file.readline(BLOCK_BYTES)  # end on a whole character
    # The library's scores are made for prose, and rank `â‚¬3` above `€3`: so the first match is taken.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=100.0, preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in possible), "utf_8").replace("_", "-")


def line_at(path: Path, offset: int) -> int:
    """The number of the line that holds this byte."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(min(BLOCK_BYTES, offset - file.tell())), b"")
        texts = (newlines.decode(block.decode("latin-1"), final=file.tell() == offset) for block in blocks)
        return 1 + sum(text.count("\n") for text in texts)


def offset_of_line(path: Path, n_before: int) -> int:
    """Where the text starts, after any byte-order mark and that many lines."""
    if not n_before:
        return len(codecs.BOM_UTF8) * start_of(path).startswith(codecs.BOM_UTF8)
    with path.open(encoding="latin-1", newline="") as file:
        return sum(map(len, islice(iter(lambda: file.readline(LONGEST_ROW), ""), n_before)))
