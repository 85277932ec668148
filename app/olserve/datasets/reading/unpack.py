"""Take a file out of its compression or its zip archive."""

import bz2
import errno
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from olserve.datasets.reading.source import Limits, unreadable
from olserve.datasets.reading.text import BLOCK_BYTES, line_at, start_of
from olserve_core.errors import listing

ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)
_ERRORS: Any = (*ARCHIVE_ERRORS, isal_zlib.error, lzma.LZMAError, zstd.ZstdError)
_COMPRESSIONS: list[tuple[str, bytes, Callable[[Path], Any]]] = [
    ("gzip", rb"\x1f\x8b", igzip.open),
    ("bzip2", rb"BZh[1-9]1AY", bz2.open),
    ("xz", rb"\xfd7zXZ", lzma.open),
    ("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.open),
]
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_NOT_DATA = re.compile(r"(.*/)?(\.|__MACOSX/|readme|licen[cs]e)", re.IGNORECASE)
_MOST_LAYERS = 3


def unpacked(path: Path, limits: Limits) -> Path:
    """The file itself, or a plain copy of what it holds. A workbook is left whole."""
    for layer in range(_MOST_LAYERS):
        if (packing := _packing(path)) is None:
            break
        name, open_content = packing
        target = path.with_name(f"unpacked-{layer}")
        with target.open("wb") as plain:
            is_whole = _copy(lambda: open_content(path), plain, limits)  # noqa: B023
        if not is_whole:
            line = line_at(target, target.stat().st_size)
            raise unreadable(f"The {name} file is cut off or damaged after line {line}. Send it again.")
        path = target
    return path


def _copy(open_content: Callable[[], Any], plain: IO[bytes], limits: Limits) -> bool:
    try:
        with open_content() as packed:
            while block := packed.read1(BLOCK_BYTES):
                limits.check_bytes(plain.tell() + len(block))
                plain.write(block)
    except _ERRORS as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False
    return True


def _packing(path: Path) -> tuple[str, Callable[[Path], Any]] | None:
    start = start_of(path)
    if start.startswith(b"PK\x03\x04") and (member := _only_member(path)):
        return "zip", lambda path: zipfile.ZipFile(path).open(member)
    return next(((name, open) for name, magic, open in _COMPRESSIONS if re.match(magic, start)), None)


def _only_member(path: Path) -> zipfile.ZipInfo | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except ARCHIVE_ERRORS:
        raise unreadable("The file is not a whole xlsx workbook or zip archive. Send it again.") from None
    if any(member.filename in _WORKBOOK_PARTS for member in members):
        return None
    members = [member for member in members if not _NOT_DATA.match(member.filename)]
    if len(members) != 1:
        names = listing([member.filename[:80] for member in members]) or "none"
        raise unreadable(f"A zip archive must hold one table, and this has: {names}. Send one of them.")
    if members[0].flag_bits & 1:
        raise unreadable("The zip archive has a password. Unzip it, and send the table.")
    return members[0]
