"""What slow, silent and greedy clients can cost a real server."""

import json
import socket
import time
from contextlib import ExitStack, suppress

import pandas as pd
import pytest

import olserve_core
from tests.system.harness import Server, fit, predict, until

MIB = 1 << 20
STALL_SECONDS = 1
PREDICT = b"POST /v1/models/m/predict HTTP/1.1\r\nHost: localhost\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounds")
    limits = {"stall_seconds": STALL_SECONDS, "max_buffered_bytes": 16 * MIB, "model_cache_bytes": 20 * MIB}
    server = Server(folder / "node", f"sqlite:///{folder}/olserve.db", "--no-jobs", **limits)
    try:
        fit(server.ready()).raise_for_status()
        predict(server.api).raise_for_status()
        yield server
        assert '"level": "error"' not in server.log.read_text()
    finally:
        server.kill()


@pytest.fixture
def send(server):
    """Opens a connection, and sends these bytes on it."""

    def open_and_send(data):
        address = (server.api.base_url.host, server.api.base_url.port)
        connection = stack.enter_context(socket.create_connection(address, timeout=30))
        connection.sendall(data)
        return connection

    with ExitStack() as stack:
        yield open_and_send


def status_of(connection):
    return int(connection.recv(65536).split()[1])


def wait_for_end(connection):
    with suppress(ConnectionResetError):
        while connection.recv(65536):
            pass


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (lambda: HEALTH + b"X: " + b"a" * (37 * MIB), 431),
        (lambda: HEALTH + b"X: a\r\n" * 20_000 + b"\r\n", 431),
        (lambda: b"GET /" + b"a" * MIB, 431),
        (lambda: HEALTH + b"X: " + b"a" * 60_000 + b"\r\n\r\n", 200),
        (lambda: b"nonsense\r\n\r\n", 400),
        (lambda: b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
    ],
)
def test_a_head_is_refused_once_it_passes_its_limit(send, head, status):
    assert status_of(send(head())) == status


def test_endless_trailers_and_pipelines_are_cut_off(send):
    for flood in (
        PREDICT + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX: " + b"a" * (37 * MIB),
        (HEALTH + b"\r\n") * MIB,
    ):
        with pytest.raises(ConnectionError):
            send(flood)


def test_connections_that_stall_are_dropped_and_an_idle_one_is_kept(server, send):
    idle = send(HEALTH + b"\r\n")
    assert status_of(idle) == 200
    stalls = [b"", b"POST /v1/da", HEALTH + b"\r\n" + HEALTH, PREDICT + b"Content-Length: 9\r\n\r\n{"]
    connections = [send(start) for start in stalls * 25]

    assert predict(server.api).is_success
    for connection in connections:
        wait_for_end(connection)
    idle.sendall(HEALTH + b"\r\n")
    assert status_of(idle) == 200


def test_a_head_cannot_be_dripped(send):
    connection = send(HEALTH + b"X: ")
    with pytest.raises(ConnectionError):
        for _ in range(300):
            connection.sendall(b"a")
            time.sleep(0.1)


def test_a_reply_that_is_never_read_is_dropped(server, send):
    body = json.dumps({"columns": {"area": [40] * 100_000}, "explain": True}).encode()
    connection = send(PREDICT + b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    assert status_of(connection) == 200
    port = connection.getsockname()[1]
    until(lambda: not any(each.raddr[1:] == (port,) for each in server.process.net_connections()), seconds=30)


def test_a_slow_live_upload_goes_on(server):
    def lines():
        yield b"a,b\n"
        for _ in range(8):
            time.sleep(STALL_SECONDS / 4)
            yield b"1,2\n"

    assert server.api.post("/v1/datasets", content=lines()).json()["n_rows"] == 8


def test_large_bodies_share_a_cap_and_leave_room_for_small_ones(server, send):
    row = b'{"rows": [{"area": 40}]}'

    def priced(n_bytes):
        return server.api.post("/v1/models/m/predict", content=row.ljust(n_bytes))

    holders = []

    def refusal():
        """Whichever body passes the cap is refused, so the holder must have arrived first."""
        holders.append(send(PREDICT + b"Content-Length: %d\r\n\r\n" % (200 * MIB) + b" " * (11 * MIB)))
        time.sleep(0.1)
        return (reply := priced(4 * MIB)).is_error and reply

    refused = until(refusal, seconds=30)
    assert (refused.status_code, refused.json()["code"]) == (429, "buffers_full")
    assert "Retry-After" in refused.headers
    assert priced(MIB).is_success
    for holder in holders:
        wait_for_end(holder)
    assert priced(20 * MIB).is_success


def test_the_model_cache_bounds_memory_when_models_pool_many_levels(server):
    api = server.api
    rows = [(n % 97, f"host-{max(n, 100):08}", n % 97 + n % 5) for n in range(50_100)]
    listings = pd.DataFrame(rows, columns=["area", "host", "price"])
    document = olserve_core.dump_model(olserve_core.fit("price ~ area + pool(host)", listings))
    models = [api.post("/v1/models/import", content=document).json()["id"] for _ in range(16)]

    before = server.process.memory_info().rss
    for model in models:
        row = {"area": 40, "host": "host-00000100"}
        assert api.post(f"/v1/models/{model}/predict", json={"rows": [row]}).is_success
    assert server.process.memory_info().rss - before < 50 * MIB  # unbounded, each takes 9 MiB
