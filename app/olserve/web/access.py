"""Who may do what: keys and the sessions that they start, or loopback only when there are no keys."""

import base64
import hashlib
import ipaddress
import re
from functools import lru_cache

from olserve.errors import Forbidden, Unauthorized
from olserve.settings import Settings
from olserve.web.sessions import has_session

OPEN_PATHS = ("/health", "/ready", "/v2/health/live", "/v2/health/ready")
_PREDICT_PATHS = re.compile(r"/v1/models/[^/]+/(predict|schema)|/v2(/.*)?")
_AUTHORITY = re.compile(rb"(\[[0-9a-f:.]+\]|[a-z0-9.-]+)(:[0-9]+)?")
# A server that trusts these headers has already replaced the client's address with what they claim.
_PROXY_HEADERS = frozenset([b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"])
# A browser sends at least one of these with every request that can change something.
_SITE_HEADERS = frozenset([b"sec-fetch-site", b"origin"])

Headers = dict[bytes, bytes]


class Access:
    def __init__(self, settings: Settings) -> None:
        # Keys are looked up by digest, so that timing tells nothing of them.
        self._is_admin = {_digest(key.encode()): False for key in settings.predict_keys}
        self._is_admin |= {_digest(key.encode()): True for key in settings.admin_keys}
        self._admin_keys = settings.admin_keys

    def check(self, method: str, path: str, headers: Headers, client: tuple[str, int] | None) -> None:
        if not self._is_admin:
            _require_local(headers, client)
        elif path not in OPEN_PATHS:
            self._require_key(method, path, headers)

    def _require_key(self, method: str, path: str, headers: Headers) -> None:
        scheme, key = credentials(headers)
        is_admin = self._is_admin.get(_digest(key)) if scheme in (b"bearer", b"basic") else None
        # A browser adds a cookie or a remembered password to any site's request, but never a bearer key.
        if scheme != b"bearer" and has_session(headers.get(b"cookie", b""), self._admin_keys):
            is_admin = True
            is_foreign = _is_cross_site(headers) or _SITE_HEADERS.isdisjoint(headers)
        else:
            is_foreign = scheme == b"basic" and _is_cross_site(headers)
        if is_admin is None:
            raise Unauthorized("unauthorized", "Send a valid key, as 'Authorization: Bearer KEY'.")
        if is_foreign and method not in ("GET", "HEAD"):
            raise Forbidden("foreign_origin", "Only this server's own pages can act for a signed-in browser.")
        if not is_admin and not _PREDICT_PATHS.fullmatch(path):
            raise Forbidden(
                "forbidden", "This key can only predict and read input schemas. Use an admin key."
            )


def credentials(headers: Headers) -> tuple[bytes, bytes]:
    """The scheme of `Authorization` in lower case, and its key."""
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    scheme = scheme.lower()
    return scheme, _password(key.strip()) if scheme == b"basic" else key.strip()


def _require_local(headers: Headers, client: tuple[str, int] | None) -> None:
    port = _loopback_port(headers.get(b"host", b""))
    if port is None or not client or not _is_loopback(client[0]) or not _PROXY_HEADERS.isdisjoint(headers):
        message = "With no keys, only direct requests to localhost are served. Set OLSERVE_ADMIN_KEYS."
        raise Forbidden("loopback_only", message)
    origin = headers.get(b"origin")
    if origin is not None and _loopback_port(origin.partition(b"://")[2]) != port:
        message = "With no keys, pages of other sites are not served. Set OLSERVE_ADMIN_KEYS."
        raise Forbidden("foreign_origin", message)


def _is_cross_site(headers: Headers) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


@lru_cache(maxsize=64)
def _loopback_port(authority: bytes) -> bytes | None:
    """The `:port` part, perhaps empty, if the host is a loopback one."""
    match = _AUTHORITY.fullmatch(authority.lower())
    if match and (match[1] == b"localhost" or _is_loopback(match[1].strip(b"[]").decode())):
        return match[2] or b""
    return None


@lru_cache(maxsize=64)
def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def _password(credentials: bytes) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()
