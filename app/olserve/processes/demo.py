"""`olserve serve --demo`: made-up listings, and models that price them."""

import asyncio
import json
import math
import random

import httpx

from olserve.main import create_app
from olserve.predictions.schemas import DEMO_ROW
from olserve.settings import Settings

DATASET, MODEL = "synthetic-listings", "demo"
FORMULA = "log(price) ~ log(area) + bedrooms + district + room_type + superhost"
SIMPLE_MODEL = {"name": "demo-by-area", "formula": "price ~ area"}
"""Something to compare the demo with."""

# Effects on the logarithm of the nightly price.
_DISTRICTS = {"old town": 0.35, "harbour": 0.2, "university": 0.0, "suburbs": -0.25}
_ROOM_TYPES = {"entire home": 0.0, "private room": -0.45}


def synthetic_listings(count: int = 500, seed: int = 0) -> list[dict[str, object]]:
    draw = random.Random(seed)
    listings: list[dict[str, object]] = []
    for _ in range(count):
        area = round(draw.lognormvariate(4, 0.4))
        bedrooms = max(1, round(area / 32 + draw.gauss(0, 0.5)))
        district, room_type = draw.choice(list(_DISTRICTS)), draw.choice(list(_ROOM_TYPES))
        superhost = draw.random() < 0.3
        size = 0.55 * math.log(area) + 0.06 * bedrooms
        typical = 2.3 + size + _DISTRICTS[district] + _ROOM_TYPES[room_type] + 0.08 * superhost
        values = (area, bedrooms, district, room_type, superhost)
        listings.append(dict(zip(DEMO_ROW, values), price=round(draw.lognormvariate(typical, 0.18), 2)))
    return listings


def load_demo(settings: Settings, url: str) -> str:
    """Store the demo, unless it is there from before. Returns what to try next."""
    version = asyncio.run(_store(settings))
    key = ' -H "Authorization: Bearer $KEY"' if settings.admin_keys or settings.predict_keys else ""
    body = json.dumps({"rows": [DEMO_ROW], "interval": "prediction"})
    return (
        f"\nThe model '{MODEL}' is fitted on synthetic listings, not real ones.\n"
        f"Open {url}/v1/models/{MODEL}@{version}/report in a browser, or price one:\n\n"
        f"curl {url}/v1/models/{MODEL}@{version}/predict{key} -d '{body}'\n"
    )


async def _store(settings: Settings) -> int:
    """Through the API, but within this process, so that it needs no key."""
    app = create_app(settings.model_copy(update={"admin_keys": (), "predict_keys": ()}))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as api:

        async def post(path: str, body: object, step: str = "") -> httpx.Response:
            reply = await api.post(path, json=body, headers={"Idempotency-Key": f"olserve demo {path}{step}"})
            return reply.raise_for_status()

        dataset = await post(f"/v1/datasets?name={DATASET}", synthetic_listings())
        await post("/v1/models", {"dataset": dataset.json()["id"]} | SIMPLE_MODEL, " simple")
        model = await post("/v1/models", {"dataset": dataset.json()["id"], "formula": FORMULA, "name": MODEL})
    app.state.context.close()
    return model.json()["version"]
