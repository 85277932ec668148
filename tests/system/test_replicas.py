from concurrent.futures import ThreadPoolExecutor

from tests.system.harness import Server, fit, predict, until


def test_replicas_agree_and_outlast_their_database(launch, cluster):
    url = cluster.url.replace("@", ":hunter2@")
    servers = [launch(Server, url, "--no-jobs") for _ in range(2)]  # both find it unmigrated
    one, other = (server.ready() for server in servers)
    with ThreadPoolExecutor(10) as pool:
        versions = [reply.json()["version"] for reply in pool.map(fit, [one, other] * 5)]
    assert sorted(versions) == list(range(1, 11))

    assert predict(other).json()["model"]["version"] == 1
    one.put("/v1/models/m@2/aliases/live")
    until(lambda: predict(other).json()["model"]["version"] == 2, seconds=2)
    assert predict(other, "m@1").is_success
    one.delete("/v1/models/m@1")
    until(lambda: predict(other, "m@1").status_code == 404, seconds=2)

    price = predict(other).json()
    cluster.stop()
    for reply in (other.get("/ready"), other.get("/v1/models"), predict(other, "unloaded")):
        assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
        assert "Retry-After" in reply.headers
        assert "hunter2" not in reply.text and str(cluster.folder) not in reply.text
    late = launch(Server, url, "--no-jobs")
    assert late.process.wait() != 0
    assert not any("hunter2" in server.log.read_text() for server in (*servers, late))
    assert predict(other).json() == price
    assert other.get("/health").is_success
    assert "olserve_database_up 0.0" in other.get("/metrics").text
    cluster.start()
    assert fit(other).json()["version"] == 11
