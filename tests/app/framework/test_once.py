"""Heavy reads that several clients ask for, on a real socket, so that the clients can leave."""

import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi import Request

from olserve.feature import Feature
from olserve.main import create_app
from olserve.settings import Settings
from olserve.web.routing import api_router
from olserve.web.threads import compute_once
from tests.system.harness import until
from tests.toys import TOYS


class Reports:
    """Each is held up until `may_end` is set."""

    def __init__(self):
        self.asked = []
        self.started = []
        self.may_end = threading.Event()
        self.router = api_router("reports")
        self.router.get("/reports/{name}")(self.get)

    async def get(self, request: Request, name: str):
        self.asked.append(request)
        return await compute_once(request, name, lambda: self.write(name))

    def write(self, name):
        self.started.append(name)
        self.may_end.wait(60)
        return name.upper()


@pytest.fixture
def reports(tmp_path):
    reports = Reports()
    settings = Settings(
        database_url=f"sqlite:///{tmp_path}/olserve.db", cache_dir=tmp_path, admin_keys="", predict_keys=""
    )
    server = uvicorn.Server(
        uvicorn.Config(create_app(settings, [TOYS, Feature(reports.router)]), log_config=None)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reports.address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield reports
        reports.may_end.set()
        server.should_exit = True
        thread.join()


def test_a_report_runs_once_starves_no_upload_and_is_skipped_if_all_have_left(reports):
    def ask(name):
        n_asked = len(reports.asked)
        connection = socket.create_connection(reports.address, timeout=30)
        connection.sendall(f"GET /reports/{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        until(lambda: len(reports.asked) > n_asked)
        return connection

    busy = [ask(name) for name in "aaaabcd"]
    until(lambda: len(reports.started) == 4)
    for connection in (*busy, ask("e")):
        connection.close()

    with ask("a") as patient, ask("f") as last:
        assert (
            httpx.post("http://{}:{}/v1/notes".format(*reports.address), trust_env=False).status_code == 201
        )
        reports.may_end.set()
        until(lambda: patient.recv(65536).endswith(b'"A"'))
        until(lambda: last.recv(65536).endswith(b'"F"'))
    assert sorted(reports.started) == list("abcdf")
