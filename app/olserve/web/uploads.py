"""Receiving a file without holding it in memory."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request

from olserve.context import Context
from olserve.web.routing import context_of
from olserve_core.errors import InputError

WRITE_BYTES = 1 << 20
_LOCKED_WITHIN_SECONDS = 10


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Path]:
    """The raw body, or the multipart field `file`, alone in a scratch folder that lasts for the block."""
    uploads = _uploads(context_of(request))
    uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=uploads))
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with (folder / "upload").open("wb") as file:
            await _receive(request, file)
        yield folder / "upload"
    finally:
        os.close(lock)
        context_of(request).in_background(lambda: shutil.rmtree(folder, ignore_errors=True))


def clear_abandoned_uploads(context: Context) -> None:
    """Remove the folders of processes that were killed, and so hold their locks no longer."""
    for folder in _uploads(context).glob("*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _LOCKED_WITHIN_SECONDS:
                lock = os.open(folder, os.O_RDONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)
                finally:
                    os.close(lock)


def _uploads(context: Context) -> Path:
    return context.settings.cache_dir / "uploads"


async def _receive(request: Request, file: BinaryIO) -> None:
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=1) as form:
            upload = form.get("file")
            if not isinstance(upload, UploadFile) or len(form) > 1:
                message = "A multipart upload holds one file, in the field 'file'. Options go in the query."
                raise InputError("invalid_request", message)
            await run_in_threadpool(lambda: shutil.copyfileobj(upload.file, file, WRITE_BYTES))
        return
    pending, size = [], 0
    async for chunk in request.stream():
        pending.append(chunk)
        size += len(chunk)
        if size >= WRITE_BYTES:
            await run_in_threadpool(file.writelines, pending)
            pending, size = [], 0
    file.writelines(pending)
