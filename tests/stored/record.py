"""Record what this release stores, for later releases to open: python -m tests.stored.record FOLDER

Run it once for each release that changes a stored format, and never edit an earlier release's folder.
"""

import json
import math
import random
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.system.harness import Server

HERE = Path(__file__).parent
HOMES = HERE.parent / "reference" / "homes.csv"
FORMULA = (
    "log(price) ~ ns(log(clip(area)), 3) + poly(age, 2) + pool(zone, 25) + impute(kind) + lift * scale(beds)"
    " + impute(score) + is.na(score) + factor(year(sold)) + spatial(area, age, 3) + I(zone %in% c('quay'))"
)
HOME = {
    "area": 70,
    "age": 30,
    "zone": "west",
    "kind": None,
    "lift": "t",
    "beds": 2,
    "score": None,
    "sold": "2022-05-01",
}
FLAT = {
    "area": 61.5,
    "rating": 4.7,
    "street": "street 7",
    "title": "bright loft",
    "amenities": ["Wifi", "Sauna"],
    "latitude": 51.21,
    "longitude": 4.41,
    "listed": "2024-03-09",
    "fee": "$12.50",
}
HOMES_PRICING = {"rows": [HOME, HOME | {"zone": "new"}], "interval": "calibrated", "unknown": "reduce"}
FLATS = [FLAT, FLAT | {"street": "new"}, FLAT | {"rating": None}, {"area": 61.5, "street": "street 7"}]
FLATS_PRICING = {"rows": FLATS, "interval": "prediction", "unknown": "reduce", "explain": True}
MODELS = [
    {"dataset": "homes", "name": "price", "formula": FORMULA, "covariance": "HC1", "calibrate": True},
    {"dataset": "homes", "name": "price", "target": "price", "predictors": ["area", "zone"]},
    {"dataset": "flats", "name": "automatic", "target": "price", "group": "host"},
    {
        "dataset": "flats",
        "name": "streets",
        "formula": "log(price) ~ log(area) + street",
        "weights": "nights",
    },
    {
        "dataset": "flats",
        "name": "clustered",
        "formula": "price ~ area + I(2 * area) + fee",
        "covariance": "cluster",
        "group": "host",
    },
    {"dataset": "nights", "name": "nightly", "formula": "price ~ zone"},
]
STUDIES = [
    (
        "selections",
        {"dataset": "homes", "name": "chosen", "formula": "price ~ area + age", "method": "forward"},
    ),
    ("validations", {"model": "chosen", "name": "check", "method": "kfold", "folds": 2}),
    ("validations", {"model": "nightly", "name": "large", "method": "kfold", "folds": 2}),
    ("validations", {"model": "automatic", "name": "searched", "method": "holdout"}),
    ("comparisons", {"models": ["streets", "clustered"], "name": "both", "method": "kfold"}),
    (
        "simulations",
        {
            "model": "chosen",
            "name": "truth",
            "formula": "price ~ area + age + beds",
            "runs": 5,
            "strategies": [{"method": "forward"}],
        },
    ),
    ("models/automatic/evaluations", {"dataset": "flats", "name": "again"}),
]
CALLS = [
    ("GET", "/v1/datasets/homes/rows?limit=3", None),
    ("GET", "/v1/datasets/flats/rows?limit=3", None),
    ("GET", "/v1/datasets/nights/rows?limit=3", None),
    ("GET", "/v1/models/price@2/effects", None),
    ("GET", "/v1/models/automatic", None),
    ("GET", "/v1/models/streets", None),
    ("GET", "/v1/models/clustered", None),
    ("GET", "/v1/validations/check/observations?limit=3", None),
    ("GET", "/v1/validations/large", None),
    ("GET", "/v1/validations/large/observations?limit=3", None),
    ("GET", "/v1/comparisons/both", None),
    ("GET", "/v1/simulations/truth", None),
    ("GET", "/v1/evaluations/again", None),
    ("POST", "/v1/models/price/predict", HOMES_PRICING),
    ("POST", "/v1/models/price@2/predict", HOMES_PRICING),
    ("POST", "/v1/models/automatic/predict", FLATS_PRICING | {"interval": "calibrated"}),
    ("POST", "/v1/models/streets/predict", FLATS_PRICING),
    ("POST", "/v1/models/clustered/predict", {"rows": [FLAT], "interval": "confidence"}),
]


def flats(count=900):
    """Made-up listings, with decimals, money, dates, coordinates, lists, gaps and a factor of many levels."""
    draw = random.Random(0)
    for _ in range(count):
        area = round(draw.lognormvariate(4, 0.4), 1)
        street = draw.randrange(45)
        rating = round(draw.uniform(3, 5), 2) if draw.random() < 0.8 else None
        title = f"{draw.choice(['bright', 'quiet', 'small'])} {draw.choice(['loft', 'studio', 'flat'])}"
        amenities = draw.sample(["Wifi", "Sauna", "Kitchen", "Garden"], draw.randrange(4))
        latitude = round(draw.gauss(51.2, 0.02), 5)
        quality = 0.1 * (rating or 3) + 0.3 * ("Sauna" in amenities) + 0.2 * ("loft" in title)
        place = 0.2 * math.sin(street) + 0.4 * math.exp(-(((latitude - 51.2) / 0.02) ** 2))
        yield {
            "price": round(draw.lognormvariate(1.5 + 0.6 * math.log(area) + quality + place, 0.12), 2),
            "area": area,
            "rating": rating,
            "street": f"street {street}",
            "title": title,
            "amenities": amenities,
            "latitude": latitude,
            "longitude": round(draw.gauss(4.4, 0.03), 5),
            "listed": f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}",
            "fee": f"${draw.randrange(2000) / 100:.2f}",
            "nights": draw.randint(1, 4),
            "host": draw.randrange(300),
        }


def nights(count=50_100):
    """Enough rows that a validation stores them in several parts."""
    lines = (f"{'abc'[row % 3]},{80 + 10 * (row % 3) + row % 7 / 4}" for row in range(count))
    return "\n".join(["zone,price", *lines])


def record(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(Path(scratch, "server"), f"sqlite:///{scratch}/olserve.db")
        try:
            api = server.ready()
            api.headers["Prefer"] = "wait=80"
            api.post("/v1/datasets?name=homes", content=HOMES.read_bytes()).raise_for_status()
            api.post("/v1/datasets?name=flats", json=list(flats())).raise_for_status()
            api.post("/v1/datasets?name=nights", content=nights()).raise_for_status()
            for body in MODELS:
                api.post("/v1/models", json=body).raise_for_status()
            for path, body in STUDIES:
                api.post(f"/v1/{path}", json=body).raise_for_status()
            replies = [
                (method, path, body, api.request(method, path, json=body).raise_for_status().json())
                for method, path, body in CALLS
            ]
            (folder / "model.json").write_bytes(api.get("/v1/models/price/export").content)
        finally:
            server.kill()
        (folder / "replies.json").write_text(json.dumps(replies) + "\n")
        with sqlite3.connect(f"{scratch}/olserve.db") as database:
            database.execute("DELETE FROM workers")  # their ids hold the machine's name
            (folder / "olserve.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    record(HERE / sys.argv[1])
