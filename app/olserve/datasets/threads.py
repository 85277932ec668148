"""Work on a stream of large items, on several cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from olserve_core.parallel import core_count

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, a few items ahead of the consumer and no further, which bounds the memory."""
    n_threads = min(core_count(), _MOST_THREADS)
    ahead: deque[Future[R]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > n_threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
