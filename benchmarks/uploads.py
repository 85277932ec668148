"""Uploads beside pandas: time to a stored model, the Antwerp flow, peak memory and prediction latency."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import SHARED, Row, Server, best_of, duration, installed, olserve, race
from benchmarks.load import load

Coefficients = list[float]
ANTWERP_PREDICTORS = ["accommodates", "bedrooms", "bathrooms"]


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        short = _write_csv(Path(folder, "short.csv"), 10**6, 20, decimals=4)
        if installed("statsmodels"):
            with olserve() as server:
                if SHARED.is_dir():
                    yield _antwerp_flow(server)
                long = _write_csv(Path(folder, "long.csv"), 10**6, 20)
                for path, digits, target in ((short, "4 decimals", 1.5), (long, "17 digits", 1)):
                    work = f"CSV to a stored model, 1M × 20, {digits}"
                    yield _file_to_model(server, path, work, pd.read_csv, target)
                yield from _other_formats(server, short)
        if installed("program:wrk"):
            yield _latency_during_uploads(short)
        yield _memory(short, "1M × 20")
        yield _memory(_write_notes(Path(folder, "notes.csv")), "2M rows of distinct text")
        yield _memory(_write_sales(Path(folder, "sales.csv")), "2M distinct times and amounts")
        yield _memory(_write_csv(Path(folder, "tall.csv"), 10**7, 20, decimals=4), "10M × 20")
        yield _memory(_write_csv(Path(folder, "wide.csv"), 5000, 10_000, decimals=4), "5,000 × 10,000")


def _write_csv(path: Path, n_rows: int, n_columns: int, decimals: int | None = None) -> Path:
    random = np.random.default_rng(0)
    names = ["y", *(f"x{i}" for i in range(1, n_columns))]
    with pyarrow.csv.CSVWriter(path, pa.schema((name, pa.float64()) for name in names)) as writer:
        for start in range(0, n_rows, 100_000):
            values = random.normal(size=(n_columns, min(100_000, n_rows - start)))
            writer.write(pa.table(list(values if decimals is None else values.round(decimals)), names=names))
    return path


def _write_notes(path: Path) -> Path:
    numbers = np.random.default_rng(0).integers(2**40, size=2 * 10**6).tolist()
    notes = [f"Flat {number:x} is near the park, with a long view of the river" for number in numbers]
    pyarrow.csv.write_csv(pa.table({"note": notes, "y": numbers}), path)
    return path


def _write_sales(path: Path) -> Path:
    random = np.random.default_rng(0)
    times = pa.array(random.integers(10**9, 2 * 10**9, size=2 * 10**6), pa.timestamp("s"))
    amounts = [f"${cents / 100:,.2f}" for cents in random.integers(10**8, size=len(times)).tolist()]
    pyarrow.csv.write_csv(pa.table({"sold": times, "price": amounts}), path)
    return path


def _upload(server: Server, path: Path, name: str) -> None:
    """With curl, so that the client takes little of the machine."""
    url = f"{server.url}/v1/datasets?name={name}"
    subprocess.run(["curl", "-sSf", "-o", os.devnull, "-X", "POST", "-T", path, url], check=True)


def _post(server: Server, path: str, **body: object) -> httpx.Response:
    # Plain HTTP on loopback has no certificates to load, which would take longer than a small fit.
    return httpx.post(server.url + path, json=body, timeout=60, verify=False).raise_for_status()


def _fit(server: Server, dataset: str, formula: str) -> Coefficients:
    model = _post(server, "/v1/models", dataset=dataset, formula=formula, name=dataset).json()
    return [row["estimate"] for row in model["coefficients"]]


def _peer_fit(frame: pd.DataFrame, response: str) -> Coefficients:
    import statsmodels.api as sm

    result = sm.OLS(frame[response], sm.add_constant(frame.drop(columns=response))).fit()
    assert np.isfinite(result.bse).all()
    return result.params.tolist()


def _race(
    work: str, ours: Callable[[], Coefficients], theirs: Callable[[], Coefficients], target: float | None
) -> Row:
    (seconds, answer), (peer_seconds, peer_answer) = best_of(4, ours), best_of(4, theirs)
    np.testing.assert_allclose(answer, peer_answer, rtol=1e-7, atol=1e-10)
    return race(work, seconds, {"pandas and statsmodels": peer_seconds}, target)


def _file_to_model(
    server: Server, path: Path, work: str, read: Callable[[Path], pd.DataFrame], target: float | None = None
) -> Row:
    def ours() -> Coefficients:
        _upload(server, path, "plain")
        return _fit(server, "plain", "y ~ .")

    return _race(work, ours, lambda: _peer_fit(read(path), "y"), target)


def _other_formats(server: Server, csv: Path) -> Iterator[Row]:
    """pandas reads each with its fastest engine."""
    frame, path = pd.read_csv(csv), csv.with_name("other")
    frame.to_parquet(path)
    yield _file_to_model(server, path, "Parquet to a stored model, 1M × 20", pd.read_parquet)
    frame[:100_000].to_json(path, orient="records")
    yield _file_to_model(server, path, "JSON to a stored model, 100k × 20", pd.read_json)
    frame[:100_000].to_json(path, orient="records", lines=True)
    read_lines = partial(pd.read_json, lines=True, engine="pyarrow")
    yield _file_to_model(server, path, "JSON Lines to a stored model, 100k × 20", read_lines, 1)
    if installed("openpyxl"):
        frame[:20_000].to_excel(path := path.with_suffix(".xlsx"), index=False)
        read_sheet = partial(pd.read_excel, engine="calamine")
        yield _file_to_model(server, path, "xlsx to a stored model, 20k × 20", read_sheet, 1)


def _antwerp_flow(server: Server) -> Row:
    calendar, listings = (
        SHARED / f"listings/antwerp_2024-06_{part}.csv.gz" for part in ("calendar", "listings")
    )

    def ours() -> Coefficients:
        _upload(server, calendar, "calendar")
        _upload(server, listings, "listings")
        steps = [
            {"op": "aggregate", "by": ["listing_id"], "columns": {"mean_price": "mean(price)"}},
            {"op": "join", "dataset": "listings", "on": {"listing_id": "id"}},
        ]
        _post(server, "/v1/datasets/calendar/derive", name="priced", steps=steps)
        return _fit(server, "priced", f"mean_price ~ {' + '.join(ANTWERP_PREDICTORS)}")

    def theirs() -> Coefficients:
        nights = pd.read_csv(calendar)
        nights["mean_price"] = nights["price"].str.replace("[$,]", "", regex=True).astype(float)
        means = nights.groupby("listing_id", as_index=False)["mean_price"].mean()
        priced = means.merge(pd.read_csv(listings), left_on="listing_id", right_on="id")
        return _peer_fit(priced[["mean_price", *ANTWERP_PREDICTORS]].dropna(), "mean_price")

    return _race("Antwerp calendar and listings to a model", ours, theirs, 1)


def _latency_during_uploads(path: Path) -> Row:
    with olserve() as server, ThreadPoolExecutor(1) as pool:
        _upload(server, path, "plain")
        _fit(server, "plain", "y ~ x1")
        loading = pool.submit(load, f"{server.url}/v1/models/plain/predict", {"rows": [{"x1": 1}]}, 4, 5)
        while not loading.done():
            _upload(server, path, "plain")
        p99 = loading.result().p99
    return Row("One-row p99 during uploads", duration(p99), target="20 ms at most", met=p99 <= 0.02)


def _memory(path: Path, shape: str) -> Row:
    """On a new server, so that the peak is this upload's."""
    with olserve() as server:
        before, started = _peak_bytes(server), time.perf_counter()
        _upload(server, path, "plain")
        seconds, ratio = time.perf_counter() - started, (_peak_bytes(server) - before) / path.stat().st_size
    ours = f"{duration(seconds)}, {ratio:.1f}× the file in memory"
    return Row(f"Upload, {shape}", ours, target="3× at most", met=ratio <= 3)


def _peak_bytes(server: Server) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0])
