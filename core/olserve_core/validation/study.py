"""Work in chunks whose results are bytes, so that they can run anywhere and in any order."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from math import ceil
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from olserve_core.parallel import core_count
from olserve_core.progress import Progress, portion, silent

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_CHUNK_SECONDS = 0.25
_THREADED_TASK_SECONDS = 1.5e-3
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

    @classmethod
    def of(cls, n_tasks: int, seconds: float, rows_per_chunk: int = 1) -> "Plan":
        wanted = min(ceil(seconds / _CHUNK_SECONDS), _MOST_CHUNKS, max(_MOST_CHUNK_ROWS // rows_per_chunk, 2))
        return cls(n_tasks, min(wanted + wanted % 2 if wanted > 1 else 1, n_tasks), seconds)

    def tasks(self, chunk: int) -> range:
        return range(chunk * self.n_tasks // self.n_chunks, (chunk + 1) * self.n_tasks // self.n_chunks)


class Study(Protocol[T_co]):
    """Making one checks the request. A chunk's bytes depend only on the study and the chunk's number."""

    plan: Plan

    def run_chunk(self, chunk: int, progress: Progress = silent) -> bytes: ...

    def combine(self, chunks: Iterable[bytes], progress: Progress = silent) -> T_co: ...


def run(study: Study[T], progress: Progress = silent) -> T:
    """Do all of a study in this process."""
    shares, stopped = np.zeros(study.plan.n_chunks), False

    def run_chunk(chunk: int) -> bytes:
        def report(share: float) -> None:
            if stopped:
                raise KeyboardInterrupt
            shares[chunk] = share
            progress(0.95 * shares.sum() / len(shares))

        return study.run_chunk(chunk, report)

    if len(shares) < 2 or study.plan.seconds < _THREADED_TASK_SECONDS * study.plan.n_tasks:
        chunks = list(map(run_chunk, range(len(shares))))
    else:
        with ThreadPoolExecutor(core_count()) as pool:
            try:
                chunks = list(pool.map(run_chunk, range(len(shares))))
            finally:
                stopped = True
    return study.combine(chunks, portion(progress, 0.95, 1))


def pack(value: object) -> bytes:
    """Dataclasses, plain values and arrays as MessagePack."""

    def save(array: np.ndarray) -> memoryview:
        np.save(buffer := BytesIO(), array, allow_pickle=False)
        return buffer.getbuffer()

    return msgspec.msgpack.encode(value, enc_hook=save)


def unpack(data: bytes, kind: type[T]) -> T:
    def load(_: type, saved: Any) -> np.ndarray:
        return np.load(BytesIO(saved), allow_pickle=False)

    return msgspec.msgpack.decode(data, type=kind, dec_hook=load)
