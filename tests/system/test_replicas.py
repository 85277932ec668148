from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from olserve.errors import ServiceError
from olserve.storage.database import Database
from olserve.storage.migrate import migrate_if_needed
from tests.postgres import scratch_database
from tests.system.harness import Node, Server, fit, predict, until


def test_replicas_agree_and_outlast_their_database(launch, cluster):
    url = cluster.url.replace("@", ":hunter2@")
    servers = [launch(Server, url, "--no-jobs") for _ in range(2)]  # both find it unmigrated
    one, other = (server.ready() for server in servers)
    with ThreadPoolExecutor(10) as pool:
        versions = [reply.json()["version"] for reply in pool.map(fit, [one, other] * 5)]
    assert sorted(versions) == list(range(1, 11))

    assert predict(other).json()["model"]["version"] == 1
    one.put("/v1/models/m@2/aliases/live")
    until(lambda: predict(other).json()["model"]["version"] == 2, seconds=2)
    assert predict(other, "m@1").is_success
    one.delete("/v1/models/m@1")
    until(lambda: predict(other, "m@1").status_code == 404, seconds=2)

    price = predict(other).json()
    assert predict(one).json() == price
    one.put("/v1/models/m@3/aliases/next")  # so that it would look up what 'm' now means
    with cluster.frozen():
        for api in (one, other):
            assert predict(api, timeout=20).json() == price
    cluster.stop()
    assert predict(other, "m@live").json() == predict(other, "m@2").json() == price
    for reply in (other.get("/ready"), other.get("/v1/models"), predict(other, "unloaded")):
        assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
        assert "Retry-After" in reply.headers
        assert "hunter2" not in reply.text and str(cluster.folder) not in reply.text
    late = launch(Server, url, "--no-jobs")
    assert late.process.wait() != 0
    assert not any("hunter2" in server.log.read_text() for server in (*servers, late))
    assert predict(other).json() == price
    assert other.get("/health").is_success
    assert "olserve_database_up 0.0" in other.get("/metrics").text
    cluster.start()
    assert fit(other).json()["version"] == 11


def test_a_database_that_is_not_utf8_is_refused_at_start(postgres_server):
    for encoding in ("LATIN1", "SQL_ASCII"):
        with scratch_database(postgres_server, f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0") as url:
            db = Database(url)
            with pytest.raises(ServiceError, match=f"encoding is {encoding}, and olserve needs UTF-8"):
                migrate_if_needed(db)
            db.engine.dispose()


def test_a_study_is_cancelled_and_resumed_across_replicas_that_find_their_database_by_pgdatabase(
    launch, cluster, monkeypatch
):
    monkeypatch.setenv("PGDATABASE", "template1")
    url = cluster.url.replace("/postgres?", "/?")
    servers = [launch(Server, url, "--no-jobs") for _ in range(2)]
    worker = launch(Node, url, "olserve", "worker")
    one, other = (server.ready() for server in servers)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 20))).add_prefix("x")
    dataset = one.post("/v1/datasets", content=noise.to_parquet()).json()["id"]
    one.post("/v1/models", json={"dataset": dataset, "formula": "x0 ~ .", "name": "m"}).raise_for_status()

    def under_way(resamples):
        study = {"model": "m", "method": "bootstrap", "resamples": resamples}
        location = one.post("/v1/validations", json=study, headers={"Prefer": "wait=0"}).headers["Location"]
        until(lambda: other.get(location).json()["progress"] > 0.06)
        return location

    cancelled = under_way(10_000)
    assert other.post(f"{cancelled}/cancel").json()["status"] == "cancelled"
    resumed = under_way(2000)
    worker.kill()
    servers[0].kill()
    assert other.get(resumed).json()["status"] == "running"
    worker.start()
    assert other.get(resumed, headers={"Prefer": "wait=80"}).json()["status"] == "succeeded"
    assert other.get(cancelled).json()["status"] == "cancelled"
