"""What benchmarks share: timing, data, a server, peers in R or Python 3.14, and the result's rows."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
PEERS_PYTHON = Path(__file__).resolve().parents[1] / ".venv-peers" / "bin" / "python"
"""Has the peers that cannot run on our Python: see peers.txt."""


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        target = self.target + (" **missed**" if self.target and not self.met else "")
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio} | {target} |"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def race(work: str, ours: float, peers: dict[str, float], target: float | None = None) -> Row:
    """Our seconds beside the peers', with the ratio to the fastest."""
    if not peers:
        return Row(work, duration(ours), "skipped")
    ratio, listed = (
        min(peers.values()) / ours,
        "; ".join(f"{name} {duration(s)}" for name, s in peers.items()),
    )
    shown = f"{ratio:,.{int(ratio < 20)}f}×"
    return Row(
        work,
        duration(ours),
        listed,
        shown,
        f"{target:g}×" if target else "",
        ratio >= (target or 0),
    )


def best_of[T](times: int, run: Callable[[], T]) -> tuple[float, T]:
    """The least seconds, and the answer."""
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - started)
    return min(seconds), answer


def installed(*needs: str) -> bool:
    """Whether each `module`, `peer:module`, `R:package` or `program:name` is here. Names one that is not."""
    for need in needs:
        kind, _, name = need.rpartition(":")
        if kind == "R":
            check = ["Rscript", "-e", f"library({name})"]
            found = (
                bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
            )
        elif kind == "peer":
            lookup = f"import importlib.util as u; raise SystemExit(not u.find_spec('{name}'))"
            found = PEERS_PYTHON.exists() and not subprocess.run([PEERS_PYTHON, "-c", lookup]).returncode
        else:
            found = bool(shutil.which(name) if kind else find_spec(name))
        if not found:
            print(f"Skipped: {name} is not installed.", file=sys.stderr)
            return False
    return True


def in_r(script: str, data: pd.DataFrame, *arguments: object) -> np.ndarray:
    """The numbers that a script leaves in `answer`, given the table as `data` and the rest as `arguments`."""
    start = "given <- commandArgs(TRUE); data <- read.csv(given[1]); arguments <- given[-(1:2)]"
    with tempfile.TemporaryDirectory() as folder:
        source, table, answer = (Path(folder, name) for name in ("script.R", "data.csv", "answer"))
        source.write_text(f"{start}\n{script}\nwriteBin(as.double(answer), given[2])\n")
        data.to_csv(table, index=False)
        subprocess.run(
            ["Rscript", source, table, answer, *map(str, arguments)], check=True, capture_output=True
        )
        return np.fromfile(answer)


def in_peers(module: str, data: pd.DataFrame, *arguments: object) -> Any:
    """What `answer(data, *arguments)` of a module in `benchmarks/` returns when `PEERS_PYTHON` runs it.

    The arguments and the answer travel as JSON. The module times its own work, and cannot import olserve.
    """
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "data.parquet")
        answer = Path(folder, "answer.json")
        data.to_parquet(table)
        command = [PEERS_PYTHON, "-m", "benchmarks.run_peer", module, table, json.dumps(arguments), answer]
        subprocess.run(command, check=True, stdout=sys.stderr)
        return json.loads(answer.read_text())


def draw(n: int, p: int, k: int, seed: int = 0) -> pd.DataFrame:
    """Predictors with correlation 0.5^|i - j|, of which k have coefficient 1, and noise with σ = 5."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(p, n))
    for j in range(1, p):
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    y = x[random.choice(p, k, replace=False)].sum(axis=0) + random.normal(0, 5, n)
    return pd.DataFrame({f"x{j}": x[j] for j in range(p)} | {"y": y})


def with_factors(data: pd.DataFrame, *sizes: int) -> pd.DataFrame:
    """Add the factors f0, f1 and so on, each with an effect on y."""
    random = np.random.default_rng(1)
    for index, size in enumerate(sizes):
        codes = random.integers(size, size=len(data))
        levels = pd.Categorical.from_codes(codes, [f"level {code:04}" for code in range(size)])
        data = data.assign(**{f"f{index}": levels}, y=data["y"] + random.normal(0, 2, size)[codes])
    return data


@dataclass(frozen=True)
class Server:
    url: str
    pid: int


@contextmanager
def running(
    command: Sequence[str], python: str | Path = sys.executable, **environment: str
) -> Iterator[Server]:
    """A server on a free loopback port, which goes after `--port`, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(python), "-m", *command, "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(3000):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            httpx.get(f"http://127.0.0.1:{port}/ready", timeout=60)
            yield Server(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


@contextmanager
def olserve(folder: str | None = None, settle: float = 5) -> Iterator[Server]:
    """`olserve serve` on SQLite, given time to load its kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        home = folder or scratch
        settings = {"DATABASE_URL": f"sqlite:///{home}/olserve.db", "CACHE_DIR": home, "LOG_LEVEL": "error"}
        with running(
            ["olserve", "serve"], **{f"OLSERVE_{name}": value for name, value in settings.items()}
        ) as server:
            time.sleep(settle)
            yield server
