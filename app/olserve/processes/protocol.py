"""All that touches uvicorn's HTTP protocol.

It ignores offers to upgrade, bounds a request's head, drops clients that stall, and sends a reply's head and
body in one write: the second system call is a fifth of the time of a one-row prediction.
"""

import asyncio
import math
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

lazy from olserve.errors import problem

MAX_HEAD_BYTES = 64 << 10
MAX_PIPELINED = 1000
_CHECKS_PER_STALL = 6
_LINGER_SECONDS = 5


class Protocol(HttpToolsProtocol):
    def __init__(self, stall_seconds: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._stall_seconds = stall_seconds
        self._head_room = MAX_HEAD_BYTES
        self._n_advances = 0
        self._is_in_body = False
        self._is_refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))
        self._watch(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        """The parser gathers a header or trailer without limit, so it gets only what there is room for."""
        while data and not self._is_refused:
            piece, data = data[: self._head_room], data[self._head_room :]
            self._head_room -= len(piece)
            try:
                self.parser.feed_data(piece)
            except HttpParserUpgrade as offer:
                data = self._decline_upgrade() + piece[offer.args[0] :] + data
            except HttpParserError:
                self._refuse(400, "invalid_request", "The request is not valid HTTP.")
            if not self._head_room:
                detail = f"The URL and headers are over the limit of {MAX_HEAD_BYTES:,} bytes. Send less."
                self._refuse(431, "headers_too_large", detail)
            elif len(self.pipeline) > MAX_PIPELINED:
                self._drop()

    def on_headers_complete(self) -> None:
        self._advance()
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._is_in_body = True

    def on_body(self, body: bytes) -> None:
        self._advance()
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_in_body:
            self._is_in_body = False
            super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """`_watch` closes idle connections too."""

    def _advance(self) -> None:
        self._head_room = MAX_HEAD_BYTES
        self._n_advances += 1

    def _decline_upgrade(self) -> bytes:
        """The head again without `Upgrade`, for a new parser. With it, httptools would skip the body."""
        method, version = self.parser.get_method(), self.parser.get_http_version()
        if method == b"CONNECT":
            self._refuse(400, "invalid_request", "This server is not a proxy.")
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        lines = [b"%b %b HTTP/%b" % (method, self.url, version.encode())]
        lines += [b"%b:%b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _refuse(self, status: int, code: str, detail: str) -> None:
        """What the client still sends is discarded for a while, as a reset could lose it the reply."""
        if self._is_refused or self._is_in_body or (self.cycle and not self.cycle.response_complete):
            return self._drop()
        self._is_refused = True
        failure = problem(status, code, detail)
        body = failure.model_dump_json()
        self.transport.write(
            f"HTTP/1.1 {status} {failure.title}\r\ncontent-type: application/problem+json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()
        )
        self.transport.write_eof()
        self.loop.call_later(_LINGER_SECONDS, self._drop)

    def _drop(self) -> None:
        self._is_refused = True
        self.transport.abort()

    def _watch(self, last_state: object, waited: float) -> None:
        """Drop the connection once it has stood still for as long as its state allows."""
        unsent = self.transport.get_write_buffer_size()
        allowed = self._stall_seconds if unsent else self._allowed_silence()
        state = (self._n_advances, unsent, allowed)
        if state != last_state:
            waited = 0
        if waited >= allowed:
            return self._drop() if unsent else self.transport.close()
        period = self._stall_seconds / _CHECKS_PER_STALL
        self._watchdog = self.loop.call_later(period, self._watch, state, waited + period)

    def _allowed_silence(self) -> float:
        cycle = self.cycle
        if cycle is None:
            return self._stall_seconds
        if not cycle.response_complete:
            is_clients_turn = self._is_in_body and not (
                self.flow.read_paused or cycle.waiting_for_100_continue
            )
            return self._stall_seconds if is_clients_turn else math.inf
        is_between_requests = not self._is_in_body and self.scope is cycle.scope
        return self.timeout_keep_alive if is_between_requests else self._stall_seconds


class _Joining:
    """A transport that holds the head of a 200 reply until the next write, or the loop's next turn."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._soon = loop.call_soon
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif data[:12] == b"HTTP/1.1 200":
            self._head = data
            self._soon(self._flush)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")
