"""Real processes of the service, on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

ROOT = Path(__file__).parents[2]
ROWS = [{"area": area, "price": 3 * area + (-1) ** area} for area in range(20, 60)]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Node:
    """One command, with a disk of its own."""

    prefix = ()
    """A command that runs this one."""

    def __init__(self, folder, database_url, *arguments, **settings):
        folder.mkdir()
        self.log = folder / "log"
        self.command = [*self.prefix, sys.executable, "-m", *arguments]
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("OLSERVE_")
        }
        settings |= {"database_url": database_url, "cache_dir": settings.get("cache_dir", folder / "cache")}
        self.environment |= {f"OLSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                self.command, env=self.environment, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT
            )

    def kill(self):
        if self.process.poll() is None:
            for process in (self.process, *self.process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


class Server(Node):
    def __init__(self, folder, database_url, *options, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.api = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)
        super().__init__(folder, database_url, "olserve", "serve", "--port", str(port), *options, **settings)

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(httpx.TransportError):
                return self.api.get("/ready").is_success

        until(answers)
        return self.api

    def job_worker(self):
        def find():
            with suppress(psutil.NoSuchProcess):
                return next((child for child in self.process.children() if "worker" in child.cmdline()), None)

        return until(find)


def fit(api, formula="price ~ area", **options):
    dataset = api.post("/v1/datasets", json=ROWS).raise_for_status().json()["id"]
    return api.post("/v1/models", json={"dataset": dataset, "formula": formula, "name": "m"}, **options)


def predict(api, ref="m", **options):
    return api.post(f"/v1/models/{ref}/predict", json={"rows": [{"area": 40}]}, **options)
