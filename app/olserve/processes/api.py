"""`olserve serve`."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING

import uvicorn

from olserve.logs import configure_logging
from olserve.processes.supervision import die_with, supervised_worker
from olserve.settings import Settings
from olserve.storage.database import Database
from olserve.storage.migrate import migrate_if_needed

if TYPE_CHECKING:
    from fastapi import FastAPI

_DRAIN_SECONDS = 30


def run_api(host: str, port: int, workers: int, jobs: bool, demo: bool) -> None:
    settings = Settings()
    configure_logging(settings.log_level)
    db = Database(settings.database_url)
    migrate_if_needed(db)
    db.engine.dispose()
    # uvicorn raises the signal again once it has drained. That must unwind the stack, not kill the process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="olserve-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        if jobs:
            stack.enter_context(supervised_worker(delay=0))
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"olserve is starting at {url}. The API is described at {url}/docs.", flush=True)
        uvicorn.run(
            f"{__name__}:process_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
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


def process_app() -> "FastAPI":
    """Set up one API process."""
    if parent := multiprocessing.parent_process():
        die_with(parent.pid or 0)
    gc.disable()  # imports make no garbage, and looking for it slows them
    from olserve.main import create_app

    settings = Settings()
    configure_logging(settings.log_level)
    app = create_app(settings)
    gc.freeze()  # later collections skip the modules, and so do not stall predictions
    gc.enable()
    sys.setswitchinterval(0.0005)  # how long a computing thread can keep the event loop waiting
    return app
