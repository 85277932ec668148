from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from olserve_core.parallel import cpu_quota, in_threads, single_threaded_blas


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_any_thread_can_limit_blas_and_the_limit_is_lifted_after():
    before, limited = blas_threads(), single_threaded_blas()(blas_threads)
    with ThreadPoolExecutor(1) as pool:
        assert limited() == pool.submit(limited).result() == limited() == {1}
    assert blas_threads() == before


def test_tasks_may_start_tasks_and_results_keep_their_order():
    found = in_threads(lambda outer, _: in_threads(lambda inner, _: (outer, inner), 3), 5)
    assert found == [[(outer, inner) for inner in range(3)] for outer in range(5)]


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_failure_or_a_cancellation_stops_every_task(cancelled):
    def progress(share):
        if cancelled:
            raise ZeroDivisionError

    def task(index, report):
        while index or cancelled:
            report(0.5)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        in_threads(task, 4, progress)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_container_s_cpu_quota_is_read_in_whole_cores(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores
