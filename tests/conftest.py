import os
from contextlib import nullcontext
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server on which tests may create databases."""
    from tests import postgres

    if url := os.environ.get("OLSERVE_TEST_POSTGRES_URL"):
        yield url
        return
    if not postgres.find_binaries():
        pytest.skip("Postgres is not installed, and OLSERVE_TEST_POSTGRES_URL is not set")
    cluster = postgres.Cluster()
    yield cluster.url
    cluster.remove()


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def new_database(backend, request, tmp_path_factory):
    """`with new_database() as url` gives an empty database."""
    if backend == "postgres":
        from tests.postgres import scratch_database

        server = request.getfixturevalue("postgres_server")
        return lambda: scratch_database(server)
    return lambda: nullcontext(f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/olserve.db")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="processes that the crash test kills, per database")
    parser.addoption("--examples", type=int, default=4, help="scales the requests that Schemathesis sends")
