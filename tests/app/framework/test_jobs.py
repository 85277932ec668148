import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

NO_WAIT, WAIT = {"Prefer": "wait=0"}, {"Prefer": "wait=30"}
both_ways = pytest.mark.parametrize("small", [True, False])


def start(client, kind="chores", **work):
    reply = client.post(f"/v1/{kind}", json=work, headers=NO_WAIT)
    assert reply.status_code == 202
    return reply.headers["Location"]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@both_ways
def test_small_work_runs_in_the_request_and_the_rest_in_a_worker(client, small):
    reply = client.post("/v1/chores", json={"small": small})
    done = reply.json()
    assert (reply.status_code, done["status"], done["progress"], done["error"]) == (201, "succeeded", 1, None)
    assert (done["pids"] == [os.getpid()]) == small
    assert client.get(reply.headers["Location"]).json() == done


def test_no_wait_is_202_even_for_small_work_and_get_can_wait(client):
    location = start(client, small=True, name="a", seconds=0.2)
    assert client.get(location).json()["version"] == 1
    assert client.get(location, headers=WAIT).json()["status"] == "succeeded"


def test_work_that_outlasts_the_wait_is_202(client):
    reply = client.post("/v1/chores", json={"seconds": 30}, headers={"Prefer": "respond-async, wait=0.1"})
    assert reply.status_code == 202
    assert reply.json()["status"] in ("queued", "running")


@both_ways
def test_a_failure_within_the_wait_is_the_problem_and_leaves_no_trace(client, small):
    reply = client.post("/v1/chores", json={"name": "a", "small": small, "fault": "input"})
    assert (reply.status_code, reply.json()["code"]) == (422, "bad_toy")
    assert client.get("/v1/chores").json()["items"] == []
    assert client.post("/v1/chores", json={"name": "a", "small": small}).json()["version"] == 1


@both_ways
def test_a_bug_is_a_500_that_reveals_nothing(client, small):
    reply = client.post("/v1/chores", json={"small": small, "fault": "bug"})
    assert (reply.status_code, reply.json()["code"]) == (500, "internal_error")
    assert "secret" not in reply.text


def test_a_later_failure_is_recorded_and_frees_what_it_used(client):
    client.post("/v1/notes?name=n", content=b"x")
    failed = client.get(start(client, note="n", fault="input"), headers=WAIT).json()
    assert (failed["status"], failed["error"]["code"]) == ("failed", "bad_toy")
    assert client.delete("/v1/notes/n").status_code == 204


@pytest.mark.parametrize("kind", ["chores", "lotterys"])
def test_cancelling_stops_the_work(client, tmp_path, kind):
    trace = tmp_path / "trace"
    location = start(client, kind, seconds=20, chunks=3, trace=str(trace))
    until(lambda: client.get(location).json()["progress"] > 0)
    assert client.post(f"{location}/cancel").json()["status"] == "cancelled"
    time.sleep(0.6)
    size = trace.stat().st_size
    time.sleep(0.2)
    assert trace.stat().st_size == size
    assert client.get(location).json()["status"] == "cancelled"


def test_cancelling_finished_work_changes_nothing(client):
    done = client.post("/v1/chores", json={"small": True}).json()
    assert client.post(f"/v1/chores/{done['id']}/cancel").json() == done


@pytest.mark.parametrize("chunks", [0, 1, 7])
def test_chunks_give_the_same_result_in_the_request_and_on_workers(client, chunks):
    here, there = (
        client.post("/v1/lotterys", json={"chunks": chunks, "small": s}).json() for s in (True, False)
    )
    assert len(set(here["draws"])) == chunks
    assert there["draws"] == here["draws"]


def test_a_failing_chunk_fails_the_job(client):
    assert client.post("/v1/lotterys", json={"chunks": 4, "fault": "input"}).json()["code"] == "bad_toy"


@both_ways
def test_work_can_create_a_resource_which_it_then_uses(client, small):
    chore = client.post("/v1/chores", json={"small": small, "creates": "note", "name": "n"}).json()
    assert client.get("/v1/notes/n@1").json()["id"] == chore["created"]["id"]
    assert client.get("/v1/notes/n/content").content == b"new"
    assert chore["id"] in client.delete("/v1/notes/n").json()["detail"]
    assert client.delete(f"/v1/chores/{chore['id']}").status_code == 204
    assert client.delete("/v1/notes/n").status_code == 204


@both_ways
def test_simultaneous_retries_make_one_resource(client, small):
    def post(seconds):
        return client.post(
            "/v1/chores", json={"small": small, "seconds": seconds}, headers={"Idempotency-Key": "k"}
        )

    with ThreadPoolExecutor(6) as pool:
        assert len({reply.json()["id"] for reply in pool.map(post, [0.05] * 6)}) == 1
    assert len(client.get("/v1/chores").json()["items"]) == 1
    assert post(0).json()["code"] == "idempotency_key_reused"


def test_without_a_worker_jobs_stay_queued_up_to_the_limit(new_database, make_client):
    with new_database() as url:
        client = make_client(database_url=url, max_queued_jobs=2)
        first, _ = start(client), start(client)
        assert client.get(first, headers={"Prefer": "wait=0.1"}).json()["status"] == "queued"
        refused = client.post("/v1/chores", json={})
        assert (refused.status_code, refused.json()["code"]) == (429, "queue_full")
        assert "Retry-After" in refused.headers
        assert 'olserve_queue_jobs{status="queued"} 2.0' in client.get("/metrics").text
        assert client.post("/v1/chores", json={"small": True}).status_code == 201
        assert client.delete(first).status_code == 204
        start(client)
