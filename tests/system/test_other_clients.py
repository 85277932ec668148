"""Clients in other languages, with their default settings."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.system.harness import Server

CLIENTS = Path(__file__).parent / "clients"
LINE = "area,price\n1,3\n2,5\n3,7\n5,11\n"
FIT = json.dumps({"dataset": "line", "formula": "price ~ area", "name": "line"})
ROW = json.dumps({"rows": [{"area": 4}]})


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    server = Server(folder / "node", f"sqlite:///{folder}/olserve.db", "--no-jobs")
    try:
        server.ready().post("/v1/datasets?name=line", content=LINE).raise_for_status()
        server.api.post("/v1/models", content=FIT).raise_for_status()
        yield server.api
    finally:
        server.kill()


def run(*command, folder=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{Path(command[0]).name} is not installed")
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def price_in(reply):
    return json.loads(reply)["predictions"][0]["value"]


def test_java_s_default_client_uploads_and_prices(api):
    if not shutil.which("javac"):
        pytest.skip("a JDK is not installed")
    upload = (api.base_url.join("/v1/datasets"), LINE)
    pricing = (api.base_url.join("/v1/models/line/predict"), ROW)
    dataset, prediction = run("java", CLIENTS / "Pricing.java", *upload, *pricing).splitlines()
    assert json.loads(dataset)["n_rows"] == 4
    assert price_in(prediction) == pytest.approx(9)


@pytest.mark.parametrize("header", ["Accept: */*", "Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_curl_may_offer_http2(api, header):
    url = api.base_url.join("/v1/models/line/predict")
    assert price_in(run("curl", "--http2", "--noproxy", "*", "-H", header, "-d", ROW, url)) == pytest.approx(
        9
    )


def test_the_body_of_a_request_that_offers_an_upgrade_is_never_taken_for_a_request(api):
    inner = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    head = "POST /v1/models HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
    last = "GET /nothing HTTP/1.1\r\nHost: localhost\r\nConnection: close, Upgrade\r\nUpgrade: h2c\r\n\r\n"
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: {len(inner)}\r\n\r\n{inner}{last}".encode())
        replies = connection.makefile().read().split("HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == ["422", "404"]


def test_a_generated_typescript_client_compiles_and_prices(api, tmp_path):
    tools = CLIENTS / "node_modules/.bin"
    if not (shutil.which("node") and tools.is_dir()):
        pytest.skip("needs Node.js 26, and the packages that `make test` installs with npm")
    if int(run("node", "--print", "process.versions.node").partition(".")[0]) < 26:
        pytest.skip("needs Node.js 26")
    for name in ("package.json", "pricing.ts"):
        shutil.copy(CLIENTS / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(tools.parent)
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)

    run(tools / "openapi-typescript", "openapi.json", "--output", "schema.ts", folder=tmp_path)
    run(
        tools / "tsc",
        "--strict",
        "--noEmit",
        "--skipLibCheck",
        "--module",
        "nodenext",
        "pricing.ts",
        folder=tmp_path,
    )

    assert float(run("node", "pricing.ts", api.base_url, folder=tmp_path)) == pytest.approx(9)
    types = (tmp_path / "schema.ts").read_text()
    assert types.count("Record<string, never>") == 2  # webhooks and $defs, of which there are none


def test_every_number_in_the_schema_is_a_double(api):
    formats = set()

    def note(schema):
        if schema.get("type") == "number":
            formats.add(schema.get("format"))
        return schema

    api.get("/openapi.json").json(object_hook=note)
    assert formats == {"double"}
