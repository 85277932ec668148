"""One real server for all these tests. It holds `homes`, and `price ~ area` as `price`.

Expected values are R's, for this table.
"""

import pytest

import olserve
from tests.system.harness import Server

HOMES = b"""area,beds,zone,price
30,1,a,70
45,1,b,104
50,2,c,131
62,3,a,150
70,2,b,158
85,2,c,196
90,4,a,210
110,3,b,251
"""


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    server = Server(folder / "server", f"sqlite:///{folder}/olserve.db")
    try:
        yield str(server.ready().base_url)
    finally:
        server.kill()


@pytest.fixture(scope="session")
def client(url):
    with olserve.Client(url) as client:
        client.fit(client.upload(HOMES, "homes"), "price ~ area", name="price")
        yield client
