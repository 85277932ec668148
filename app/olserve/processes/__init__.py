"""Starting, supervising and stopping the processes of the service."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off the modules. It slows their import, and later stalls predictions."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
