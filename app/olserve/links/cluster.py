"""Running a pass's tasks on a Dask cluster. Dask runs a lost worker's tasks again, on the others."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from importlib.util import find_spec
from typing import Any

lazy import distributed

from olserve.context import Context
from olserve.errors import Unreachable
from olserve_core.parallel import single_threaded_blas
from olserve_core.progress import Progress
from olserve_core.serving import in_order

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 60
_TASKS_PER_THREAD = 4


class Cluster:
    def __init__(self, context: Context) -> None:
        self._address = context.settings.dask_scheduler

    def run(self, work: Callable[..., Any], tasks: Sequence[tuple], progress: Progress) -> Iterator[Any]:
        """A `Runner`. Each pass has a client of its own, so closing that drops whatever is left of it."""
        if not find_spec("distributed"):
            raise _failure("needs Dask. Install olserve[cluster]")
        try:
            with distributed.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
                # Sent once for all tasks. Unlike scattered data, a task's result outlives its worker.
                shared = client.submit(partial(_same, work), pure=False)

                def submit(*task: object) -> distributed.Future:
                    return client.submit(partial(_run, task), shared, pure=False)

                yield from in_order(submit, tasks, _Capacity(client), progress)
        except distributed.KilledWorker as error:
            raise _failure("lost several workers to one partition. Give them more memory") from error
        except (OSError, CancelledError) as error:
            raise _failure("cannot be reached. Start it, or unset OLSERVE_DASK_SCHEDULER") from error


class _Capacity:
    """How many tasks keep the workers busy, as they come and go."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._n_threads = 0
        self._next_look = self._last_seen = time.monotonic()

    def __call__(self) -> int:
        if (now := time.monotonic()) >= self._next_look:
            if self._client.status != "running":
                raise ConnectionError("The connection to the scheduler was lost.")
            self._n_threads = sum(self._client.nthreads().values())
            self._next_look = now + 1
        if self._n_threads:
            self._last_seen = now
        elif now - self._last_seen > _NO_WORKER_SECONDS:
            raise _failure(f"has had no worker for {_NO_WORKER_SECONDS} seconds. Start some")
        return _TASKS_PER_THREAD * max(self._n_threads, 1)


def _failure(fault: str) -> Unreachable:
    return Unreachable("cluster_unreachable", f"The Dask scheduler that reads linked datasets {fault}.")


def _same[T](value: T) -> T:
    return value


def _run(task: tuple, work: Callable[..., Any]) -> Any:
    with single_threaded_blas():
        return work(*task)
