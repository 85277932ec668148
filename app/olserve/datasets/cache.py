"""This machine's disposable copies of dataset parts: Arrow files, which are mapped and not read."""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import pyarrow as pa

from olserve.context import Context

log = logging.getLogger(__name__)

_GRACE_SECONDS = 60
"""A copy is written before its part is stored, so a new one may belong to an upload under way."""


class PartCache:
    def __init__(self, context: Context) -> None:
        database = hashlib.sha256(context.settings.database_url.encode()).hexdigest()[:16]
        self._folder = context.settings.cache_dir / "datasets" / database
        self._max_bytes = context.settings.dataset_cache_bytes

    def get(self, key: str) -> pa.Table | None:
        path = self._folder / key
        with suppress(OSError, pa.ArrowException):
            # Copies are not synced to disk, so one from before the last boot may have holes.
            if path.stat().st_mtime > time.time() - time.monotonic():
                with pa.memory_map(str(path)) as file:
                    table = pa.ipc.open_file(file).read_all()
                os.utime(path)
                return table
        return None

    def put(self, key: str, table: pa.Table) -> None:
        """Without room for the copy, the dataset is still served, only more slowly."""
        draft = self._folder / f"unfinished-{secrets.token_hex(8)}"
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with pa.ipc.new_file(str(draft), table.schema) as writer:
                writer.write_table(table)
            draft.replace(self._folder / key)
        except OSError as error:
            log.warning("dataset not cached", extra={"fields": {"reason": str(error)}})
            with suppress(OSError):
                draft.unlink()

    def trim(self, still_stored: Callable[[list[str]], Collection[str]] = set) -> None:
        """Remove the copies of deleted parts, and the least recently used beyond the size limit."""
        files = {}
        with suppress(OSError):
            for entry in os.scandir(self._folder):
                with suppress(FileNotFoundError):
                    files[entry.name] = entry.stat()
        stored, room = still_stored(list(files)), self._max_bytes
        for key, status in sorted(files.items(), key=lambda file: -file[1].st_mtime):
            is_wanted = key in stored or status.st_mtime > time.time() - _GRACE_SECONDS
            room -= status.st_size * is_wanted
            if room < 0 or not is_wanted:
                (self._folder / key).unlink(missing_ok=True)
