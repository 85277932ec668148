"""What each release stored still opens, and gives the replies that it gave then."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from olserve.main import create_app
from olserve.settings import Settings

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/olserve.sql"))


def assert_holds(actual, recorded):
    """A later release may add fields and reword messages."""
    if isinstance(recorded, dict):
        for key in recorded.keys() - {"message"}:
            assert_holds(actual[key], recorded[key])
    elif isinstance(recorded, list):
        for pair in zip(actual, recorded, strict=True):
            assert_holds(*pair)
    else:
        assert actual == (pytest.approx(recorded, rel=1e-9) if isinstance(recorded, float) else recorded)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_release_s_database_and_export_open_whole(release, tmp_path):
    with closing(sqlite3.connect(tmp_path / "olserve.db")) as database:
        database.executescript((release / "olserve.sql").read_text())
    settings = Settings(
        database_url=f"sqlite:///{tmp_path}/olserve.db", cache_dir=tmp_path, admin_keys="", predict_keys=""
    )
    calls = json.loads((release / "replies.json").read_text())

    with TestClient(create_app(settings), "http://localhost", client=("127.0.0.1", 50000)) as client:
        for method, path, body, reply in calls:
            assert_holds(client.request(method, path, json=body).json(), reply)
        for kind in ("dataset", "model", "selection", "validation", "comparison", "simulation", "evaluation"):
            for item in client.get(f"/v1/{kind}s").json()["items"]:
                assert client.get(f"/v1/{kind}s/{item['id']}/report").status_code == 200
        client.post("/v1/models/import?name=copy", content=(release / "model.json").read_bytes())
        *_, body, reply = next(call for call in calls if call[1] == "/v1/models/price/predict")
        assert_holds(
            client.post("/v1/models/copy/predict", json=body).json()["predictions"], reply["predictions"]
        )
