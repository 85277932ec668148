"""Starting, supervising and stopping the processes of the service."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off the lazy modules that the block loads.

    It slows their import, and later stalls predictions.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
