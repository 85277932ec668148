"""From a reference to a compiled model, with no database read."""

import asyncio
import time
from dataclasses import dataclass, replace

import anyio
from starlette.concurrency import run_in_threadpool

from olserve import metrics
from olserve.context import Context
from olserve.errors import NotFound, Unavailable
from olserve.models.store import ModelCache
from olserve.predictions.schemas import ServedModel
from olserve.predictions.service import Served
from olserve.storage.aliases import model_refs, resolve_with_synonyms
from olserve.storage.database import not_answering
from olserve.storage.resources import LIVE, Resource
from olserve_core import Model
from olserve_core.results import Options

_MOST_REFERENCES = 50_000
_LOOKUP_THREADS = 4
_LOADED_WAIT_SECONDS = 2
"""How long the database has to say what a reference means, before its last answer is used."""
_UNLOADED_WAIT_SECONDS = 10


@dataclass(frozen=True)
class _Lookup:
    task: asyncio.Task[tuple[Resource, list[str]]]
    started: float


class Directory:
    """References, as they were last resolved. While the database is down or frozen, those answers stand."""

    def __init__(self, context: Context) -> None:
        self._db = context.db
        self._models = context.shared(ModelCache)
        self._served: dict[str, Served] = {}
        self._lookups: dict[tuple[str, int], _Lookup] = {}
        # Not the threads that serve other requests, which a database that hangs would have used up.
        self._limiter = anyio.CapacityLimiter(_LOOKUP_THREADS)

    async def find(self, ref: str) -> tuple[Served, Model]:
        generation = self._db.generation
        served = self._served.get(ref)
        model = served and self._models.peek(served.identity.id)
        if served and model and served.generation == generation:
            return served, model
        try:
            wait = _LOADED_WAIT_SECONDS if model else _UNLOADED_WAIT_SECONDS
            resource, synonyms = await self._look_up(ref, generation, wait)
            model = self._models.peek(resource.id) or await run_in_threadpool(self._load, resource)
        except NotFound:
            name = ref.removesuffix(f"@{LIVE}")
            for spelling in (name, f"{name}@{LIVE}"):
                self._served.pop(spelling, None)
            raise
        except TimeoutError:
            if not (served and model):
                raise not_answering() from None
            return served, model
        except Unavailable:
            if not (served and model):
                raise
            # The generation rises when the database is back, so there is no need to ask until then.
            if generation == self._db.generation and self._served.get(ref) is served:
                self._served[ref] = replace(served, generation=generation)
            return served, model
        return self._remember(resource, [ref, *synonyms], generation), model

    def forget_deleted(self) -> None:
        """Let go of deleted models, and of their metrics."""
        served = self._served.copy()
        loaded = self._models.ids()
        counted = metrics.counted_models()
        if not (served or loaded or counted):
            return
        stored = model_refs(self._db)
        for ref, each in served.items():
            if each.identity.id not in stored:
                self._served.pop(ref, None)
        self._models.discard(loaded - stored.keys())
        metrics.forget_models(counted - set(stored.values()))

    async def _look_up(self, ref: str, generation: int, wait: float) -> tuple[Resource, list[str]]:
        """Requests share one query, and its deadline."""
        key = (ref, generation)
        if (lookup := self._lookups.get(key)) is None:
            query = anyio.to_thread.run_sync(resolve_with_synonyms, self._db, ref, limiter=self._limiter)
            lookup = self._lookups[key] = _Lookup(asyncio.create_task(query), time.monotonic())
            lookup.task.add_done_callback(lambda task: self._end_lookup(key, task))
        await asyncio.wait([lookup.task], timeout=lookup.started + wait - time.monotonic())
        if not lookup.task.done():
            raise TimeoutError
        return lookup.task.result()

    def _end_lookup(self, key: tuple[str, int], task: asyncio.Task) -> None:
        del self._lookups[key]
        if not task.cancelled():
            task.exception()  # or asyncio logs a failure that nobody waited for

    def _load(self, resource: Resource) -> Model:
        model = self._models.open(resource)
        predictor = model.predictor
        predictor.predict(predictor.reader.rows([{}]), Options())  # loads the kernels off the event loop
        return model

    def _remember(self, resource: Resource, refs: list[str], generation: int) -> Served:
        identity = ServedModel(resource.id, resource.name, resource.version)
        served = Served(generation, identity, resource.ref, metrics.ROWS.labels(resource.ref))
        if len(self._served) > _MOST_REFERENCES:
            self._served.clear()
        for ref in refs:
            if self._served.get(ref, served).generation <= generation:
                self._served[ref] = served
        return served
