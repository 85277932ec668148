"""Heartbeats: how a live worker finds the jobs of one that will never return."""

import time

import sqlalchemy as sa

from olserve.storage.database import Database
from olserve.storage.tables import workers

BEAT_SECONDS = 2
DEAD_SECONDS = 12


class Heartbeat:
    """Workers count their beats and time each other's silence themselves, so no clocks need to agree."""

    def __init__(self, db: Database, worker_id: str) -> None:
        self.db = db
        self.worker_id = worker_id
        self._heard: dict[str, tuple[int, float]] = {}

    def beat(self) -> list[str]:
        """Returns the workers that have fallen silent."""
        heard, self._heard = self._heard, {}  # after an outage, everyone gets a fresh start
        with self.db.write() as connection:
            own = workers.update().where(workers.c.id == self.worker_id)
            if not connection.execute(own.values(beats=workers.c.beats + 1)).rowcount:
                connection.execute(workers.insert().values(id=self.worker_id, beats=0))
            counts = connection.execute(sa.select(workers.c.id, workers.c.beats)).all()
        now = time.monotonic()
        for worker, beats in counts:
            self._heard[worker] = (
                heard[worker] if worker in heard and heard[worker][0] == beats else (beats, now)
            )
        return [worker for worker, (_, since) in self._heard.items() if now - since > DEAD_SECONDS]

    def forget(self, worker_id: str) -> None:
        with self.db.write() as connection:
            connection.execute(workers.delete().where(workers.c.id == worker_id))
