"""A real scheduler and two workers, each a process on loopback."""

import os

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.system.harness import Node, Server, until
from tests.system.links.asking import assert_same_reply, link, post, read_folder, refusal, upload
from tests.system.links.conftest import free_port

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
PRELOAD = "--preload", "olserve.links.cluster"
N_COPIES = 100


@pytest.fixture(scope="module")
def dask(start, sources):
    address = f"tcp://127.0.0.1:{free_port()}"
    scheduler = start(Node, "dask", "scheduler", "--port", address.rpartition(":")[2], *LOOPBACK, *PRELOAD)
    workers = [
        start(Node, "dask", "worker", address, "--nthreads", "1", "--no-nanny", *LOOPBACK, *PRELOAD)
        for _ in "12"
    ]
    server = start(Server, sources=sources, dask_scheduler=address)
    with distributed.Client(address, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield server.ready(), client, scheduler, workers


@pytest.fixture(scope="module")
def long(dask, lake):
    """A dataset of many partitions, and the slope of its price on its area."""
    random = np.random.default_rng(0)
    area = random.uniform(20, 200, 1000)
    price = 3 * area + random.normal(0, 50, 1000)
    (folder := lake / "long").mkdir()
    pq.write_table(pa.table({"area": area, "price": price}), folder / "0.parquet")
    for number in range(1, N_COPIES):
        os.link(folder / "0.parquet", folder / f"{number}.parquet")
    return link(dask[0], "long")["id"], np.polyfit(area, price, 1)[0]


def n_tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def begin_fit(api, client, dataset):
    """Returns once each worker has done some of it."""
    before = n_tasks_done(client)
    request = {"dataset": dataset, "formula": "price ~ area", "covariance": "HC0"}
    job = api.post("/v1/models", json=request, headers={"Prefer": "wait=0"}).json()["id"]
    until(lambda: all(n > before[worker] + 5 for worker, n in n_tasks_done(client).items()))
    return f"/v1/models/{job}"


def ended(api, job):
    return until(lambda: (found := api.get(job).json())["status"] not in ("queued", "running") and found)


def test_a_fit_on_two_workers_equals_the_uploaded_one(dask, lake):
    api, client, *_ = dask
    pair = link(api, "listings"), upload(api, read_folder(lake / "listings"))
    request = {
        "formula": "log(price) ~ ns(area, 3) + zone + rating | owner",
        "cluster": ["host"],
        "weights": "nights",
    }
    assert_same_reply(*(post(api, "models", dataset=each["id"], **request) for each in pair))
    assert all(n_tasks_done(client).values())
    steps = [{"op": "aggregate", "by": ["owner"], "columns": {"price": "mean(price)"}}]
    assert_same_reply(*(post(api, f"datasets/{each['id']}/derive", steps=steps) for each in pair))
    status, code, detail = refusal(api, "models", dataset=pair[0]["id"], formula="price ~ log(nights)")
    assert (status, code) == (422, "not_finite") and "position 9" in detail


def test_cancelling_stops_the_tasks(dask, long):
    api, client, *_ = dask
    before = sum(n_tasks_done(client).values())
    job = begin_fit(api, client, long[0])
    until(lambda: api.get(job).json()["progress"] > 0)
    assert api.post(f"{job}/cancel").json()["status"] == "cancelled"
    until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.clients)) <= 2)
    assert sum(n_tasks_done(client).values()) - before < 2 * N_COPIES


def test_a_lost_worker_costs_only_time(dask, long):
    api, client, _, workers = dask
    job = begin_fit(api, client, long[0])
    workers[0].kill()
    assert api.get(job).json()["status"] == "running"
    model = ended(api, job)
    assert model["fit"]["n_obs"] == 1000 * N_COPIES
    assert model["coefficients"][1]["estimate"] == pytest.approx(long[1], rel=1e-12)


def test_a_lost_scheduler_is_a_clear_error(dask, long):
    api, client, scheduler, _ = dask
    job = begin_fit(api, client, long[0])
    client.close()
    scheduler.kill()
    assert ended(api, job)["error"]["code"] == "cluster_unreachable"
    status, code, detail = refusal(api, "models", dataset=long[0], formula="price ~ area")
    assert (status, code) == (503, "cluster_unreachable") and "OLSERVE_DASK_SCHEDULER" in detail
