"""Each limit in docs/operations.md, and costly requests just inside them, on a server with capped memory."""

import gzip
import json
import resource
import socket
import sys

import numpy as np
import pandas as pd
import pytest

from tests.system.harness import Server, fit, predict

MEMORY_CAP = 3 << 30
N_ROWS, NAMES = 100_000, [f"x{n}" for n in range(60)]
ROW = dict.fromkeys(NAMES, 0)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux can cap another process's memory")
    folder = tmp_path_factory.mktemp("limits")
    server = Server(folder / "node", f"sqlite:///{folder}/olserve.db", max_upload_bytes=100 << 20)
    try:
        api = server.ready()
        for process in (server.process, server.job_worker()):
            used = process.memory_info().data  # thread stacks count, so it depends on the cores
            process.rlimit(resource.RLIMIT_DATA, (used + MEMORY_CAP,) * 2)
        random = np.random.default_rng(0)
        wide = pd.DataFrame(random.normal(size=(1200, len(NAMES))), columns=NAMES)
        wide["y"] = wide.sum(axis=1) + random.normal(size=len(wide))
        long = pd.DataFrame({"x": np.arange(N_ROWS), "y": random.normal(size=N_ROWS)})
        for name, frame in (("wide", wide), ("long", long.assign(id=[f"i{n}" for n in range(N_ROWS)]))):
            api.post(f"/v1/datasets?name={name}", content=frame.to_csv(index=False)).raise_for_status()
        for name, formula in (("all", "y ~ ."), ("two", "y ~ x0 + x1")):
            api.post(
                "/v1/models", json={"dataset": "wide", "formula": formula, "name": name}
            ).raise_for_status()
        yield api
    finally:
        server.kill()


def many(form, count, joint=" + "):
    return joint.join(form.format(n) for n in range(count))


def outcome(reply):
    return reply.status_code, reply.json().get("code")


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("/v1/datasets", 100 << 20),
        ("/v1/models/import", 1 << 30),
        ("/v1/models/two/predict", 256 << 20),
        ("/v2/models/two/infer", 256 << 20),
        ("/v1/models", 1 << 20),
    ],
)
def test_a_body_over_its_limit_is_refused_before_it_is_sent(api, path, limit):
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=30) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limit + 1}\r\n\r\n".encode()
        )
        assert connection.makefile().readline().startswith("HTTP/1.1 413")


BODIES = {
    "undeclared length": ("models", lambda: iter([b" " * (1 << 20), b"{}"]), 413, "body_too_large"),
    "unpacked size": ("datasets", lambda: gzip.compress(b"1,2\n" * (30 << 20), 1), 413, "too_large"),
    "columns": (
        "datasets",
        lambda: f"{many('c{}', 10_001, ',')}\n{many('{}', 10_001, ',')}",
        413,
        "too_many_columns",
    ),
    "row length": (
        "datasets",
        lambda: b"a,b\n" + b"1,2\n" * 100_000 + b"1," + b"x" * (65 << 20),
        413,
        "too_large",
    ),
    "big import": (
        "models/import",
        lambda: b'{"model": [' + b"[]," * 30_000_000 + b"0]}",
        422,
        "invalid_model",
    ),
    "rows": ("models/two/predict", lambda: json.dumps({"rows": [{}] * (N_ROWS + 1)}), 413, "too_many_rows"),
    "values": (
        "models/two/predict",
        lambda: b'{"columns": {"x0": [' + b"0," * 20_000_001 + b"0]}}",
        413,
        "too_many_rows",
    ),
    "explained values": (
        "models/all/predict",
        lambda: json.dumps({"columns": {"x0": [0] * N_ROWS}, "explain": True}),
        413,
        "too_many_rows",
    ),
}


@pytest.mark.parametrize("case", BODIES)
def test_content_over_a_limit_is_refused(api, case):
    path, body, *expected = BODIES[case]
    assert outcome(api.post(f"/v1/{path}", content=body())) == tuple(expected)


FORMULAS = {
    "length": (many("x", 30_000), "formula_too_complex"),
    "depth": ("(" * 40_000 + "x" + ")" * 40_000, "formula_too_complex"),
    "expansion": (f"({many('I(x + {})', 30)})^30", "formula_too_complex"),
    "levels": ("id", "too_many_coefficients"),
    "crossed levels": ("id:factor(x)", "too_many_coefficients"),
    "degree": ("poly(x, 26)", "invalid_formula"),
    "spline columns": ("ns(x, 501)", "invalid_formula"),
    "bumps": ("spatial(x, x, 501)", "invalid_formula"),
    "many polynomials": (many("poly(x + {}, 25)", 3000), "too_many_coefficients"),
    "many crossed splines": (many("ns(x + {}, 500)", 3000, ":"), "too_many_coefficients"),
    "many spatial bases": (many("spatial(x, x + {}, 500)", 3000), "too_many_coefficients"),
}


