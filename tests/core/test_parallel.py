from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from olserve_core.parallel import single_threaded_blas


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_any_thread_can_limit_blas_and_the_limit_is_lifted_after():
    before, limited = blas_threads(), single_threaded_blas()(blas_threads)
    with ThreadPoolExecutor(1) as pool:
        assert limited() == pool.submit(limited).result() == limited() == {1}
    assert blas_threads() == before
