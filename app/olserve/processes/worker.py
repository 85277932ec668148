"""`olserve worker`."""

import logging
import os
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from olserve.processes import importing
from olserve.processes.machine import respect_cpu_quota, writable_cache
from olserve.processes.supervision import die_with
lazy from olserve.context import Context
lazy from olserve.feature import Feature
lazy from olserve.jobs.worker import work
lazy from olserve.logs import configure_logging
lazy from olserve.registry import FEATURES
lazy from olserve.settings import Settings
lazy from olserve.storage.migrate import migrate_if_needed

_NICENESS = 5  # enough for predictions to go first, without starving jobs on a busy machine


def run_worker(parent: int | None, features: Sequence[Feature] | None = None) -> None:
    if parent is not None:
        die_with(parent)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))

    with ExitStack() as stack:
        with importing():
            configure_logging(Settings().log_level)
            stack.enter_context(writable_cache())
            context = Context(Settings())
            migrate_if_needed(context.db)
            run_jobs = partial(work, context, FEATURES if features is None else features)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        respect_cpu_quota()
        _lower_priority()
        run_jobs(stop)
    logging.shutdown()
    os._exit(0)  # a normal exit would wait for the threads of unfinished jobs


def _lower_priority() -> None:
    """On Linux each thread has its own priority, and BLAS has started some already."""
    niceness = os.nice(_NICENESS)
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)
