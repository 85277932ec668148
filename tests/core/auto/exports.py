"""A synthetic export, whose true prices and faults are known."""

import json

import numpy as np
import pandas as pd

from olserve_core import fit
from olserve_core.auto.planning import Request, plan
from olserve_core.progress import silent
from olserve_core.recipe import Recipe
from olserve_core.table import as_table

NOISE = 0.15


def export(n, seed):
    random = np.random.default_rng(seed)
    lat, lon = random.normal(51.2, 0.02, n), random.normal(4.4, 0.03, n)
    area, kind = random.lognormal(4.2, 0.45, n), random.choice(["flat", "house", "room"], n)
    postcode, pool = random.choice(np.arange(2000, 2120, 10), n), random.random(n) < 0.3
    rating = np.where(random.random(n) < 0.25, np.nan, random.uniform(3, 5, n))
    truth = np.exp(
        2.5
        + np.where(kind == "room", 0.3, 0.6) * np.log(area)
        + 0.5 * np.exp(-((lat - 51.21) ** 2 + (0.63 * (lon - 4.41)) ** 2) / 0.0003)
        + 0.15 * np.sin(postcode * 1.7)
        + 0.2 * pool
        + np.nan_to_num(0.1 * (rating - 4), nan=0.15)
    )
    price, nights = (truth * random.lognormal(0, NOISE, n)).round(), random.integers(0, 60, n)
    ids = random.permutation(10**6)[:n]
    columns = {
        "id": ids,
        "url": [f"https://example.com/{each}" for each in ids],
        "about": [f"A fine place, number {each}" for each in ids],
        "host_id": random.integers(n // 3, size=n) + seed * n,
        "currency": "EUR",
        "latitude": lat,
        "longitude": lon,
        "area": area,
        "kind": kind,
        "postcode": postcode,
        "rating": rating,
        "amenities": [
            json.dumps(["Wifi", *["Pool"] * int(p), *["TV"] * int(i % 2)]) for p, i in zip(pool, ids)
        ],
        "nights": nights,
        "takings": price * nights,
        "price": price,
    }
    return pd.DataFrame(columns), truth


def planned(data, weights=None, **request):
    return plan(Request("price", **request), as_table(data), Recipe("", weights=weights), silent)


def without_folds(data, weights=None, **request):
    """The automatic model, less the cross-validation that takes most of its time."""
    recipe = planned(data, weights, **request).recipe
    return fit(recipe.formula, data, where=recipe.where, weights=weights)
