"""This machine's disposable copies of dataset parts: Arrow files, each followed by its checksum.

Anything can happen to a file that has a name, and reading a mapped file that was cut short kills the process.
So a process checks a copy while it takes its own, which has no name, and maps that.
"""

import hashlib
import io
import logging
import mmap
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Buffer, Collection
from contextlib import suppress
from typing import IO

import pyarrow as pa
from isal import isal_zlib

from olserve.context import Context

log = logging.getLogger(__name__)

_GRACE_SECONDS = 60
"""A copy is written before its part is stored, so a new one may belong to an upload under way."""
_ABANDONED_SECONDS = 180
"""Running servers mark their database's folder more often than this."""
_CHECKSUM_BYTES = 4
_BLOCK_BYTES = 2**18


class _Summing(io.RawIOBase):
    """Writes to a file, and keeps the CRC-32 of a key and of all that was written."""

    def __init__(self, file: IO[bytes], key: str) -> None:
        self._file = file
        self._crc = isal_zlib.crc32(key.encode())

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self._crc = isal_zlib.crc32(data, self._crc)
        return self._file.write(data)

    def checksum(self) -> bytes:
        return self._crc.to_bytes(_CHECKSUM_BYTES)


class PartCache:
    def __init__(self, context: Context) -> None:
        url = context.db.engine.url
        place = (url.host, url.port, url.database, *map(url.query.get, ("host", "port", "dbname")))
        database = hashlib.sha256(repr(place).encode()).hexdigest()[:16]
        self._folder = context.settings.cache_dir / "datasets" / database
        self._max_bytes = context.settings.dataset_cache_bytes

    def get(self, key: str) -> pa.Table | None:
        """None if there is no copy, or if it is not as it was written."""
        path = self._folder / key
        with suppress(OSError), path.open("rb") as shared, tempfile.TemporaryFile(dir=self._folder) as own:
            copy = _Summing(own, key)
            size = os.fstat(shared.fileno()).st_size - _CHECKSUM_BYTES
            for start in range(0, size, _BLOCK_BYTES):
                copy.write(shared.read(min(_BLOCK_BYTES, size - start)))
            own.flush()
            if size > 0 and shared.read() == copy.checksum():
                os.utime(shared.fileno())
                mapped = mmap.mmap(own.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
                return pa.ipc.open_file(pa.py_buffer(mapped)).read_all()
            log.warning("cached dataset damaged", extra={"fields": {"part": key}})
        return None

    def put(self, key: str, table: pa.Table) -> None:
        """Without room for the copy, the dataset is still served, only more slowly."""
        draft = self._folder / f"unfinished-{secrets.token_hex(8)}"
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with draft.open("wb") as file:
                with pa.ipc.new_file(copy := _Summing(file, key), table.schema) as writer:
                    writer.write_table(table)
                file.write(copy.checksum())
            draft.replace(self._folder / key)
        except OSError as error:
            log.warning("dataset not cached", extra={"fields": {"reason": str(error)}})
            with suppress(OSError):
                draft.unlink()

    def trim(self, stored: Collection[str] | None = None, grace: float = _GRACE_SECONDS) -> None:
        """Remove the least recently used copies beyond the size limit, and any that are not `stored`."""
        files = {}
        with suppress(OSError):
            for entry in os.scandir(self._folder):
                with suppress(FileNotFoundError):
                    files[entry.name] = entry.stat()
        room = self._max_bytes
        for key, status in sorted(files.items(), key=lambda file: -file[1].st_mtime):
            is_wanted = stored is None or key in stored or status.st_mtime > time.time() - grace
            room -= status.st_size * is_wanted
            if room < 0 or not is_wanted:
                (self._folder / key).unlink(missing_ok=True)

    def remove_abandoned(self) -> None:
        """Remove the folders that no server uses, as after a database has moved to another address."""
        with suppress(FileNotFoundError):
            os.utime(self._folder)
        for folder in self._folder.parent.glob("*"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
