import gzip
import json
import logging
import re
import zlib

import pytest

from olserve.logs import JsonFormatter
from olserve.web.bodies import MAX_JSON_BYTES

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
KEYS = {"admin_keys": "root, spare", "predict_keys": "guest"}


def code_of(reply, status):
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.status_code == reply.json()["status"] == status
    return reply.json()["code"]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b'{"smal": true}',
        b'{"seconds": NaN}',
        b'{"seconds": 1e999}',
        b'{"seconds": "Infinity"}',
        b'{"chunks": %d}' % 10**30,
        b'{"chunks": 1%b}' % (b"0" * 9000),
        rb'{"fault": "\u0000"}',
        rb'{"fault": "\ud800"}',
        b'{"fault": "\xff"}',
        b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_bad_body_is_a_422_problem(client, body):
    assert code_of(client.post("/v1/chores", content=body), 422) in ("invalid_json", "invalid_request")


def test_json_needs_no_content_type(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl -d` sends
    assert client.post("/v1/chores", content=b'{"small": true}', headers=form).status_code == 201


@pytest.mark.parametrize(
    "query", ["limt=1", "limit=0", "limit=10001", "cursor=x", "name=%00", "cursor=" + "9" * 30]
)
def test_a_bad_query_is_a_422_problem(client, query):
    assert code_of(client.get(f"/v1/notes?{query}"), 422) == "invalid_request"


def test_broken_multipart_is_a_problem(client):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/v1/notes", content=b"nonsense", headers=headers).status_code in (400, 422)
    assert code_of(client.post("/v1/notes", files={"other": b"x"}), 422) == "invalid_request"


def test_unknown_routes_and_methods_are_problems(client):
    assert code_of(client.get("/v1/nothing"), 404) == "not_found"
    refused = client.put("/v1/notes")
    assert code_of(refused, 405) == "method_not_allowed"
    assert refused.headers["Allow"] == "GET, HEAD, POST"


def test_a_body_over_the_limit_is_refused_whether_or_not_it_declares_its_length(make_client):
    client = make_client(max_upload_bytes=10)
    large = b" " * (MAX_JSON_BYTES + 1)
    for path, body in [("/v1/chores", large), ("/v1/chores", iter([large])), ("/v1/datasets", bytes(11))]:
        assert code_of(client.post(path, content=body), 413) == "body_too_large"


def test_a_compressed_body_is_unpacked_up_to_its_route_s_limit(client):
    def echo(content, encoding="gzip", path="/v1/models/m/predict"):
        return client.post(path, content=content, headers={"Content-Encoding": encoding})

    for size in (0, 5, MAX_JSON_BYTES, 3 * MAX_JSON_BYTES + 1):
        assert echo(gzip.compress(b"a" * size)).content == b"a" * size
    assert echo(gzip.compress(b"two ") + gzip.compress(b"members")).content == b"two members"
    assert echo(zlib.compress(b"packed"), "Deflate").content == b"packed"
    assert echo(b"plain", "utf-8").content == b"plain"
    assert code_of(echo(b"plain"), 422) == code_of(echo(gzip.compress(b"cut")[:-1]), 422) == "invalid_request"
    assert code_of(echo(b"any", "br"), 415) == "unsupported_encoding"
    assert (
        code_of(echo(gzip.compress(b" " * (MAX_JSON_BYTES + 1)), path="/v1/chores"), 413) == "body_too_large"
    )


@pytest.mark.parametrize(
    ("preferences", "status"),
    [
        (["return=representation", "wait=0"], 202),
        (["wait=0", "return=representation"], 202),
        (['wait="0"; note=1'], 202),
        (["wait=30", "wait=0"], 201),
        (['note="a, wait=0"'], 201),
    ],
)
def test_prefer_headers_are_one_list_whose_first_wait_counts(client, preferences, status):
    headers = [("Prefer", preference) for preference in preferences]
    assert client.post("/v1/chores", json={"small": True}, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("bare", "quoted"), [("k", '"k"'), ('a"b', r'"a\"b"'), ("k" * 255, f'"{"k" * 255}"')]
)
def test_a_quoted_idempotency_key_is_the_same_key(client, bare, quoted):
    first, second = (client.post("/v1/notes", headers={"Idempotency-Key": key}) for key in (bare, quoted))
    assert first.json()["id"] == second.json()["id"]


def test_a_fast_route_is_guarded_and_counted_like_any_other(client):
    assert client.post("/v1/models/m/predict", content=b"echo").content == b"echo"
    assert code_of(client.post("/v1/models/m/predict?level=1"), 422) == "invalid_request"
    line = 'olserve_requests_total{method="POST",route="/v1/models/{ref}/predict",status="200"}'
    assert line in client.get("/metrics").text


@pytest.mark.parametrize(
    ("address", "headers", "served"),
    [
        ("127.0.0.1", {"Host": "127.0.0.1:81", "Origin": "http://localhost:81"}, True),
        ("::1", {"Host": "[::1]:81"}, True),
        ("::ffff:127.0.0.1", {}, True),
        ("192.0.2.1", {}, False),
        ("127.0.0.1", {"Host": "localhost.example.com"}, False),
        ("127.0.0.1", {"Host": "127.0.0.1.example.com"}, False),
        ("127.0.0.1", {"Origin": "http://example.com"}, False),
        ("127.0.0.1", {"Origin": "http://localhost:3000"}, False),
        ("127.0.0.1", {"Origin": "null"}, False),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, False),
    ],
)
def test_with_no_keys_only_loopback_is_served(make_client, address, headers, served):
    assert make_client(address=address).get("/v1/notes", headers=headers).status_code == (
        200 if served else 403
    )


def test_with_keys_everything_but_the_probes_needs_one(make_client):
    client = make_client(address="192.0.2.1", **KEYS)
    assert client.get("/health").status_code == client.get("/ready").status_code == 200
    for path in ("/v1/notes", "/metrics", "/docs", "/openapi.json"):
        for headers in ({}, bearer("wrong"), bearer(""), {"Authorization": "Basic !"}):
            assert code_of(client.get(path, headers=headers), 401) == "unauthorized"
        assert code_of(client.get(path, headers=bearer("guest")), 403) == "forbidden"
        assert client.get(path, headers=bearer("spare")).status_code == 200
    assert client.post("/v1/models/m/predict", headers=bearer("guest")).status_code == 200
    assert client.put("/v1/models/m/aliases/predict", headers=bearer("guest")).status_code == 403


def test_a_browser_may_use_a_key_as_its_password_but_not_for_another_site(make_client):
    client = make_client(**KEYS)
    client.auth = ("anyone", "root")
    assert client.post("/v1/notes", headers={"Origin": "http://localhost"}).status_code == 201
    for headers in ({"Origin": "http://example.com"}, {"Sec-Fetch-Site": "same-site"}):
        assert code_of(client.post("/v1/notes", headers=headers), 403) == "foreign_origin"


def test_the_docs_page_needs_no_network(client):
    links = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/docs").text)
    assert [client.get(f"/{link}").status_code for link in links] == [200, 200]


def test_openapi_describes_resources_and_problems(client):
    document = client.get("/openapi.json").json()
    responses = document["paths"]["/v1/chores"]["post"]["responses"]
    assert set(responses) == {"201", "202", "4XX", "5XX"}
    assert {"id", "status", "pids"} <= set(document["components"]["schemas"]["Chore"]["required"])


def test_logs_carry_the_request_id_and_no_data(client, caplog):
    caplog.set_level(logging.INFO, "olserve")
    caplog.handler.setFormatter(JsonFormatter())
    reply = client.post("/v1/chores", json={"small": True, "fault": "bug"}, headers={"X-Request-ID": "r1"})
    error, request = map(json.loads, caplog.text.splitlines())
    assert reply.headers["X-Request-ID"] == error["request_id"] == request["request_id"] == "r1"
    assert (error["exception"], request["status"]) == ("ValueError", 500)
    assert "secret" not in caplog.text
