"""Generated requests, valid and not, to every route of a real server. `make fuzz` sends many more."""

import re
from collections import Counter
from random import Random

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.system.harness import ROOT, Server
from tests.system.realistic import World

KEY = "key-7c1f0d9e"
CHECKS = [status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    server = Server(folder / "node", f"sqlite:///{folder}/olserve.db", admin_keys=KEY)
    server.api.headers["Authorization"] = f"Bearer {KEY}"
    server.secrets = [KEY, str(folder), str(ROOT), "site-packages", "Traceback"]
    yield server
    server.kill()


@pytest.fixture(scope="module")
def document(server):
    return server.ready().get("/openapi.json").json()


def operations(document):
    return [(f"{m} {path}", each) for path, item in document["paths"].items() for m, each in item.items()]


def test_the_document_is_valid_openapi(document):
    schemathesis.openapi.from_dict(document).validate()
    names = Counter(operation["operationId"] for _, operation in operations(document))
    assert max(names.values()) == 1
    assert set(re.findall(r"#/components/schemas/([\w-]+)", str(document))) <= set(
        document["components"]["schemas"]
    )


def test_every_route_describes_its_replies_and_problems(document):
    for label, operation in operations(document):
        assert "application/problem+json" in operation["responses"]["4XX"]["content"], label
        for status, reply in operation["responses"].items():
            if status != "204":
                assert next(iter(reply["content"].values()))["schema"], label


def test_every_request_body_has_an_example(document):
    for label, operation in operations(document):
        if "requestBody" in operation and label != "post /v1/models/import":
            body = next(iter(operation["requestBody"]["content"].values()))
            named = document["components"]["schemas"].get(body["schema"].get("$ref", "").split("/")[-1])
            assert "'example" in str([body, named]), label


def test_no_request_gets_a_server_error_a_secret_or_a_reply_outside_the_schema(
    server, document, pytestconfig
):
    n_examples, statuses, faults = pytestconfig.getoption("examples"), Counter(), {}
    world, schema = World(server.api, Random(0)), schemathesis.openapi.from_dict(document)

    def send(case):
        reply = case.call(str(server.api.base_url), headers={"Authorization": f"Bearer {KEY}"}, timeout=90)
        statuses[reply.status_code] += 1
        try:
            assert reply.status_code < 500
            assert reply.status_code < 400 or not any(secret in reply.text for secret in server.secrets)
            case.validate_response(reply, checks=CHECKS)
        except BaseException as fault:  # the first of each route is kept, so that one run shows them all
            faults.setdefault(
                case.operation.label, f"{case.as_curl_command()}\n{reply.text[:300]}\n{fault!r}"
            )
        if reply.status_code == 201:
            world.remember(reply.headers["location"][0])
        elif reply.status_code == 202:
            server.api.post(reply.headers["location"][0] + "/cancel").raise_for_status()

    def exercise(operation, mode, count):
        @seed(0)
        @settings(
            max_examples=count,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(mode))
        def run(case):
            world.adapt(case)
            send(case)

        run()

    found = [result.ok() for result in schema.get_all_operations()]
    for operation in sorted(found, key=lambda each: (each.method == "delete", each.method == "get")):
        exercise(operation, GenerationMode.POSITIVE, n_examples * (6 if operation.body else 1))
        if operation.body or operation.query:
            exercise(operation, GenerationMode.NEGATIVE, n_examples)

    print(f"{statuses.total():,} requests: {dict(sorted(statuses.items()))}")
    assert not faults, "\n\n".join(faults.values())
    assert statuses[200] + statuses[201] > statuses.total() / 4
    assert "unexpected error" not in server.log.read_text()
