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
from olserve.storage.database import Database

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
        if db.file:
            with db.translating_errors():
                db.file.allow_shrinking()


def _upgrade(db: Database) -> None:
    # The queue's schema goes first, so that a current revision of ours vouches for both.
    # Moving to a new series of DBOS therefore takes a revision.
    DBOS.migrate(db.queue_url())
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
    """Refuse a Postgres that cannot hold all text. Set a SQLite file up, one process at a time."""
    if not db.file:
        _require_utf8(db)
        yield
        return
    db.file.path.parent.mkdir(parents=True, exist_ok=True)
    # The lock is on the folder: closing a second handle on the file would drop SQLite's own locks.
    folder = os.open(db.file.path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with db.translating_errors():
            db.file.initialise()
        yield
    finally:
        os.close(folder)


def _require_utf8(db: Database) -> None:
    with db.read() as connection:
        encoding = connection.scalar(sa.text("SHOW server_encoding"))
    if encoding != "UTF8":
        raise ServiceError(
            "database_encoding",
            f"The database's encoding is {encoding}, and olserve needs UTF-8. "
            "Make one with: createdb --encoding=UTF8 --template=template0 NAME",
        )
