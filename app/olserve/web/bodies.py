"""Request bodies: the limit of each route, compression, and a cap on all that is held in memory."""

import asyncio
import zlib

from starlette.types import Message, Receive

from olserve.errors import TooLarge, TooMany, UnsupportedEncoding
from olserve.settings import Settings
from olserve.web.access import Headers
from olserve.web.uploads import WRITE_BYTES
from olserve_core.errors import InputError

MAX_JSON_BYTES = 1 << 20
MAX_PREDICTION_BYTES = 256 << 20
MAX_IMPORT_BYTES = 1 << 30
_DATASETS = "/v1/datasets"
_UNCOUNTED_BYTES = 64 << 10
"""Any connection may hold this much, so a small request is never refused."""
_LARGE_SHARE = 0.75
"""Bodies over `MAX_JSON_BYTES` leave the rest of the cap to ordinary ones."""
_PIECE_BYTES = 1 << 20
_GZIP_OR_DEFLATE = 32 + zlib.MAX_WBITS


class Bodies:
    """Those of one process. Only the event loop touches them."""

    def __init__(self, settings: Settings) -> None:
        self.cap = settings.max_buffered_bytes
        self.held = 0
        self._upload_limits = {_DATASETS: settings.max_upload_bytes, "/v1/models/import": MAX_IMPORT_BYTES}

    def open(self, path: str, headers: Headers, receive: Receive) -> Body | None:
        """None if the body is plainly small, and can be received as it is."""
        if path.endswith(("/predict", "/infer")):
            limit = MAX_PREDICTION_BYTES
        else:
            limit = self._upload_limits.get(path, MAX_JSON_BYTES)
        length = int(headers.get(b"content-length", 0))
        if length > limit:
            raise _too_large(limit)
        # A dataset's compression is found from its bytes, whatever the header says.
        if b"content-encoding" in headers and path != _DATASETS:
            receive = _decoded(receive, headers[b"content-encoding"].lower(), limit)
        elif length <= _UNCOUNTED_BYTES and b"transfer-encoding" not in headers:
            return None
        return Body(self, receive, limit, WRITE_BYTES if path in self._upload_limits else limit)


class Body:
    """Counts against the cap from its arrival until `close`. An upload goes to disk past `most_held`."""

    def __init__(self, bodies: Bodies, receive: Receive, limit: int, most_held: int) -> None:
        self._bodies = bodies
        self._receive = receive
        self._limit = limit
        self._most_held = most_held
        self._received = 0
        self._held = 0

    async def receive(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        if self._received > self._limit:
            raise _too_large(self._limit)
        if (size := min(self._received, self._most_held)) > max(self._held, _UNCOUNTED_BYTES):
            self._hold(size)
        return message

    def close(self) -> None:
        self._bodies.held -= self._held
        self._held = 0

    def _hold(self, size: int) -> None:
        cap = self._bodies.cap
        others = self._bodies.held - self._held
        if others and others + size > (cap if size <= MAX_JSON_BYTES else cap * _LARGE_SHARE):
            self.close()
            message = f"Other requests fill the server's {cap:,} bytes for bodies. Try again shortly."
            raise TooMany("buffers_full", message)
        self._bodies.held = others + size
        self._held = size


def _too_large(limit: int) -> TooLarge:
    return TooLarge("body_too_large", f"The body is over this route's limit of {limit:,} bytes. Send less.")


def _decoded(receive: Receive, encoding: bytes, limit: int) -> Receive:
    """A value that names no compression, such as the common slip `utf-8`, is ignored."""
    if encoding in (b"br", b"compress", b"zstd") or b"," in encoding:
        message = f"A body cannot have the Content-Encoding '{encoding[:50].decode('latin-1')}'. Use gzip."
        raise UnsupportedEncoding("unsupported_encoding", message)
    return _Inflating(receive, limit).receive if encoding in (b"gzip", b"x-gzip", b"deflate") else receive


class _Inflating:
    """Gives a piece at a time, so that a small body that unpacks to gigabytes meets its limit first."""

    def __init__(self, receive: Receive, limit: int) -> None:
        self._receive = receive
        self._limit = limit
        self._received = 0
        self._inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
        self._packed = b""
        self._has_more = True

    async def receive(self) -> Message:
        if self._packed:
            await asyncio.sleep(0)  # other requests get a turn
        else:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._packed = message.get("body", b"")
            self._has_more = message.get("more_body", False)
            self._received += len(self._packed)
            if self._received > self._limit:
                raise _too_large(self._limit)
        piece = self._inflate() if self._packed else b""
        is_last = not (self._packed or self._has_more)
        if is_last and not self._inflater.eof:
            raise _damaged()
        return {"type": "http.request", "body": piece, "more_body": not is_last}

    def _inflate(self) -> bytes:
        if self._inflater.eof:  # gzip may have several members
            self._inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
        try:
            piece = self._inflater.decompress(self._packed, _PIECE_BYTES)
        except zlib.error:
            raise _damaged() from None
        self._packed = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        return piece


def _damaged() -> InputError:
    return InputError("invalid_request", "The body is cut short, or not compressed as Content-Encoding says.")
