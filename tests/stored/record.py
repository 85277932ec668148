"""Record what this release stores, for later releases to open: python -m tests.stored.record

Run it once for each release that changes a stored format, and never edit an earlier release's folder.
"""

import json
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.system.harness import Server

HERE = Path(__file__).parent
HOMES = HERE.parent / "reference" / "homes.csv"
FORMULA = (
    "log(price) ~ ns(log(clip(area)), 3) + poly(age, 2) + pool(zone, 25) + impute(kind) + lift * scale(beds)"
    " + impute(score) + is.na(score) + factor(year(sold)) + spatial(area, age, 3) + I(zone %in% c('quay'))"
)
ROW = {
    "area": 70,
    "age": 30,
    "zone": "west",
    "kind": None,
    "lift": "t",
    "beds": 2,
    "score": None,
    "sold": "2022-05-01",
}
PRICING = {"rows": [ROW, ROW | {"zone": "new"}], "interval": "calibrated", "unknown": "reduce"}
POSTS = [
    (
        "/v1/models",
        {"dataset": "homes", "name": "price", "formula": FORMULA, "covariance": "HC1", "calibrate": True},
    ),
    ("/v1/models", {"dataset": "homes", "name": "price", "target": "price", "predictors": ["area", "zone"]}),
    (
        "/v1/selections",
        {"dataset": "homes", "name": "chosen", "formula": "price ~ area + age", "method": "forward"},
    ),
    ("/v1/validations", {"model": "chosen", "name": "check", "method": "kfold", "folds": 2}),
]
READS = [
    "/v1/datasets/homes/rows?limit=3",
    "/v1/models/price@2/effects",
    "/v1/validations/check/observations?limit=3",
]


def record():
    folder = HERE / version("olserve")
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(Path(scratch, "server"), f"sqlite:///{scratch}/olserve.db")
        try:
            api = server.ready()
            api.post("/v1/datasets?name=homes", content=HOMES.read_bytes()).raise_for_status()
            for path, body in POSTS:
                api.post(path, json=body).raise_for_status()
            calls = [("GET", path, None) for path in READS] + [
                ("POST", f"/v1/models/{ref}/predict", PRICING) for ref in ("price", "price@2")
            ]
            replies = [
                (*call, api.request(call[0], call[1], json=call[2]).raise_for_status().json())
                for call in calls
            ]
            (folder / "model.json").write_bytes(api.get("/v1/models/price/export").content)
        finally:
            server.kill()
        (folder / "replies.json").write_text(json.dumps(replies) + "\n")
        with sqlite3.connect(f"{scratch}/olserve.db") as database:
            database.execute("DELETE FROM workers")  # their ids hold the machine's name
            (folder / "olserve.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    record()
