"""Fitting a process to what its machine or container gives it."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy import pyarrow as pa
lazy from threadpoolctl import threadpool_limits

lazy from olserve.settings import Settings
lazy from olserve_core.parallel import core_count

log = logging.getLogger(__name__)


def respect_cpu_quota() -> None:
    """BLAS and Arrow start a thread for each of the host's cores, and a quota then stalls them all."""
    n_cores = core_count()
    if n_cores < (os.process_cpu_count() or 1) and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(n_cores)  # for libraries and processes that start later
        threadpool_limits(n_cores)
        pa.set_cpu_count(n_cores)


@contextmanager
def writable_cache() -> Iterator[None]:
    """If the cache folder cannot be written, this process and its children use a temporary one."""
    folder = Settings().cache_dir
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if folder.is_dir() and os.access(folder, os.W_OK):
        yield
        return
    log.warning("OLSERVE_CACHE_DIR cannot be written, so a temporary folder stands in")
    with tempfile.TemporaryDirectory(prefix="olserve-cache-", ignore_cleanup_errors=True) as stand_in:
        os.environ["OLSERVE_CACHE_DIR"] = stand_in
        yield
