"""A fit on 3.2 GB of linked Parquet, over HTTP: in the worker, at ten times the rows, and on Dask."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import combinations_with_replacement
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Row, best_of, draw, duration, installed, olserve, race
from olserve import Client

N_FILES, FILE_ROWS, N_PREDICTORS, GROWTH = 20, 1_000_000, 19, 10
NAMES = [f"x{j}" for j in range(N_PREDICTORS)]
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def write(lake: Path) -> None:
    """`long` is hard links to the files of `short`, so both are read from the page cache."""
    for name in ("short", "long"):
        (lake / name).mkdir()
    for number in range(N_FILES):
        table = pa.Table.from_pandas(draw(FILE_ROWS, N_PREDICTORS, 5, seed=number), preserve_index=False)
        pq.write_table(
            table, file := lake / f"short/{number}.parquet", compression="none", use_dictionary=False
        )
        for copy in range(GROWTH):
            os.link(file, lake / f"long/{copy}-{number}.parquet")


def in_duckdb(lake: Path) -> np.ndarray:
    import duckdb

    columns = ["1", *NAMES, "y"]
    sums = ", ".join(f"sum({a} * {b})" for a, b in combinations_with_replacement(columns, 2))
    products = np.zeros((len(columns), len(columns)))
    products[np.triu_indices(len(columns))] = duckdb.sql(
        f"SELECT {sums} FROM '{lake}/short/*.parquet'"
    ).fetchall()[0]
    products += np.triu(products, 1).T
    return np.linalg.solve(products[:-1, :-1], products[:-1, -1])


def fit(client: Client, pid: int, path: str, times: int) -> tuple[float, np.ndarray, float]:
    """The seconds, the coefficients, and the most GiB that any of the server's processes held."""
    dataset = client.link("lake", path)
    processes = psutil.Process(pid).children(recursive=True)
    with ThreadPoolExecutor(1) as pool:
        timing = pool.submit(best_of, times, lambda: client.fit(dataset, "y ~ ."))
        most = 0
        while wait([timing], 0.1).not_done:
            most = max(most, *(each.memory_info().rss for each in processes if each.is_running()))
    seconds, model = timing.result()
    return seconds, model.coefficients["estimate"].to_numpy(), most / 2**30


@contextmanager
def dask_cluster() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    address = f"tcp://127.0.0.1:{port}"
    worker = "worker", address, "--nthreads", "1", "--no-nanny"
    with ExitStack() as stack:
        for arguments in (("scheduler", "--port", port), worker, worker):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        yield address


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        write(lake := Path(folder))
        os.environ["OLSERVE_SOURCES"] = json.dumps({"lake": folder})
        with olserve() as server, Client(server.url) as client:
            seconds, ours, memory = fit(client, server.pid, "short", 4)
            peers = {}
            if installed("duckdb"):
                peers["DuckDB's sums of products"], theirs = best_of(3, lambda: in_duckdb(lake))
                np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-10)
            yield race("Fit on linked Parquet, 20M × 20", seconds, peers, 1.5)
            yield Row("Its worker's memory", f"{memory:.2f} GiB", target="1 GiB", met=memory < 1)
            longer, same, memory = fit(client, server.pid, "long", 1)
            np.testing.assert_allclose(same, ours, rtol=1e-9, atol=1e-12)
            growth = longer / seconds
            shown = f"{duration(longer)}, {memory:.2f} GiB"
            yield Row("The same, 200M × 20", shown, "20M", f"{growth:.1f}× as long", "12×", growth <= 12)
        if installed("distributed"):
            with dask_cluster() as os.environ["OLSERVE_DASK_SCHEDULER"], olserve() as server:
                seconds, spread, _ = fit(Client(server.url), server.pid, "short", 4)
                np.testing.assert_allclose(spread, ours, rtol=1e-10, atol=1e-13)
                yield Row("The same, 20M × 20, on two Dask workers", duration(seconds))
