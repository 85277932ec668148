"""Work on a stream of large items, on several cores."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from olserve_core.parallel import core_count

_MOST_THREADS = 4
_FEW_ROWS = 20_000


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], n_rows: float = math.inf) -> Iterator[R]:
    """Like `map`, a few items ahead of the consumer and no further, which bounds the memory.

    Work on columns of few rows gets one thread, as more would only take turns in the interpreter.
    """
    n_threads = 1 if n_rows < _FEW_ROWS else min(core_count(), _MOST_THREADS)
    ahead: deque[Future[R]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > n_threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
