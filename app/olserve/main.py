"""The ASGI application. Any server can run it: `uvicorn --factory olserve.main:create_app`."""

import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import FrameType

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from olserve.context import Context
from olserve.feature import Feature, start_features
from olserve.jobs.queue import queue_client
from olserve.registry import FEATURES
from olserve.settings import Settings
from olserve.storage import parts
from olserve.storage.migrate import migrate_if_needed
from olserve.web.gateway import Gateway
from olserve.web.openapi import PROBLEM_RESPONSES, add_docs
from olserve.web.problems import error_reply
from olserve.web.uploads import clear_abandoned_uploads
from olserve.web.waiting import Waiters

_POLL_SECONDS = 0.25
_IDLE_SECONDS = 1
_SWEEP_SECONDS = 30
_WARM_AFTER_SECONDS = 0.5  # the first predictions after a restart go first


def create_app(settings: Settings | None = None, features: Sequence[Feature] = FEATURES) -> FastAPI:
    context = Context(settings or Settings())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        migrate_if_needed(context.db)
        context.db.poll_changes()
        context.in_background(context.db.poll_changes, after=_POLL_SECONDS, every=_POLL_SECONDS)
        context.in_background(context.db.checkpoint_if_idle, after=_IDLE_SECONDS, every=_IDLE_SECONDS)
        context.in_background(lambda: _sweep(context), after=_SWEEP_SECONDS, every=_SWEEP_SECONDS)
        context.in_background(lambda: context.shared(queue_client), after=_WARM_AFTER_SECONDS)
        start_features(context, features, _WARM_AFTER_SECONDS)
        _before_stopping(context.shared(Waiters).drain)
        yield
        context.close()

    app = FastAPI(
        title="olserve",
        summary="Fit, select, validate and serve linear regression models.",
        version=version("olserve"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=PROBLEM_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: error_reply, RequestValidationError: error_reply},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.context = context
    app.state.problem_page = next((each.problem_page for each in features if each.problem_page), None)
    routers = [router for feature in features for router in (feature.router, feature.fast_router)]
    for router in routers:
        app.include_router(router)
    app.state.routes = [route for router in routers for route in router.routes]
    fast_routes = [r for feature in features for r in feature.fast_router.routes if isinstance(r, APIRoute)]
    app.add_middleware(Gateway, settings=context.settings, fast_routes=fast_routes)
    add_docs(app, {name: schema for feature in features for name, schema in feature.schemas.items()})
    return app


def _sweep(context: Context) -> None:
    clear_abandoned_uploads(context)
    parts.sweep(context.db)


def _before_stopping(action: Callable[[], None]) -> None:
    """ASGI tells an application of a shutdown only after its requests end, so listen for the signal."""
    if threading.current_thread() is not threading.main_thread():
        return
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    stops = {int(number): handler for number, handler in handlers.items() if callable(handler)}

    def stop(number: int, frame: FrameType | None) -> None:
        action()
        stops[number](number, frame)

    for number in stops:
        signal.signal(number, stop)
