"""`olserve serve`."""

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

import uvicorn
lazy from fastapi import FastAPI

from olserve.logs import configure_logging
from olserve.processes import importing
from olserve.processes.machine import respect_cpu_quota, writable_cache
from olserve.processes.protocol import Protocol
from olserve.processes.supervision import die_with, start_child, supervised_worker
lazy from olserve.feature import warm_up_stages
lazy from olserve.main import create_app
lazy from olserve.processes.demo import load_demo
lazy from olserve.registry import FEATURES
lazy from olserve.settings import Settings
lazy from olserve.storage.database import Database
lazy from olserve.storage.migrate import migrate_if_needed
lazy from olserve.warming import is_compiled
lazy from olserve_core.kernels import cache_folder

_DRAIN_SECONDS = 30


def run_api(host: str, port: int, workers: int, jobs: bool, demo: bool) -> None:
    print("Starting olserve.", flush=True)
    with importing():
        settings = Settings()
        configure_logging(settings.log_level)
        db = Database(settings.database_url)
        migrate_if_needed(db)
    db.engine.dispose()
    # uvicorn raises the signal again once it has drained. That must unwind the stack, not kill the process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    respect_cpu_quota()
    with ExitStack() as stack:
        stack.enter_context(writable_cache())
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="olserve-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        if jobs:
            stack.enter_context(supervised_worker())
        with importing():
            _start_compiling()
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        greeting = _greeting(Settings(), address, port, demo)
        threading.Thread(target=_greet, args=(address, port, greeting), daemon=True).start()
        uvicorn.run(
            f"{__name__}:process_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=partial(Protocol, settings.stall_seconds),  # type: ignore[arg-type]
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than proxies and clients keep an idle connection
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            timeout_worker_healthcheck=30,
        )


def _start_compiling() -> None:
    first, later = warm_up_stages(FEATURES)

    def follow() -> None:
        compiler = start_child("compile")
        while not all(map(is_compiled, first)):
            time.sleep(0.5)
        print(
            "Fits and prices are ready. Other kernels, such as selection's, are still compiling.", flush=True
        )
        if not compiler.wait():
            print("All the kernels are compiled. Later starts will not wait for them.", flush=True)

    waiting = "A fit or prediction waits for those that it needs."
    if cache_folder() is None:
        remedy = "To keep them between starts, set NUMBA_CACHE_DIR to a folder that can be written."
        print(f"Compiling the numerical kernels. {waiting} {remedy}", flush=True)
    elif not all(map(is_compiled, [*first, *later])):
        print(f"Compiling the numerical kernels, once for this release. {waiting}", flush=True)
        threading.Thread(target=follow, daemon=True).start()


def _greeting(settings: Settings, address: str, port: int, demo: bool) -> str:
    """The demo is stored here, so that it is there by the time that the service is ready."""
    url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    lines = [f"olserve is at {url}, and describes itself at {url}/docs"]
    if not (settings.admin_keys or settings.predict_keys):
        lines.append("No key is set, so it serves only this machine. OLSERVE_ADMIN_KEYS opens it to others.")
    if demo:
        print("Loading the demo.", flush=True)
        lines.append(load_demo(settings, url))
    return "\n".join(lines)


def _greet(address: str, port: int, greeting: str) -> None:
    """Speak once the service listens."""
    while True:
        time.sleep(0.1)
        with suppress(OSError), socket.create_connection((address, port), timeout=1):
            return print(greeting, flush=True)


def process_app() -> FastAPI:
    """Set up one API process."""
    if parent := multiprocessing.parent_process():
        die_with(parent.pid or 0)
    with importing():
        settings = Settings()
        configure_logging(settings.log_level)
        app = create_app(settings)
    sys.setswitchinterval(0.0005)  # how long a computing thread can keep the event loop waiting
    return app
