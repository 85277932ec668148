"""The cookie of a browser that has signed in: a time of expiry, signed with the admin key that was given.

Nothing is stored, so every replica accepts it, and dropping a key ends its sessions.
"""

import hmac
import time
from collections.abc import Iterable

from starlette.requests import cookie_parser

COOKIE = "olserve_session"
SECONDS = 12 * 3600


def new_session(key: bytes) -> str:
    return _signed(key, str(int(time.time()) + SECONDS))


def has_session(cookies: bytes, admin_keys: Iterable[str]) -> bool:
    session = cookie_parser(cookies.decode("latin-1")).get(COOKIE, "")
    expiry = session.partition(".")[0]
    is_genuine = any(
        hmac.compare_digest(session.encode(), _signed(key.encode(), expiry).encode()) for key in admin_keys
    )
    return is_genuine and time.time() < int(expiry)


def _signed(key: bytes, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(key, f'olserve session {expiry}'.encode(), 'sha256').hex()}"
