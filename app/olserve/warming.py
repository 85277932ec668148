"""Compiling the kernels, or loading them from their cache, before a request needs them.

Processes that share the cache share the work. Each takes the first step that no other is compiling, and at
the end loads what the others compiled.
"""

import fcntl
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from olserve_core.kernels import cache_folder

log = logging.getLogger(__name__)

type Step = Callable[[], object]
"""A function that runs some kernels. Its name identifies it between processes."""


def warm_up(*stages: Sequence[Step]) -> None:
    """A stage starts when all of the one before is loaded."""
    for steps in stages:
        taken_by_others = [step for step in steps if not _run(step, fcntl.LOCK_EX | fcntl.LOCK_NB)]
        for step in taken_by_others:
            _run(step, fcntl.LOCK_EX)


def is_compiled(step: Step) -> bool:
    return (record := _record_of(step)) is not None and record.exists() and record.stat().st_size > 0


def _run(step: Step, lock: int) -> bool:
    """False if another process is compiling this step, and the `lock` does not wait."""
    record = _record_of(step)
    if record is None or is_compiled(step):
        step()
        return True
    with record.open("a") as file:
        try:
            fcntl.flock(file, lock)
        except BlockingIOError:
            return False
        is_first = not is_compiled(step)
        started = time.perf_counter()
        step()
        if is_first:
            fields = {"step": record.name, "seconds": round(time.perf_counter() - started, 1)}
            log.info("compiled kernels", extra={"fields": fields})
            file.write("compiled\n")
    return True


def _record_of(step: Step) -> Path | None:
    """A file that is locked while the step compiles, and empty until it has."""
    folder = cache_folder()
    function = step.func if isinstance(step, partial) else step
    return folder and folder / f"{function.__module__}.{function.__name__}"
