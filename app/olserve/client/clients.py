"""The clients: every operation, on each kind of connection."""

from olserve.client.connections import AsyncConnection, BlockingConnection
from olserve.client.operations import Operations


class Client(Operations, BlockingConnection):
    """A connection to olserve. Make one and keep it: threads can share it."""


class AsyncClient(Operations, AsyncConnection):
    """`Client` for asyncio: the same methods, awaited."""
