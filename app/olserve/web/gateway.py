"""The one middleware: request ids, access, body limits, fast routes, errors, metrics and logs.

It is a single layer of plain ASGI because a prediction takes only tens of microseconds in all.
"""

import itertools
import logging
import re
import secrets
from collections.abc import Awaitable, Sequence
from functools import cache
from time import perf_counter

from fastapi.routing import APIRoute
from prometheus_client import Counter, Histogram
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from olserve import logs, metrics
from olserve.settings import Settings
from olserve.web.access import OPEN_PATHS, Access
from olserve.web.bodies import Bodies
from olserve.web.problems import error_reply
from olserve.web.routing import unknown_parameter

log = logging.getLogger(__name__)

_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_METHODS = ("GET", "POST", "PUT", "DELETE")
_QUIET_PATHS = (*OPEN_PATHS, "/metrics")


class Gateway:
    def __init__(self, app: ASGIApp, settings: Settings, fast_routes: Sequence[APIRoute]) -> None:
        self.app = app
        self.access = Access(settings)
        self.fast_routes = fast_routes
        self.bodies = Bodies(settings)
        self.ids = map((secrets.token_hex(6).encode() + b"-%x").__mod__, itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = perf_counter()
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = next(self.ids)
        status = 0
        is_quiet = path in _QUIET_PATHS
        body = None

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        try:
            self.access.check(method, path, headers, scope.get("client"))
            if body := self.bodies.open(path, headers, receive):
                receive = body.receive
            for route in self.fast_routes:
                if (match := route.path_regex.match(path)) and method in (route.methods or ()):
                    scope["route"] = route
                    is_quiet = True
                    scope["path_params"] = parameters = match.groupdict()
                    request = Request(scope, receive)
                    if scope["query_string"] and request.query_params:
                        raise unknown_parameter(next(iter(request.query_params)), set())
                    reply = await route.endpoint(request, **parameters)
                    await reply(scope, receive, send_with_id)
                    break
            else:
                logs.request_id.set(request_id.decode())
                await self.app(scope, receive, send_with_id)
        except Exception as error:
            if status:
                raise  # the reply has begun, and only a broken connection can show that it is incomplete
            logs.request_id.set(request_id.decode())
            await (await error_reply(Request(scope), error))(scope, receive, send_with_id)
        finally:
            if body:
                body.close()
            seconds = perf_counter() - started
            template = getattr(scope.get("route"), "path", "unmatched")
            requests, latency = _meters(method if method in _METHODS else "other", template, status)
            requests.inc()
            latency.observe(seconds)
            if status >= 400 or not is_quiet:
                logs.request_id.set(request_id.decode())
                fields = {
                    "method": method,
                    "path": path[:200],
                    "status": status,
                    "seconds": round(seconds, 4),
                }
                log.info("request", extra={"fields": fields})


@cache
def _meters(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return metrics.REQUESTS.labels(method, route, status), metrics.LATENCY.labels(method, route)
