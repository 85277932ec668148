"""What a route can ask about its caller, whom the gateway has already let in."""

from starlette.requests import Request

from olserve.context import Context
from olserve.errors import Forbidden
from olserve.web.access import Access
from olserve.web.routing import context_of


def is_admin(request: Request) -> bool:
    """Whether the caller could read the stored models themselves."""
    access = context_of(request).shared(_access)
    try:
        access.check("GET", "/v1/models", dict(request.scope["headers"]), request.scope.get("client"))
    except Forbidden:
        return False
    return True


def _access(context: Context) -> Access:
    return Access(context.settings)
