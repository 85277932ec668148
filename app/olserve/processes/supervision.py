"""A child process that is restarted when it dies, and never outlives its parent."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_STOP_SECONDS = 8
_RESTART_SECONDS = 0.5


def start_child(command: str) -> subprocess.Popen[bytes]:
    # -P keeps the current folder's modules from shadowing ours.
    return subprocess.Popen([sys.executable, "-P", "-m", "olserve", command, "--parent", str(os.getpid())])


@contextmanager
def supervised_worker() -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        pause = 0.0
        while not stopping.wait(pause):
            child = start_child("worker")
            while child.poll() is None and not stopping.wait(0.1):
                pass
            if stopping.is_set():
                _stop(child)
            else:
                log.warning("worker died", extra={"fields": {"exit_code": child.returncode}})
            pause = _RESTART_SECONDS

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
