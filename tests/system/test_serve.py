import json
import re
import resource
import shlex
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.system.harness import Node, Server, fit, is_gone, predict, until

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def test_the_demo_with_two_api_processes_prices_counts_and_dies_as_one(launch, database_url):
    server = launch(Server, database_url, "--demo", "--workers", "2")
    api = server.ready()
    line = until(lambda: re.search(r"^curl .*", server.log.read_text(), re.MULTILINE))[0]
    for _ in range(10):
        reply = subprocess.run([*shlex.split(line), "--noproxy", "*"], capture_output=True, check=True).stdout
        assert 131 < json.loads(reply)["predictions"][0]["value"] < 151  # the generator's median is 141
    for _ in range(4):
        metrics = api.get("/metrics", headers={"Connection": "close"}).text
        assert 'route="/v1/models/{ref}/predict",status="200"} 10.0' in metrics

    api.delete("/v1/models/demo/aliases/live")
    assert "demo@1" in api.get("/metrics").text
    api.delete("/v1/models/demo@1").raise_for_status()
    for _ in range(4):
        assert "demo@1" not in api.get("/metrics", headers={"Connection": "close"}).text

    server.job_worker().kill()
    assert (
        api.get(
            fit(api, headers={"Prefer": "wait=0"}).headers["Location"], headers={"Prefer": "wait=60"}
        ).json()["status"]
        == "succeeded"
    )

    family = server.process.children(recursive=True)
    server.process.kill()
    until(lambda: all(map(is_gone, family)), seconds=10)


def test_sigterm_lets_an_upload_end_and_stops_the_worker(launch, database_url):
    server = launch(Server, database_url)
    api, worker = server.ready(), server.job_worker()

    def body():
        yield b"area,price\n1,2\n"
        until(lambda: list(server.log.parent.glob("cache/uploads/*")))
        server.process.terminate()
        until(lambda: not any(each.status == "LISTEN" for each in server.process.net_connections()))
        yield b"2,4\n"

    assert api.post("/v1/datasets", content=body()).json()["n_rows"] == 2
    assert server.process.wait(30) == 0
    assert is_gone(worker)


def test_sigterm_answers_a_waiting_request_with_202(launch, database_url):
    server = launch(Server, database_url, "--no-jobs")
    api = server.ready()
    key = {"Idempotency-Key": "k"}
    dataset = fit(api).json()["dataset"]["id"]
    request = {"dataset": dataset, "formula": "price ~ area"}
    api.post("/v1/models", json=request, headers=key | {"Prefer": "wait=0"})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.post, "/v1/models", json=request, headers=key | {"Prefer": "wait=80"})
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        server.process.terminate()
        assert waiting.result(20).status_code == 202


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_is_a_clear_error_and_passes(launch, database_url):
    server = launch(Server, database_url, "--no-jobs")
    api = server.ready()
    fit(api)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
    for rows in (2, 100_000):  # the first fails in the database, and the second on its way there
        refused = api.post("/v1/datasets", content=b"a,b\n" + b"1,2\n" * rows)
        assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")
    assert predict(api).is_success
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert len(api.get("/v1/datasets").json()["items"]) == 1
    assert fit(api).json()["version"] == 2


def test_a_cache_folder_that_cannot_be_written_stops_neither_uploads_nor_jobs(launch, database_url):
    server = launch(Server, database_url, cache_dir="/dev/null/cache")
    api = server.ready()
    location = fit(api, headers={"Prefer": "wait=0"}).headers["Location"]
    assert api.get(location, headers={"Prefer": "wait=80"}).json()["status"] == "succeeded"
    server.process.terminate()
    assert server.process.wait(30) == 0


def test_a_database_from_a_newer_release_is_refused(launch, database_url):
    with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    node = launch(Node, database_url, "olserve", "serve")
    assert node.process.wait(30) == 1
    assert "newer release" in node.log.read_text()
    assert "Traceback" not in node.log.read_text()
