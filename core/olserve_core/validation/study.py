"""Work in chunks that can run anywhere and in any order."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any, Protocol

from olserve_core.parallel import in_threads
from olserve_core.progress import Progress, portion, silent

_CHUNK_SECONDS, _SPREAD_SECONDS = 0.5, 2
_WORK_PER_SETUP = 5
_THREADED_SECONDS, _THREADED_TASK_SECONDS = 0.05, 1.5e-3
"""Shorter tasks mostly hold the interpreter, so threads would only get in each other's way."""
_MOST_CHUNKS = 32
_MOST_CHUNK_ROWS = 1 << 22
"""The rows in all chunks' results together, which are held at once."""


@dataclass(frozen=True)
class Plan:
    """How numbered tasks are cut into chunks. It follows from shapes alone, never from a clock."""

    n_tasks: int
    n_chunks: int
    seconds: float
    """A rough guess at the whole."""
    is_spread: bool = False
    """Whether a chunk is worth making the study again in another process, and sending back its result."""

    @classmethod
    def of(cls, n_tasks: int, seconds: float, setup: float, rows_per_chunk: int = 1) -> Plan:
        """`setup` guesses the seconds that a chunk would spend on that."""
        worthwhile = int(seconds / max(_CHUNK_SECONDS, _WORK_PER_SETUP * setup))
        wanted = min(worthwhile, _MOST_CHUNKS, _MOST_CHUNK_ROWS // rows_per_chunk)
        n_chunks = min(2 * max(ceil(wanted / 2), 1) if seconds > _THREADED_SECONDS else 1, n_tasks)
        return cls(n_tasks, n_chunks, seconds, seconds > _SPREAD_SECONDS and min(worthwhile, n_chunks) > 1)

    def chunks(self, count: int | None = None) -> list[range]:
        """The numbers of each chunk's tasks, if they are cut into `count` chunks, or else as planned."""
        count = count or self.n_chunks
        return [range(at * self.n_tasks // count, (at + 1) * self.n_tasks // count) for at in range(count)]


class Study[T](Protocol):
    """Making one checks the request. A chunk's result depends only on the study and the chunk's tasks.

    It is a `chunk_type`, made of dataclasses, plain values and arrays. `combine` may overwrite it.
    """

    plan: Plan

    @property
    def chunk_type(self) -> type: ...

    def run_chunk(self, tasks: range, progress: Progress = silent) -> Any: ...

    def combine(self, chunks: Iterable[Any], progress: Progress = silent) -> T: ...


def run[T](study: Study[T], progress: Progress = silent) -> T:
    """Do all of a study in this process."""
    plan = study.plan
    chunks = plan.chunks()
    n = len(chunks)
    chunked = portion(progress, 0, 0.95)
    if n < 2 or plan.seconds < _THREADED_TASK_SECONDS * plan.n_tasks:
        results = [study.run_chunk(chunks[at], portion(chunked, at / n, (at + 1) / n)) for at in range(n)]
    else:
        results = in_threads(lambda at, report: study.run_chunk(chunks[at], report), n, chunked)
    return study.combine(results, portion(progress, 0.95 if n else 0, 1))
