import threading

from olserve import warming


def test_those_who_share_a_cache_compile_different_steps_and_then_load_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(warming, "cache_folder", lambda: tmp_path)
    runs = []
    first_began = threading.Event()
    second_ended = threading.Event()

    def first():
        runs.append((threading.current_thread().name, "first"))
        first_began.set()
        assert second_ended.wait(30)

    def second():
        runs.append((threading.current_thread().name, "second"))
        second_ended.set()

    api, worker = (
        threading.Thread(target=warming.warm_up, args=([first, second],), name=name)
        for name in ("api", "worker")
    )
    assert not warming.is_compiled(first)
    api.start()
    first_began.wait(30)
    worker.start()
    api.join()
    worker.join()

    assert runs[:2] == [("api", "first"), ("worker", "second")]
    assert sorted(runs[2:]) == [("api", "second"), ("worker", "first")]
    assert warming.is_compiled(first) and warming.is_compiled(second)
