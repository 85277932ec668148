"""The HTTP client, whose public names `olserve` exports.

Each operation is written once, as a generator that yields what it needs done (see `flows`). `Client`
does those things in turn, and `AsyncClient` awaits them.
"""
