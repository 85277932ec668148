"""The two ways to carry out a flow, blocking and with asyncio, and how a flow becomes a method of either."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Self, overload
lazy import asyncio
lazy import ssl

lazy import httpx

from olserve.client.encoding import given
from olserve.client.flows import Call, Conversation, Flow, Pause
from olserve.client.problems import Problem, address
from olserve.client.uploads import Upload

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 5
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection(ABC):
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 4,
        **httpx_options: Any,
    ) -> None:
        """`url` and `key` fall back on OLSERVE_URL and OLSERVE_KEY.

        `timeout` is the longest silence, in seconds, that one attempt allows. It does not limit a job.
        Other keywords, such as `verify` and `transport`, go to httpx.
        """
        base = _parse(url or os.environ.get("OLSERVE_URL") or DEFAULT_URL)
        key = (os.environ.get("OLSERVE_KEY", "") if key is None else key).strip()
        if not key.isprintable():
            raise Problem("invalid_request", "The key holds a line break or another control character.")
        defaults: dict[str, object] = {"trust_env": base.host not in _LOOPBACK}  # no proxy can reach those
        if base.scheme == "http":
            defaults["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # skips loading the authorities
        self._http = self._open(base_url=base, **defaults | httpx_options)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._server = Conversation(base, retries)
        self._timeout = timeout

    def __repr__(self) -> str:
        return f"{type(self).__name__}({address(self._server.url)!r})"

    @abstractmethod
    def _open(self, **options: Any) -> Any: ...

    def _request(self, call: Call, chunks_of: Callable[[Upload], object]) -> httpx.Request:
        headers = self._headers | given({"Idempotency-Key": call.key})
        if call.wait is not None:
            headers["Prefer"] = f"wait={call.wait}"
        if isinstance(call.body, Upload):
            headers |= {"Content-Type": "application/octet-stream", "Content-Length": str(call.body.size)}
        elif call.body:
            headers["Content-Type"] = "application/json"
        return self._http.build_request(
            call.method,
            call.path,
            params=given(call.query) or None,
            headers={name: value.encode() for name, value in headers.items()},
            content=chunks_of(call.body) if isinstance(call.body, Upload) else call.body,
            timeout=httpx.Timeout(
                self._timeout + (call.wait or 0), connect=min(self._timeout, _CONNECT_SECONDS)
            ),
        )


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 1 << 16:
            return parsed
    except httpx.InvalidURL:
        pass
    raise Problem("invalid_request", f"The server's URL must have the form {DEFAULT_URL}.")


class BlockingConnection(Connection):
    def _open(self, **options: Any) -> httpx.Client:
        return httpx.Client(**options)

    def _run[T](self, flow: Flow[T]) -> T:
        resume: Any = flow.send
        outcome: object = None
        while True:
            try:
                step = resume(outcome)
            except StopIteration as end:
                return end.value
            try:
                resume, outcome = flow.send, self._do(step)
            except BaseException as error:
                resume, outcome = flow.throw, error

    def _do(self, step: Any) -> object:
        if isinstance(step, Call):
            return self._http.send(self._request(step, iter))
        if isinstance(step, Pause):
            time.sleep(step.seconds)
            return None
        return step()

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncConnection(Connection):
    def _open(self, **options: Any) -> httpx.AsyncClient:
        return httpx.AsyncClient(**options)

    async def _run[T](self, flow: Flow[T]) -> T:
        resume: Any = flow.send
        outcome: object = None
        while True:
            try:
                step = resume(outcome)
            except StopIteration as end:
                return end.value
            try:
                resume, outcome = flow.send, await self._do(step)
            except GeneratorExit:
                raise
            except BaseException as error:
                resume, outcome = flow.throw, error

    async def _do(self, step: Any) -> object:
        if isinstance(step, Call):
            return await self._http.send(self._request(step, aiter))
        return await (asyncio.sleep(step.seconds) if isinstance(step, Pause) else asyncio.to_thread(step))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class operation[**P, T]:
    """Turns a flow into a method: a plain one of `Client`, and a coroutine of `AsyncClient`."""

    def __init__(self, flow: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        self.flow = flow
        self.__doc__ = flow.__doc__

    @overload
    def __get__(self, client: BlockingConnection, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: AsyncConnection, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Callable[P, Any]:
        @wraps(self.flow)
        def method(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> object:
            return client._run(self.flow(client, *args, **kwargs))

        return method.__get__(client, owner)
