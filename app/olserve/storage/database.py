"""Connections and transactions, with the same behaviour on SQLite and Postgres."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa

from olserve.errors import ServiceError, StorageFull, Unavailable
from olserve.storage import sqlite
from olserve.storage.sqlite import BUSY_SECONDS, SqliteFile
from olserve.storage.tables import changes

log = logging.getLogger(__name__)

_WRITE_LOCK = 0x6F6C7365727665  # "olserve", as a Postgres advisory lock
_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_POSTGRES_FULL, _POSTGRES_READ_ONLY = "53100", "25006"


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _create_engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.file = SqliteFile(Path(str(self.engine.url.database))) if self.is_sqlite else None
        self.generation = 0
        """Rises whenever a reference may have changed its meaning: at once after this process's own change,
        and within half a second of another's. Read it *before* resolving a reference, and trust the
        answer for as long as it stays the same."""
        self._seen_changes: int | None = None
        self._failure: str | None = None
        self._has_written = False
        # SQLite's busy handler sleeps and is not fair, so this process's writers queue here instead.
        self._writers = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection on which each statement sees the latest commits."""
        with self.translating_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            read_only = getattr(error.orig, "sqlstate", None) == _POSTGRES_READ_ONLY
            if read_only:  # the primary was demoted, and a new connection may find its successor
                self.engine.dispose()
            is_damaged = type(error.orig) is sqlite3.DatabaseError
            if (
                isinstance(error, sa.exc.OperationalError)
                or error.connection_invalidated
                or read_only
                or is_damaged
            ):
                raise self._translate(error.orig) from None
            raise
        except (sa.exc.TimeoutError, sqlite3.DatabaseError) as error:
            raise self._translate(error) from None

    @contextmanager
    def write(self, exclusive: bool = True) -> Iterator[sa.Connection]:
        """A short transaction. Exclusive ones run one at a time across all processes, so a check
        followed by a write cannot race."""
        with self._writers, self.read() as connection:
            self._has_written = True
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif exclusive:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            try:
                yield connection
                connection.commit()
            finally:
                # Also after a failed commit, which may have taken effect with only its reply lost.
                if not connection.invalidated and connection.info.pop("changed", False):
                    self.generation += 1
        if self.file and self.file.has_long_log():
            with suppress(Unavailable, StorageFull):  # the transaction is stored all the same
                self._tend(self.file.checkpoint)

    def poll_changes(self) -> None:
        with self.read() as connection:
            count = connection.scalar(sa.select(changes.c.count))
        recovered = self._failure is not None
        self._failure = None
        if recovered or count != self._seen_changes:  # what was served during an outage may be stale
            self._seen_changes = count
            self.generation += 1

    def checkpoint_if_idle(self) -> None:
        """A commit is safe once it is in SQLite's log, so no request need wait for its copy to the file."""
        was_busy, self._has_written = self._has_written, False
        if self.file and not was_busy:
            with self.translating_errors():
                self.file.checkpoint()

    def require_room(self, n_bytes: int) -> None:
        """Refuse a large write early enough that a SQLite file can still be emptied."""
        if self.file and not self._has_room(self.file, n_bytes):
            self._tend(self.file.shrink_log)
            if not self._has_room(self.file, n_bytes):
                raise StorageFull

    def despite_full_disk(self, deletion: Callable[[], object]) -> None:
        """Run a deletion, with the reserved room if it needs that."""
        try:
            deletion()
        except StorageFull:
            if not self.file:
                raise
            with suppress(StorageFull):
                self._tend(self.file.checkpoint)
            self.file.release_reserve()
            deletion()

    def reclaim(self) -> None:
        """Give the room of what was deleted back to SQLite's disk."""
        if not (file := self.file):
            return
        has_shrunk = False
        while self._tend(file.release_pages):
            has_shrunk = True
            if file.has_long_log() or not self._has_room(file, sqlite.RESERVE_BYTES):
                with suppress(StorageFull):  # a smaller file may fit after the next round
                    self._tend(file.shrink_log)
        if has_shrunk:
            self._tend(file.shrink_log)
        file.restore_reserve()

    def queue_url(self) -> str:
        """DBOS needs the database's name in the URL, though libpq can find it elsewhere."""
        url = self.engine.url
        if not self.is_sqlite:
            with self.read() as connection:
                url = url.set(database=connection.scalar(sa.select(sa.func.current_database())))
        return url.render_as_string(hide_password=False)

    def _has_room(self, file: SqliteFile, n_bytes: int) -> bool:
        with self.read() as connection:
            return file.has_room(connection.connection.driver_connection, n_bytes)

    def _tend[T](self, chore: Callable[[], T]) -> T:
        """Work on the file, which takes its turn among this process's writers."""
        with self._writers, self.translating_errors():
            return chore()

    def _translate(self, cause: BaseException | None) -> ServiceError:
        reason = str(cause).partition("\n")[0]
        if reason != self._failure:
            self._failure = reason
            log.error("database failed", extra={"fields": {"reason": reason}})
        code = getattr(cause, "sqlite_errorcode", None) or getattr(cause, "sqlstate", None)
        if code in (*_SQLITE_FULL, _POSTGRES_FULL):
            return StorageFull()
        return Unavailable("database_unavailable", "The database cannot be reached. Try again shortly.")


def not_answering() -> Unavailable:
    return Unavailable("database_unavailable", "The database does not answer. Try again shortly.")


def note_change(connection: sa.Connection) -> None:
    """Tell every process that a reference may now mean something else."""
    connection.execute(changes.update().values(count=changes.c.count + 1))
    connection.info["changed"] = True


def _create_engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("unknown")
    options = {"hide_parameters": True, "pool_size": 5, "max_overflow": 10, "pool_timeout": BUSY_SECONDS}
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):  # the rest of a password, which errors about the host would show
            raise ServiceError(
                "invalid_database_url", "In OLSERVE_DATABASE_URL, write a password's @ as %40."
            )
        timeouts = {
            "connect_timeout": "3",
            "tcp_user_timeout": "10000",
            "keepalives_idle": "10",
            "keepalives_interval": "2",
        }
        url = url.set(
            drivername="postgresql+psycopg", query={**timeouts, **url.query, "client_encoding": "utf8"}
        )
        engine = sa.create_engine(url, pool_pre_ping=True, **options)
        sa.event.listen(engine, "connect", _configure_postgres)
    elif url.drivername == "sqlite" and url.database and url.database != ":memory:":
        path = Path(url.database).expanduser().absolute()
        url = url.set(database=str(path))
        engine = sa.create_engine(url, connect_args={"factory": sqlite.Connection}, **options)
    else:
        message = "Set OLSERVE_DATABASE_URL to sqlite:///path/to/file.db or postgresql://user@host/database."
        raise ServiceError("invalid_database_url", message)
    return engine


def _configure_postgres(connection: sa.engine.interfaces.DBAPIConnection, _record: object) -> None:
    # A frozen process must not keep the write lock, and the lock protects only reads of the latest commits.
    connection.cursor().execute(
        "SET idle_in_transaction_session_timeout = '15s';"
        f"SET lock_timeout = '{BUSY_SECONDS}s';"
        "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2;"
        "SET default_transaction_isolation = 'read committed'"
    )
    connection.commit()
