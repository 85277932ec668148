"""Running the tasks of a pass: the same loop drives this process's threads and a cluster's workers."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, Protocol

from olserve_core.parallel import core_count, single_threaded_blas
from olserve_core.progress import Progress

_REPORT_SECONDS = 0.25


class Future(Protocol):
    def done(self) -> bool: ...

    def exception(self, timeout: float) -> object: ...

    def result(self) -> Any: ...

    def cancel(self) -> object: ...


def in_order(
    submit: Callable[..., Future], tasks: Sequence[tuple], ahead: Callable[[], int], progress: Progress
) -> Iterator[Any]:
    """The tasks' results. Only `ahead()` are under way at once, so results never pile up."""
    waiting = iter(tasks)
    started: deque[Future] = deque()
    n_done = 0
    try:
        while n_done < len(tasks):
            progress(n_done / len(tasks))
            started.extend(submit(*task) for task in islice(waiting, max(ahead() - len(started), 0)))
            with suppress(TimeoutError):
                started[0].exception(_REPORT_SECONDS)
            if started[0].done():
                n_done += 1
                yield started.popleft().result()
    finally:
        for future in started:
            future.cancel()


def run_here(work: Callable[..., Any], tasks: Sequence[tuple], progress: Progress) -> Iterator[Any]:
    """A `Runner` on this process's cores."""
    pool = ThreadPoolExecutor(core_count(), "olserve-partition")
    try:
        with single_threaded_blas():
            yield from in_order(
                lambda *task: pool.submit(work, *task), tasks, lambda: 2 * core_count(), progress
            )
    finally:
        pool.shutdown(wait=False)
