import sqlite3
import threading
from contextlib import closing

import pytest

from olserve.storage import sqlite
from olserve.storage.database import Database
from olserve.storage.migrate import migrate
from olserve.storage.tables import changes


@pytest.fixture
def db(tmp_path):
    db = Database(f"sqlite:///{tmp_path}/olserve.db")
    yield db
    db.engine.dispose()


def test_the_releases_with_the_wal_reset_bug_are_known():
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    faulty = [(3, 40, 1), (3, 44, 5), (3, 45, 3), (3, 46, 1), (3, 50, 6), (3, 51, 2)]
    assert list(filter(sqlite.has_wal_reset_bug, fixed + faulty)) == faulty


def test_with_that_bug_a_checkpoint_waits_for_the_write_lock(db, monkeypatch):
    migrate(db)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 46, 1))
    checkpoint = threading.Thread(target=db.file.checkpoint)
    with db.write() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        connection.execute(changes.update().values(count=77))
        checkpoint.start()
        checkpoint.join(0.3)
        assert checkpoint.is_alive()
    checkpoint.join()
    copy = db.file.path.with_name("without-its-log.db")
    copy.write_bytes(db.file.path.read_bytes())
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT count FROM changes").fetchone() == (77,)


def test_the_log_stays_short_under_writes_that_never_pause(db, monkeypatch):
    monkeypatch.setattr(sqlite, "LONGEST_LOG", 1 << 20)
    migrate(db)
    with db.write() as connection:
        connection.exec_driver_sql("CREATE TABLE filler (data)")
    for _ in range(20):
        with db.write() as connection:
            connection.exec_driver_sql("INSERT INTO filler VALUES (zeroblob(300000))")
    assert db.file.path.with_name("olserve.db-wal").stat().st_size < 2 << 20


def test_migrating_lets_an_older_file_give_room_back(db):
    with closing(sqlite3.connect(db.file.path)) as connection:
        connection.executescript("CREATE TABLE filler AS SELECT zeroblob(9000000)")
    migrate(db)
    with db.write() as connection:
        connection.exec_driver_sql("DELETE FROM filler")
    db.reclaim()
    assert db.file.path.stat().st_size < 2 << 20
