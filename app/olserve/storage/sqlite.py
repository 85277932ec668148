"""Looking after a SQLite file: its log, its free pages and the room left on its disk.

A commit goes to the log (WAL), and a checkpoint later copies it to the file. If the disk cannot take that
copy, the log can never be emptied, and even deleting fails. So writes leave room for the copy.
"""

import resource
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

PAGE_BYTES = 16_384
BUSY_SECONDS = 30
LONGEST_LOG = 256 << 20
RESERVE_BYTES = 4 << 20
"""A file of this size stands beside the database, and is given up so that a deletion can be written."""
_MARGIN_BYTES = 1 << 20
_PAGES_PER_VACUUM = RESERVE_BYTES // 2 // PAGE_BYTES
_SHRINK_ATTEMPTS = 3


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """A checkpoint that races with a commit may corrupt the file: https://sqlite.org/wal.html#walresetbug"""
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))  # type: ignore[arg-type]


class Connection(sqlite3.Connection):
    """Every connection to the file is one of these, the job queue's too."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["timeout"] = BUSY_SECONDS
        super().__init__(*arguments, **options)
        self.execute("PRAGMA foreign_keys = ON")
        self.execute("PRAGMA synchronous = FULL")  # what was acknowledged survives a power cut
        self.execute("PRAGMA secure_delete = FAST")  # or deleting may need as much log as storing did
        self.execute(f"PRAGMA journal_size_limit = {LONGEST_LOG}")
        self.execute("PRAGMA wal_autocheckpoint = 0")  # it runs outside the write lock


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._log = Path(f"{path}-wal")
        self._reserve = Path(f"{path}-reserve")

    def initialise(self) -> None:
        """Make a new file private, and use WAL mode, in which readers and the writer do not wait."""
        if not self.path.exists():
            self.path.touch(mode=0o600)
        with self._connected() as connection:
            if not _pragma(connection, "page_count"):
                connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
        self.restore_reserve()

    def allow_shrinking(self) -> None:
        """Rebuild a file that cannot give its free pages back, if the disk has room for that."""
        with self._connected() as connection:
            if _pragma(connection, "auto_vacuum") or self.free_bytes() < 2 * _size(self.path) + _size(
                self._log
            ):
                return
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        self.shrink_log()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def has_long_log(self) -> bool:
        return _size(self._log) > LONGEST_LOG

    def has_room(self, connection: Any, n_bytes: int) -> bool:
        """Whether the disk can take these bytes in the log, and then the whole log in the file."""
        page_size = _pragma(connection, "page_size")
        size = _pragma(connection, "page_count") * page_size
        size += max(n_bytes - _pragma(connection, "freelist_count") * page_size, 0)
        largest_file, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if (
            largest_file != resource.RLIM_INFINITY
            and max(size, _size(self._log) + n_bytes) + _MARGIN_BYTES > largest_file
        ):
            return False
        return self.free_bytes() >= n_bytes + max(size - _size(self.path), 0) + _MARGIN_BYTES

    def checkpoint(self) -> None:
        with self._connected() as writer, self._connected() as copier:
            if has_wal_reset_bug(sqlite3.sqlite_version_info):
                # SQLite's own locking modes will not do: they go on without the lock when it is busy.
                writer.execute("BEGIN IMMEDIATE")
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def shrink_log(self) -> None:
        """The first commit after a whole checkpoint starts the log again, and cuts it to its limit."""
        for _ in range(_SHRINK_ATTEMPTS):
            self.checkpoint()
            if _size(self._log) <= _MARGIN_BYTES:
                return
            with self._connected() as connection:
                connection.execute(f"PRAGMA journal_size_limit = {_MARGIN_BYTES}")
                connection.execute("PRAGMA user_version = 0")

    def release_pages(self) -> bool:
        """Give a few free pages back to the disk. False if there are too few to bother."""
        with self._connected() as connection:
            n_free = _pragma(connection, "freelist_count")
            if n_free * PAGE_BYTES < _MARGIN_BYTES or not _pragma(connection, "auto_vacuum"):
                return False
            connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM})")
        return True

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def restore_reserve(self) -> None:
        if _size(self._reserve) < RESERVE_BYTES and self.free_bytes() > RESERVE_BYTES + _MARGIN_BYTES:
            with suppress(OSError):
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with closing(Connection(self.path, autocommit=True)) as connection:
            yield connection


def _pragma(connection: Any, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
