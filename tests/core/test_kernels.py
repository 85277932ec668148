"""The kernels' cache, in a package of two kernels that has the core's `kernels.py`."""

import os
import shutil
import subprocess
import sys

import pytest

from olserve_core import kernels

CALLER = """from toy.kernels import kernel
from toy.callee import constant
@kernel()
def answer():
    return constant()
"""
CALLEE = """from toy.kernels import routine
@routine()
def constant():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    shutil.copy(kernels.__file__, folder)
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def answer_and_cache_hits(package, cache):
    code = "from toy.caller import answer; print(answer(), answer.stats.cache_hits.total())"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=package.parent, env=environment)
    return tuple(map(int, output.split()))


def test_a_kernel_is_cached_until_a_function_that_it_calls_changes(package, tmp_path):
    cache = tmp_path / "cache"
    assert answer_and_cache_hits(package, cache) == (1, 0)
    assert answer_and_cache_hits(package, cache) == (1, 1)
    (package / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_cache_hits(package, cache) == (2, 0)


def test_kernels_run_when_no_cache_can_be_written(package):
    (package / "__pycache__").touch()  # where Numba would turn next
    assert answer_and_cache_hits(package, "/dev/null/cache") == (1, 0)
    assert not list(package.parent.rglob("*.nbi"))
