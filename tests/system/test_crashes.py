"""kill -9 at random moments, under load. `make crash-test` does it 100 times on each database."""

import io
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from olserve.storage import parts, tables
from olserve.storage.database import Database
from tests.system.harness import Node, Server, until

N_ROWS = 300_000  # enough for an upload to take several transactions


class Load:
    """A client that uploads, fits and deletes, retries each request, and notes what was acknowledged."""

    def __init__(self, api, content):
        self.api, self.content = api, content
        self.stop = threading.Event()
        self.datasets, self.models = set(), {}

    def run(self):
        while not self.stop.is_set():
            dataset, spare = (
                self.send("POST", "/v1/datasets", content=self.content).json()["id"] for _ in "12"
            )
            self.datasets.add(dataset)
            request = {"dataset": dataset, "formula": "y ~ x + z", "name": "m"}
            for wait in (5, 0, 0, 0, 0, 0, 0):
                model = self.send("POST", "/v1/models", wait, json=request).json()
                self.models[model["id"]] = model["version"]
            self.send("DELETE", f"/v1/datasets/{spare}")
            self.send("GET", f"/v1/models/{model['id']}", wait=60)  # so that the queue stays short

    def send(self, method, path, wait=0, **body):
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Prefer": f"wait={wait}"}

        def attempt():
            with suppress(httpx.TransportError):
                return self.api.request(method, path, headers=headers, **body)

        reply = until(attempt)
        return reply if method == "DELETE" and reply.status_code == 404 else reply.raise_for_status()


def test_what_was_acknowledged_survives_and_nothing_else_shows(
    launch, database_url, pytestconfig, monkeypatch
):
    x, z, noise = np.random.default_rng(0).normal(size=(3, N_ROWS))
    y = 1 + 2 * x - z + noise
    file = io.BytesIO()
    pq.write_table(pa.table({"x": x, "z": z, "y": y}), file)
    server, worker = (
        launch(Server, database_url, "--no-jobs"),
        launch(Node, database_url, "olserve", "worker"),
    )
    api, draw = server.ready(), random.Random(0)
    load = Load(api, file.getvalue())

    def listed(kind, **query):
        return api.get(f"/v1/{kind}", params={"limit": 10_000, **query}).json()["items"]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(load.run)
        try:
            for kill in range(pytestconfig.getoption("--kills")):
                tasks = worker.log.read_text().count("task ended")
                until(
                    lambda tasks=tasks: running.done() or worker.log.read_text().count("task ended") > tasks
                )
                victim = worker if kill % 2 else server
                time.sleep(draw.uniform(0, 0.1 if victim is worker else 1))
                victim.kill()
                victim.start()
                server.ready()
        finally:
            load.stop.set()
        running.result()

    until(
        lambda: all(model["status"] not in ("queued", "running") for model in listed("models")), seconds=300
    )
    models, expected = listed("models"), np.linalg.lstsq(np.column_stack([np.ones(N_ROWS), x, z]), y)[0]
    assert {model["id"]: model["version"] for model in models} == load.models
    assert len(set(load.models.values())) == len(models)
    for model in models:
        assert [each["estimate"] for each in model["coefficients"]] == pytest.approx(expected, rel=1e-10)
        assert api.get(f"/v1/models/{model['id']}/export").json()
    assert {dataset["id"] for dataset in listed("datasets")} == load.datasets
    for dataset in load.datasets:
        stored = pq.read_table(io.BytesIO(api.get(f"/v1/datasets/{dataset}/rows?format=parquet").content))
        assert np.array_equal(stored["y"], y)

    db = Database(database_url)
    monkeypatch.setattr(parts, "ORPHAN_SECONDS", 0)
    parts.sweep(db)
    with db.read() as connection:
        owned = sa.select(tables.resources.c.bundle)
        assert connection.scalars(sa.select(tables.parts.c.bundle).except_(owned)).all() == []
    db.engine.dispose()
