"""Problems as HTTP replies."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from olserve.errors import Problem, problem, problem_of
from olserve_core.errors import listing

MEDIA_TYPE = "application/problem+json"
# These mark a page's own call. Offered Basic, its browser would ask for a password, and never forget it.
_SCRIPT_HEADERS = frozenset(["referer", "sec-fetch-mode"])


def problem_reply(failure: Problem) -> Response:
    reply = Response(failure.model_dump_json(), failure.status, media_type=MEDIA_TYPE)
    if failure.status == 401:
        reply.headers.append("WWW-Authenticate", 'Bearer realm="olserve"')
    elif failure.status in (429, 503):
        reply.headers["Retry-After"] = "2"
    return reply


def wants_page(request: Request) -> bool:
    """Whether a person is asking. Java's `HttpURLConnection` also names HTML, but along with GIF."""
    accepted = request.headers.get("accept", "")
    return request.method == "GET" and accepted.startswith("text/html") and "image/gif" not in accepted


async def error_reply(request: Request, error: Exception) -> Response:
    headers = {}
    match error:
        case RequestValidationError():
            faults = [_fault(each["loc"], each["type"], each["msg"]) for each in error.errors()]
            failure = problem(422, "invalid_request", listing(faults) + ".")
        case HTTPException(status_code=404):
            failure = problem(404, "not_found", "There is no such route. /docs lists them.")
        case HTTPException(status_code=405):
            # The router names the methods of the first matching route only.
            routes = [r for r in request.app.state.routes if r.path_regex.match(request.scope["path"])]
            methods = {method for route in routes for method in route.methods} or {"GET"}
            headers["Allow"] = allowed = ", ".join(
                sorted(methods | {"HEAD"} if "GET" in methods else methods)
            )
            failure = problem(405, "method_not_allowed", f"This route takes {allowed}, not {request.method}.")
        case HTTPException():
            failure = problem(error.status_code, "invalid_request", error.detail)
        case ClientDisconnect():
            failure = problem(400, "invalid_request", "The request ended before its body did.")
        case _:
            failure = problem_of(error)
    if request.scope["path"].startswith("/v2"):  # where clients of the Open Inference Protocol look
        failure = failure.model_copy(update={"error": failure.detail})
    problem_page = request.app.state.problem_page
    reply = problem_page(request, failure) if problem_page and wants_page(request) else problem_reply(failure)
    if failure.status == 401 and not wants_page(request) and _SCRIPT_HEADERS.isdisjoint(request.headers):
        reply.headers.append("WWW-Authenticate", 'Basic realm="olserve"')
    reply.headers.update(headers)
    return reply


def _fault(location: tuple[str | int, ...], kind: str, message: str) -> str:
    place = f"'{'.'.join(str(step)[:100] for step in location[1:])}'" if location[1:] else "The JSON body"
    if kind == "extra_forbidden":
        return f"{place} is not a known field (remove it, or check its spelling)"
    if kind == "missing":
        return f"{place} is required"
    return f"{place}: {message.removeprefix('Value error, ').rstrip('.')[:500]}"
