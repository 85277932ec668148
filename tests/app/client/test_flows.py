"""Retries, waits and batches, against scripted replies."""

import asyncio
import json
import subprocess
import sys

import httpx
import pytest

import olserve
from olserve.client import batches, flows

MODEL = {"id": "model_1", "name": "m", "version": 1, "status": "succeeded", "progress": 1}
RUNNING = MODEL | {"status": "running", "progress": 0.5}


def problem(status, code, headers=None, **members):
    body = {"status": status, "code": code, "detail": "Why.", **members}
    headers = {"Content-Type": "application/problem+json", **(headers or {})}
    return httpx.Response(status, json=body, headers=headers)


class Script:
    """Answers each request with the next reply, or raises it."""

    def __init__(self, kind, pauses, replies, **options):
        self.replies, self.requests, self.pauses = list(replies), [], pauses
        self.client = kind("http://localhost", transport=httpx.MockTransport(self.answer), **options)

    def answer(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return reply if isinstance(reply, httpx.Response) else httpx.Response(200, json=reply)

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self.client, name)(*arguments, **options)
            return asyncio.run(result) if asyncio.iscoroutine(result) else result

        return call

    @property
    def calls(self):
        return [f"{request.method} {request.url.raw_path.decode()}" for request in self.requests]


@pytest.fixture(params=[olserve.Client, olserve.AsyncClient])
def script(request, monkeypatch):
    pauses, pause = [], flows.Pause
    monkeypatch.setattr(flows, "Pause", lambda seconds: pauses.append(seconds) or pause(0))
    return lambda *replies, **options: Script(request.param, pauses, replies, **options)


def test_a_retry_keeps_its_key_and_honours_retry_after(script):
    busy = problem(429, "queue_full", {"Retry-After": "7"})
    server = script(httpx.ReadError("lost"), busy, problem(503, "unavailable"), MODEL, MODEL)
    assert server.fit("d", "y ~ x").ref == "m@1"
    server.fit("d", "y ~ x")
    *retried, fresh = (request.headers["Idempotency-Key"] for request in server.requests)
    assert len(retried) == 4 and len(set(retried)) == 1 and fresh not in retried
    assert 7 <= server.pauses[1] < 8


def test_a_retried_upload_sends_the_whole_file_again(script, tmp_path):
    content, shares = b"x\n" + b"1\n" * 800_000, []
    (tmp_path / "x.csv").write_bytes(content)
    server = script(problem(503, "unavailable"), MODEL)
    server.upload(tmp_path / "x.csv", progress=shares.append)
    assert [request.content for request in server.requests] == [content, content]
    assert 0 < shares[0] < shares[-1] == 1


def test_a_refusal_is_raised_at_once(script):
    server = script(problem(422, "bad_formula", position=4))
    with pytest.raises(olserve.Problem) as raised:
        server.fit("d", "y ~")
    failure = raised.value
    assert (failure.code, failure.status, failure.detail) == ("bad_formula", 422, "Why.")
    assert failure.json["position"] == 4


def test_retries_end(script):
    server = script(*[httpx.ConnectError("refused")] * 3, retries=2)
    with pytest.raises(olserve.Problem, match="http://localhost") as raised:
        server.schema("m")
    assert (raised.value.code, raised.value.status, len(server.pauses)) == ("unreachable", None, 2)


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_kind_of_server_is_named_as_the_cause(script, status):
    with pytest.raises(olserve.Problem, match="Check the URL"):
        script(httpx.Response(status, html="<p>Hello")).fit("d", "y ~ x")


def test_a_job_is_followed_through_a_restart(script):
    shares = []
    server = script(RUNNING | {"progress": 0}, *[httpx.ConnectError("refused")] * 8, RUNNING, MODEL)
    assert server.fit("d", "y ~ x", progress=shares.append).status == "succeeded"
    assert shares == [0, 0.5, 1]


@pytest.mark.parametrize(("status", "code"), [("failed", "no_rows"), ("cancelled", "cancelled")])
def test_a_job_that_ends_badly_raises(script, status, code):
    error = {"status": 422, "code": "no_rows", "detail": "Why."}
    with pytest.raises(olserve.Problem) as raised:
        script(RUNNING, MODEL | {"status": status, "error": error}).fit("d", "y ~ x")
    assert raised.value.code == code


def test_an_interruption_before_the_reply_still_finds_and_cancels_the_job(script):
    server = script(asyncio.CancelledError(), RUNNING, MODEL | {"status": "cancelled"})
    with pytest.raises(asyncio.CancelledError):
        server.fit("d", "y ~ x")
    assert server.calls == ["POST /v1/models", "POST /v1/models", "POST /v1/models/model_1/cancel"]
    assert len({request.headers["Idempotency-Key"] for request in server.requests[:2]}) == 1


def test_a_retried_delete_cannot_reach_an_earlier_version(script):
    server = script(MODEL, httpx.ReadError("lost"), problem(404, "not_found"))
    assert server.delete(olserve.Model, "m@latest").version == 1
    assert server.calls[1:] == ["DELETE /v1/models/model_1"] * 2


def test_a_reference_stays_one_part_of_the_path(script):
    server = script({})
    server.schema("é ?#%@2")
    assert server.calls == ["GET /v1/models/%C3%A9%20%3F%23%25@2/schema"]
    for ref in ("", "..", "m/aliases/live"):
        with pytest.raises(olserve.Problem, match="cannot be an id"):
            server.delete(olserve.Model, ref)


def test_batches_stay_on_one_version_and_outlast_a_bad_one(script, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 4)
    failed = {"value": None, "error": {"code": "missing_field", "message": "No x."}}
    server = script(
        problem(413, "too_many_rows"),
        problem(422, "missing_field", model=MODEL, n_failed=2, predictions=[failed] * 2),
        {"model": MODEL, "n_failed": 0, "predictions": [{"value": 3.0}] * 2},
    )
    result = server.predict("m", [{}, {}, {"x": 1}, {"x": 1}])
    assert [json.loads(request.content)["rows"] for request in server.requests[1:]] == [
        [{}] * 2,
        [{"x": 1}] * 2,
    ]
    assert server.calls[-1] == "POST /v1/models/model_1/predict"
    assert (len(result), result.n_failed, result[2].value) == (4, 2, 3.0)


def test_the_url_and_key_fall_back_on_the_environment(monkeypatch):
    monkeypatch.setenv("OLSERVE_URL", "http://localhost:9/prefix")
    monkeypatch.setenv("OLSERVE_KEY", "secret\n")
    echo = httpx.MockTransport(lambda r: httpx.Response(200, json=[str(r.url), r.headers["Authorization"]]))
    client = olserve.Client(transport=echo)
    assert client.schema("m") == ["http://localhost:9/prefix/v1/models/m/schema", "Bearer secret"]
    assert "secret" not in repr(client)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import olserve; olserve.Client(); olserve.AsyncClient()", ()),
        ("import olserve.cli", ("httpx", "rich")),
    ],
)
def test_importing_loads_neither_the_server_nor_pandas(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"])
    heavy = {"olserve_core", "olserve.settings", "fastapi", "sqlalchemy", "pandas", "numpy", *unwanted}
    assert heavy.isdisjoint(loaded.decode().split())
