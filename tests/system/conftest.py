import pytest

from tests import postgres


@pytest.fixture
def database_url(new_database):
    with new_database() as url:
        yield url


@pytest.fixture
def launch(tmp_path):
    """`launch(Server, url, "--no-jobs")` starts a process that ends with the test."""
    nodes = []

    def start(kind, *arguments, **settings):
        nodes.append(kind(tmp_path / f"node-{len(nodes)}", *arguments, **settings))
        return nodes[-1]

    yield start
    for node in nodes:
        node.kill()


@pytest.fixture
def cluster():
    """A Postgres that the test may stop."""
    if not postgres.find_binaries():
        pytest.skip("Postgres is not installed")
    cluster = postgres.Cluster()
    yield cluster
    cluster.remove()
