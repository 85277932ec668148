"""The service's errors, and the one place where any exception becomes an RFC 9457 problem.

Raise the core's `InputError` (422) or one of these, with a code that docs/errors.md lists:

    raise Conflict("in_use", "Dataset 'ames@1' is used by model 'price@2'. Delete that first.")
"""

import errno
import logging
from http import HTTPStatus

from pydantic import BaseModel, ConfigDict, Field

from olserve_core.errors import FormulaError, OlserveError

log = logging.getLogger(__name__)

_ROUTES = {
    "not_nested": " POST /v1/comparisons does that.",
    "too_many_reductions": " POST /v1/models/{ref}/scores does that.",
}
"""Where to take the advice that ends a message of the core, which knows no routes."""


class ServiceError(OlserveError):
    status = 500


class Unauthorized(ServiceError):
    status = 401


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class UnsupportedEncoding(ServiceError):
    status = 415


class TooMany(ServiceError):
    status = 429


class Unavailable(ServiceError):
    status = 503


class Unreachable(ServiceError):
    """A source or a cluster. Unlike the database, a job does not wait for it to come back."""

    status = 503


class StorageFull(ServiceError):
    status = 507

    def __init__(self) -> None:
        super().__init__("storage_full", "The server's disk is full, so nothing was stored. Free some space.")


class Problem(BaseModel):
    """Why a request or a job failed."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    code: str = Field(description="Stable: match on this.", examples=["unknown_column"])
    detail: str = Field(examples=["There is no column 'aera'. Did you mean 'area'?"])


def problem(status: int, code: str, detail: str, **members: object) -> Problem:
    printable = detail.encode(errors="backslashreplace").decode()  # it may quote a lone surrogate
    title = HTTPStatus(status).phrase
    return Problem(type="about:blank", title=title, status=status, code=code, detail=printable, **members)


def problem_of(error: Exception) -> Problem:
    """Only our own messages reach a client: a library's may hold a path or a password."""
    match error:
        case ServiceError():
            if isinstance(error, Unreachable):
                log.error(error.code, extra={"fields": {"reason": str(error.__cause__ or error)}})
            return problem(error.status, error.code, error.message)
        case FormulaError():
            return problem(422, error.code, error.message, position=error.position)
        case OlserveError():
            return problem(422, error.code, error.message + _ROUTES.get(error.code, ""))
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return problem_of(StorageFull())
        case MemoryError():
            detail = "This needs more memory than the server has. Use fewer rows or columns."
            return problem(413, "out_of_memory", detail)
    log.error("unexpected error", exc_info=error)
    return problem(500, "internal_error", "The server failed unexpectedly. Its log has the details.")
