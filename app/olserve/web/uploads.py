"""Receiving a file without holding it in memory."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request

from olserve_core.errors import InputError

_WRITE_BYTES = 1 << 20


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Path]:
    """The raw body, or the multipart field `file`, as a path that lasts for the block."""
    # The file has no name on disk, so not even kill -9 leaves it behind.
    with tempfile.TemporaryFile(buffering=_WRITE_BYTES) as file:
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            async with request.form(max_files=1) as form:
                upload = form.get("file")
                if not isinstance(upload, UploadFile) or len(form) > 1:
                    message = (
                        "A multipart upload holds one file, in the field 'file'. Options go in the query."
                    )
                    raise InputError("invalid_request", message)
                await run_in_threadpool(shutil.copyfileobj, upload.file, file, _WRITE_BYTES)
        else:
            pending = bytearray()
            async for chunk in request.stream():
                pending += chunk
                if len(pending) >= _WRITE_BYTES:
                    await run_in_threadpool(file.write, pending)
                    pending.clear()
            file.write(pending)
        file.seek(0)
        yield Path(f"/dev/fd/{file.fileno()}")
