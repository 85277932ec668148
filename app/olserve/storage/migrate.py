"""Creating and upgrading the schema: ours with Alembic, and the job queue's with DBOS."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config
lazy from dbos import DBOS

from olserve.errors import ServiceError
from olserve.storage.database import PAGE_BYTES, Database

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the migrations inside the package; a checkout has them at its root.
_SCRIPTS = (
    _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"
)


def migrate_if_needed(db: Database) -> None:
    """Skips importing Alembic and DBOS, a second of every start, when the schema is current."""
    with _prepared(db):
        if _revision(db) != _known_revisions()[-1]:
            _upgrade(db)


def migrate(db: Database) -> None:
    with _prepared(db):
        _revision(db)
        _upgrade(db)


def _upgrade(db: Database) -> None:
    # The queue's schema goes first, so that a current revision of ours vouches for both.
    # Moving to a new series of DBOS therefore takes a revision.
    DBOS.migrate(db.engine.url.render_as_string(hide_password=False))
    config = Config()
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    with db.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def _known_revisions() -> list[str]:
    return sorted(script.name.partition("_")[0] for script in (_SCRIPTS / "versions").glob("*.py"))


def _revision(db: Database) -> str | None:
    with db.read() as connection:
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in _known_revisions():
        raise ServiceError(
            "newer_database",
            f"The database has schema {revision}, from a newer release of olserve; this one knows up to "
            f"{_known_revisions()[-1]}. Upgrade olserve, or restore a backup made with this release.",
        )
    return revision


@contextmanager
def _prepared(db: Database) -> Iterator[None]:
    """Make a SQLite file private and put it in WAL mode, which does not wait for a rival as writes do."""
    if not db.is_sqlite:
        yield
        return
    path = Path(str(db.engine.url.database))
    path.parent.mkdir(parents=True, exist_ok=True)
    # The lock is on the folder: closing a second handle on the file would drop SQLite's own locks.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not path.exists():
            path.touch(mode=0o600)
        with db.read() as connection:
            connection.exec_driver_sql(f"PRAGMA page_size = {PAGE_BYTES}")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        yield
    finally:
        os.close(folder)
