"""Threaded passes over row blocks."""

import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

from threadpoolctl import OpenBLASController, ThreadpoolController

from olserve_core.progress import Progress, silent

_BLOCK_CELLS = 1 << 17
_SPAN_CELLS = 1 << 20
_LEAST_SHARED = 1 << 19
_WIDE = 300
_blas_lock = threading.Lock()
_blas_users: list[Callable[[], None]] = []


@cache
def core_count() -> int:
    """The cores that this process may fill: those that it can run on, or its container's quota."""
    return min(os.process_cpu_count() or 1, cpu_quota(Path("/sys/fs/cgroup")) or sys.maxsize)


def cpu_quota(cgroup: Path) -> int | None:
    """In cores, rounded up. Versions 2 and 1 of Linux's control groups write "max" and -1 for none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None
    return None


def block_rows(width: int) -> int:
    """Rows that keep a block of this width in cache, yet long enough for BLAS to reach its speed."""
    rows = min(max(_BLOCK_CELLS // max(width, 1) // 64 * 64, 1024), 16_384)
    return rows + 8  # so that the columns of a row fall in different cache sets


def map_spans[T](
    work: Callable[[Iterator[slice]], T], n_rows: int, width: int, progress: Progress = silent, most: int = 16
) -> list[T]:
    """Cut the rows into spans, and give `work` each span's blocks in a thread. Results are in row order.

    The cuts depend on the data's shape alone, so sums do not depend on the machine's cores.
    """
    size = block_rows(width)
    blocks = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    cells = n_rows * width
    n_spans = min(most, len(blocks), max(cells // _SPAN_CELLS, 2 if cells >= _LEAST_SHARED else 1))
    if n_spans < 2:
        # BLAS's own threads gain nothing on a narrow block, and spin long after it.
        with single_threaded_blas() if width < _WIDE else nullcontext():
            return [work(_reporting(blocks, progress))]
    n_spans -= n_spans % 2

    def span(index: int, report: Progress) -> T:
        return work(
            _reporting(blocks[index * len(blocks) // n_spans : (index + 1) * len(blocks) // n_spans], report)
        )

    return in_threads(span, n_spans, progress)


def in_threads[T](task: Callable[[int, Progress], T], n_tasks: int, progress: Progress = silent) -> list[T]:
    """The results of numbered tasks, in order. When one fails, the others stop at their next report.

    The caller takes tasks too, and alone calls `progress`. It never waits for a helper to start, so short
    work does not pay for waking one, and a task may itself call this.
    """
    results: dict[int, T] = {}
    waiting, shares, failures = iter(range(n_tasks)), [0.0] * n_tasks, list[BaseException]()

    def take_tasks(listener: Progress) -> None:
        def report(share: float) -> None:
            if failures:
                raise failures[0]
            shares[index] = share
            listener(sum(shares) / n_tasks)

        try:
            for index in waiting:
                report(0)
                results[index], shares[index] = task(index, report), 1
        except BaseException as failure:
            failures.append(failure)

    with single_threaded_blas():
        offer = weakref.proxy(take_tasks)  # an offer that is never taken up must not keep the results alive
        helpers = [_pool().submit(offer, silent) for _ in range(min(core_count(), n_tasks) - 1)]
        take_tasks(progress)
        started = [helper for helper in helpers if not helper.cancel()]
        while wait(started, timeout=0.25).not_done:
            try:
                progress(sum(shares) / n_tasks)
            except BaseException as failure:
                failures.append(failure)
    if failures:
        raise failures[0]
    return [results[index] for index in range(n_tasks)]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS off the cores that our own threads fill. The last one out restores the global setting."""
    with _blas_lock:
        _blas_users.append(_blas_users[0] if _blas_users else _blas().limit(limits=1).restore_original_limits)
        OpenBLASController.clear_controlling_thread()  # or threadpoolctl ignores every other thread
    try:
        yield
    finally:
        with _blas_lock:
            restore = _blas_users.pop()
            if not _blas_users:
                restore()
                OpenBLASController.clear_controlling_thread()


def _reporting(blocks: list[slice], progress: Progress) -> Iterator[slice]:
    for index, block in enumerate(blocks):
        progress(index / len(blocks))
        yield block


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(core_count() - 1, 1), "olserve-core")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
