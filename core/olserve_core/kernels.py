"""How the core compiles its loops with Numba, and where it keeps the machine code.

Numba notices a change only in a kernel's own file, though the kernel's code holds its callees too. So the
cache is a folder named after the text of every kernel, and an upgrade never finds the old release's code.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable
from platformdirs import user_cache_path

REORDER = {"contract", "reassoc", "nsz"}
"""The `fastmath` flags that let sums vectorise. NaN and infinity keep their meanings."""
_settings: Any = numba.config


def kernel[F: Callable](**options: Any) -> Callable[[F], F]:
    """Compile a function that Python calls. It releases the interpreter, and x / 0 is as in NumPy."""

    def compile_lazily(function: F) -> F:
        folder = cache_folder()
        outer_folder = _settings.CACHE_DIR
        _settings.CACHE_DIR = str(folder or "")
        try:
            return numba.njit(cache=folder is not None, nogil=True, error_model="numpy", **options)(function)
        finally:
            _settings.CACHE_DIR = outer_folder

    return compile_lazily


def routine[F: Callable](**options: Any) -> Callable[[F], F]:
    """Compile a function into the kernels that call it. From Python, it runs as written."""
    return register_jitable(error_model="numpy", **options)


@cache
def cache_folder() -> Path | None:
    """Under `NUMBA_CACHE_DIR`, or else the user's cache. None if it cannot be written."""
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("olserve"))
    folder = root / f"kernels-{_fingerprint()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _fingerprint() -> str:
    """Of the files that define kernels, and of the limits that they read."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if re.search(rb"import kernels|kernels import", source) or path.name == "limits.py":
            digest.update(source)
    return digest.hexdigest()[:16]
