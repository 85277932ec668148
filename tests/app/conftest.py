"""`client` is the whole service on an emptied database, once on SQLite and once on Postgres.

A real worker process runs its jobs. `-k sqlite` halves a run. `make_client(admin_keys="k")` changes
settings, `idle_client` has no worker, and `context` is what service functions take.
"""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from olserve.main import create_app
from olserve.registry import FEATURES
from olserve.settings import Settings
from olserve.storage import tables
from olserve.storage.database import Database
from olserve.storage.migrate import migrate


@pytest.fixture(scope="session")
def database_url(new_database, tmp_path_factory, pytestconfig):
    with new_database() as url:
        db = Database(url)
        migrate(db)
        db.engine.dispose()
        settings = {"DATABASE_URL": url, "CACHE_DIR": tmp_path_factory.mktemp("worker"), "LOG_LEVEL": "error"}
        environment = os.environ | {f"OLSERVE_{name}": str(value) for name, value in settings.items()}
        command = [sys.executable, "-m", "tests.toys", str(os.getpid()), "--all-features"]
        with subprocess.Popen(command, env=environment, cwd=pytestconfig.rootpath) as worker:
            yield url
            worker.kill()


@pytest.fixture
def make_client(database_url, tmp_path):
    db = Database(database_url)
    with db.write() as connection:
        for table in (
            tables.aliases,
            tables.uses,
            tables.resources,
            tables.names,
            tables.parts,
            tables.loose_bundles,
        ):
            connection.execute(table.delete())
    db.engine.dispose()

    def make(features=FEATURES, address="127.0.0.1", **settings):
        defaults = {
            "database_url": database_url,
            "cache_dir": tmp_path / "cache",
            "admin_keys": "",
            "predict_keys": "",
        }
        app = create_app(Settings(**defaults | settings), features)
        return stack.enter_context(TestClient(app, "http://localhost", client=(address, 50000)))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def client(make_client):
    return make_client()


@pytest.fixture
def idle_client(new_database, make_client):
    with new_database() as url:
        yield make_client(database_url=url)


@pytest.fixture
def context(client):
    return client.app.state.context