@pytest.mark.parametrize("case", FORMULAS)
def test_a_formula_over_a_limit_is_refused(api, case):
    terms, code = FORMULAS[case]
    assert outcome(api.post("/v1/models", json={"dataset": "long", "formula": f"y ~ {terms}"})) == (422, code)


SEARCH = {"dataset": "wide", "formula": "y ~ .", "method": "best_subset"}
SIMULATION = {"model": "two", "formula": "y ~ .", "strategies": [{"method": "forward"}]}
REQUESTS = {
    "exact scope": ("selections", SEARCH | {"formula": f"y ~ ({many('x{}', 45)})^2"}, "scope_too_large"),
    "top": ("selections", SEARCH | {"top": 1001}, "invalid_request"),
    "name": ("selections", SEARCH | {"name": "n" * 129}, "invalid_request"),
    "resamples": (
        "validations",
        {"model": "two", "method": "bootstrap", "resamples": 10_001},
        "too_many_resamples",
    ),
    "repeats": ("validations", {"model": "two", "repeats": 10**9}, "too_many_resamples"),
    "compared": ("comparisons", {"models": ["two"] * 21}, "invalid_request"),
    "runs": ("simulations", SIMULATION | {"runs": 10_001}, "too_many_resamples"),
    "strategies": (
        "simulations",
        SIMULATION | {"strategies": [{"method": "forward"}] * 21},
        "invalid_request",
    ),
    "steps": (
        "datasets/wide/derive",
        {"steps": [{"op": "filter", "where": "y > 0"}] * 101},
        "invalid_request",
    ),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_work_over_a_limit_is_refused(api, case):
    path, body, code = REQUESTS[case]
    assert outcome(api.post(f"/v1/{path}", json=body)) == (422, code)


def test_a_long_page_or_key_is_refused(api):
    assert outcome(api.get("/v1/models?limit=10001")) == (422, "invalid_request")
    reply = api.post("/v1/validations", json={"model": "two"}, headers={"Idempotency-Key": "k" * 256})
    assert outcome(reply) == (422, "invalid_request")


def test_rows_that_each_need_a_fit_of_their_own_are_refused(api):
    columns = {
        name: [0 if n >> bit & 1 else None for n in range(20_002)] for bit, name in enumerate(NAMES[:15])
    }
    reply = api.post("/v1/models/all/predict", json={"columns": columns, "unknown": "reduce"})
    assert outcome(reply) == (422, "too_many_reductions")


def test_a_full_queue_refuses_jobs_and_tiny_caches_still_serve(launch, tmp_path):
    settings = {"max_queued_jobs": 1, "model_cache_bytes": 1, "dataset_cache_bytes": 1}
    api = launch(Server, f"sqlite:///{tmp_path}/olserve.db", "--no-jobs", **settings).ready()
    accepted, refused = (fit(api, headers={"Prefer": "wait=0"}) for _ in range(2))
    assert (accepted.status_code, outcome(refused)) == (202, (429, "queue_full"))
    assert "retry-after" in refused.headers
    models = [fit(api).raise_for_status().json()["id"] for _ in range(2)]
    assert all(predict(api, model).is_success for model in models * 2)


@pytest.mark.parametrize(
    ("where", "n_obs"),
    [
        (f"id %in% c({many(repr('i{}'), 9000, ',')})", 9000),
        (f"x %in% c({many('{}', 9000, ',')})", 9000),
        (many("abs(x - {}) < 1", 300, " | "), 300),
    ],
    ids=["text list", "number list", "many functions"],
)
def test_a_long_condition_is_served(api, where, n_obs):
    reply = api.post("/v1/models", json={"dataset": "long", "formula": "y ~ x", "where": where})
    assert reply.json()["fit"]["n_obs"] == n_obs


def test_thousands_of_functions_in_one_term_are_served(api):
    reply = api.post(
        "/v1/models", json={"dataset": "wide", "formula": f"y ~ I({many('scale(x0 + {})', 2000)})"}
    )
    assert reply.json()["fit"]["df_model"] == 1


def test_the_most_rows_can_be_explained(api):
    body = {"columns": {"x0": [0] * N_ROWS, "x1": [1] * N_ROWS}, "explain": True}
    predictions = api.post("/v1/models/two/predict", json=body).json()["predictions"]
    assert (len(predictions), len(predictions[-1]["explanation"]["contributions"])) == (N_ROWS, 2)


def test_very_many_extra_fields_are_ignored(api):
    extra = {f"extra {n}": n for n in range(200_000)}
    reply = api.post("/v1/models/all/predict", json={"rows": [ROW | extra, extra]}).json()
    assert [row.get("error", {}).get("code") for row in reply["predictions"]] == [None, "missing_field"]
