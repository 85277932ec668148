"""Real workers on toy jobs, whose length and faults a test can choose. The API runs in this process."""

import os

import pytest
from starlette.testclient import TestClient

from olserve.jobs.execution import MAX_RETRIES
from olserve.main import create_app
from olserve.settings import Settings
from tests.system.harness import Node, until
from tests.toys import TOYS

NO_WAIT, WAIT = {"Prefer": "wait=0"}, {"Prefer": "wait=60"}


def api_on(url):
    app = create_app(Settings(database_url=url, admin_keys="", predict_keys=""), [TOYS])
    return TestClient(app, "http://localhost", client=("127.0.0.1", 50000))


@pytest.fixture
def start_worker(launch):
    return lambda url: launch(Node, url, "tests.toys", str(os.getpid()))


def test_chunks_spread_over_workers_and_survive_the_loss_of_one_and_of_the_database(cluster, start_worker):
    with api_on(cluster.url) as api:
        workers = [start_worker(cluster.url) for _ in range(2)]
        until(lambda: all("worker started" in worker.log.read_text() for worker in workers))
        pids = {worker.process.pid for worker in workers}
        until(
            lambda: set(api.post("/v1/lotterys", json={"chunks": 8, "seconds": 0.2}).json()["pids"]) == pids
        )

        location = api.post("/v1/lotterys", json={"chunks": 12, "seconds": 1}, headers=NO_WAIT).headers[
            "Location"
        ]
        until(lambda: api.get(location).json()["progress"] > 0.1)
        workers[0].kill()
        cluster.stop()
        cluster.start()
        done = api.get(location, headers={"Prefer": "wait=30"}).json()
        assert done["draws"] == api.post("/v1/lotterys", json={"chunks": 12, "small": True}).json()["draws"]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_a_job_that_keeps_killing_its_worker_fails_alone(database_url, start_worker):
    with api_on(database_url) as api:
        works = [{"fault": "deadly", "seconds": 0.1}, {"seconds": 1}]
        deadly, bystander = (
            api.post("/v1/chores", json=w, headers=NO_WAIT).headers["Location"] for w in works
        )
        worker = start_worker(database_url)
        for _ in range(1 + MAX_RETRIES):
            worker.process.wait(60)
            worker.start()
        assert api.get(deadly, headers=WAIT).json()["error"]["code"] == "worker_died"
        assert api.get(bystander, headers=WAIT).json()["status"] == "succeeded"
