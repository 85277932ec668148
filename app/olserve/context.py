"""What service functions work with, in the API and in a worker alike."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from olserve.errors import StorageFull, Unavailable
from olserve.settings import Settings
from olserve.storage.database import Database

log = logging.getLogger(__name__)


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.database_url)
        self._closed = threading.Event()
        self._shared: dict[Callable[[Context], Any], Any] = {}
        self._locks: dict[Callable[[Context], Any], threading.Lock] = {}

    def shared[T](self, factory: Callable[[Context], T]) -> T:
        """The one `factory(context)` of this process, such as a cache: `context.shared(ModelCache)`."""
        if factory not in self._shared:
            with self._locks.setdefault(factory, threading.Lock()):
                if factory not in self._shared:
                    self._shared[factory] = factory(self)
        return self._shared[factory]

    def in_background(self, task: Callable[[], object], after: float = 0, every: float | None = None) -> None:
        """Run `task` in a thread of its own, once or repeatedly, until the context closes."""

        def loop() -> None:
            delay: float | None = after
            while delay is not None and not self._closed.wait(delay):
                try:
                    task()
                except Unavailable, StorageFull:
                    pass  # the database logs these, and the next round tries again
                except Exception:
                    log.exception("background task failed")
                delay = every

        threading.Thread(target=loop, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.db.engine.dispose()
