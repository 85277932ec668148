"""Predictions over HTTP beside an ONNX endpoint; what options and other work cost them; a restart."""

import tempfile
import time
from collections.abc import Iterator

import httpx
import numpy as np
import pandas as pd

from benchmarks.harness import (
    PEERS_PYTHON,
    SHARED,
    Row,
    draw,
    duration,
    in_peers,
    installed,
    olserve,
    running,
    with_factors,
)
from benchmarks.load import best_rate, load
from olserve import Client


def run() -> Iterator[Row]:
    if not installed("program:wrk"):
        return
    data = with_factors(draw(20_000, 8, 8), 12, 4)
    rows = data.drop(columns="y")[:1000].round(3).to_dict("records")
    one, batch = {"rows": rows[:1]}, {"rows": rows}
    with tempfile.TemporaryDirectory() as folder:
        with olserve(folder) as server, Client(server.url) as client:
            client.fit(client.upload(data, name="plain").id, "y ~ .", name="plain")
            url = f"{server.url}/v1/models/plain/predict"
            rates = best_rate(url, one), best_rate(url, batch)
            values = [row["value"] for row in httpx.post(url, json=batch).json()["predictions"]]
            yield from _beside_onnx(data, (one, batch), rates, values)
            for size, body, rate in (("one row", one, rates[0]), ("1,000 rows", batch, rates[1])):
                cost = rate / best_rate(url, body | {"interval": "prediction"}) - 1
                yield Row(
                    f"Cost of prediction intervals, {size}",
                    f"{cost:+.0%}",
                    target="+25% at most",
                    met=cost <= 0.25,
                )
            yield from _automatic(client, server.url, rates[0])
            yield _during_a_search(client, server.url, one)
        started = time.perf_counter()
        with olserve(folder, settle=0) as server:
            httpx.post(f"{server.url}/v1/models/plain/predict", json=one).raise_for_status()
            seconds = time.perf_counter() - started
        yield Row("Restart to first prediction", duration(seconds), target="3 s at most", met=seconds <= 3)


def _beside_onnx(
    data: pd.DataFrame, bodies: tuple[dict, dict], rates: tuple[float, float], values: list[float]
) -> Iterator[Row]:
    works = ("One-row predictions a second", 1, 3), ("Rows a second, in batches of 1,000", 1000, 4)
    if not installed("peer:onnxruntime", "peer:skl2onnx"):
        yield from (
            Row(work, f"{rate * size:,.0f}", "skipped") for (work, size, _), rate in zip(works, rates)
        )
        return
    with tempfile.NamedTemporaryFile() as file:
        in_peers("onnx_export", data, file.name)
        command = ["uvicorn", "benchmarks.onnx_peer:app", "--log-level", "error"]
        with running(command, PEERS_PYTHON, ONNX_MODEL=file.name) as peer:
            url = f"{peer.url}/predict"
            np.testing.assert_allclose(
                httpx.post(url, json=bodies[1]).json()["predictions"], values, atol=1e-4
            )
            theirs = [best_rate(url, body) for body in bodies]
    for (work, size, target), ours, other in zip(works, rates, theirs):
        yield Row(
            work,
            f"{ours * size:,.0f}",
            f"ONNX endpoint {other * size:,.0f}",
            f"{ours / other:.1f}×",
            f"{target}×",
            ours / other >= target,
        )


def _automatic(client: Client, address: str, plain_rate: float) -> Iterator[Row]:
    """Whole rows of the export, as a backend would send them."""
    for file in ("kc_house_data.csv", "boston_2024-06_listings.csv.gz") if SHARED.is_dir() else ():
        path = SHARED / "listings" / file
        model = client.fit(client.upload(path).id, target="price")
        url = f"{address}/v1/models/{model.id}"
        fields = list(httpx.get(f"{url}/schema").json()["properties"])
        row = pd.read_csv(path, usecols=fields, nrows=1).astype(object).iloc[0]
        rate = best_rate(f"{url}/predict", {"rows": [row.where(row.notna(), None).to_dict()]})
        work = (
            f"One-row rate, automatic model of {len(model.coefficients)} coefficients on {len(fields)} fields"
        )
        yield Row(
            work,
            f"{rate:,.0f}",
            f"plain model {plain_rate:,.0f}",
            f"{rate / plain_rate:.2f}×",
            "0.5×",
            rate >= plain_rate / 2,
        )


def _during_a_search(client: Client, address: str, body: dict) -> Row:
    dataset = client.upload(draw(1000, 120, 60))
    request = {"dataset": dataset.id, "formula": "y ~ .", "method": "all_subsets", "time_limit": 20}
    job = (
        address
        + httpx.post(f"{address}/v1/selections", json=request, headers={"Prefer": "wait=1"}).headers[
            "Location"
        ]
    )
    p99 = load(f"{address}/v1/models/plain/predict", body, connections=4, seconds=5).p99
    assert httpx.get(job).json()["status"] == "running"
    httpx.post(f"{job}/cancel")
    return Row(
        "One-row p99 while a subset search runs", duration(p99), target="20 ms at most", met=p99 <= 0.02
    )
