"""HTTP load from wrk, on loopback and for a fixed time."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("{}"):read("*a")
"""
_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1}


@dataclass(frozen=True)
class Load:
    rate: float
    p99: float


def load(url: str, body: object, connections: int = 16, seconds: int = 3) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        content, script = Path(folder, "body.json"), Path(folder, "post.lua")
        content.write_text(json.dumps(body))
        script.write_text(_SCRIPT.format(content))
        printed = subprocess.check_output(
            ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--latency", "-s", script, url], text=True
        )
    assert "Non-2xx" not in printed and "Socket errors" not in printed, printed
    ((amount, unit),) = re.findall(r"99%\s+([\d.]+)(\w+)", printed)
    return Load(float(re.findall(r"Requests/sec:\s+([\d.]+)", printed)[0]), float(amount) * _UNITS[unit])


def best_rate(url: str, body: object) -> float:
    return max(load(url, body, seconds=2).rate for _ in range(3))
