import json

import numpy as np
import pandas as pd
import pytest

from olserve_core import dump_model, fit, load_model
from olserve_core.prediction.results import Options

ZONES = ["Back Bay", "Mid-Town", "us", "US", "1 1/2"]
ITEMS = ["Dish washer", "Wi-Fi", "Iron"]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    lists = [[item for item in ITEMS if random.random() < 0.5] for _ in range(200)]
    lists[0].append("Bob's piano")
    return pd.DataFrame(
        {
            "zone": ZONES * 40,
            "extras": list(map(json.dumps, lists)),
            "area": random.uniform(30, 90, 200),
            "price": random.normal(size=200),
        }
    ).eval("price = price + area")


def by_every_path(model, rows, **options):
    """The results of rows, a batch of them, columns and a table, which must agree."""
    reader = model.predictor.reader
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    paths = [
        reader.rows(rows),
        reader.rows(rows * 20),
        reader.columns(columns),
        reader.table(pd.DataFrame(rows)),
    ]
    first, *others = (
        model.predictor.predict(cells, Options(**options)).records()[: len(rows)] for cells in paths
    )
    assert all(other == first for other in others)
    return first


@pytest.mark.parametrize("term", ["zone", "pool(zone)", "(1 | zone)", 'I(zone == "Back Bay")'])
def test_levels_match_whatever_their_case_spacing_and_dash(data, term):
    model = fit(f"price ~ area + {term}", data.assign(price=data.price + 9 * (data.zone == "Back Bay")))
    spellings = ["Back Bay", "back  bay", "BACKBAY", "Mid-Town", "mid \N{EN DASH} town"]
    found = by_every_path(model, [{"area": 50, "zone": zone} for zone in spellings])

    assert found[0] == found[1] == found[2] != found[3] == found[4]
    assert not found[4].warnings


def test_an_exact_match_wins_and_an_ambiguous_one_is_unseen(data):
    rows = [{"zone": zone} for zone in ("us", "US", "Us", "11/2")]
    lower, upper, mixed, joined = by_every_path(fit("price ~ zone", data), rows)

    assert [lower.value, upper.value] == pytest.approx(
        data.groupby("zone").price.mean()[["us", "US"]].tolist()
    )
    assert mixed.error.code == joined.error.code == "unseen_level"


def test_items_match_and_only_an_unseen_one_is_named(data):
    document = dump_model(fit('price ~ area + has(extras, "Dish washer") + has(extras, "Wi-Fi")', data))
    lists = ["Dish washer, Wi-Fi", "dishwasher, wi\N{EN DASH}fi, IRON", "Dish washer, Wi-Fi, Sauna", "Wi-Fi"]
    exact, loose, sauna, fewer = by_every_path(
        load_model(document), [{"area": 50, "extras": each} for each in lists]
    )

    assert exact == loose and not exact.warnings
    assert sauna.value == exact.value != fewer.value
    assert sauna.warnings[0].code == "unseen_item" and "'Sauna'" in sauna.warnings[0].message
    assert b"piano" not in document


@pytest.mark.parametrize("term", ["zone", "pool(zone)", "(1 | zone)"])
def test_an_unseen_level_is_named_first_however_much_is_absent(data, term):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 12))).add_prefix("x")
    model = fit(f"price ~ {' + '.join(noise)} + area + {term}", data.join(noise))
    (found,) = by_every_path(model, [{"area": 50, "zone": "Atlantis"}], unknown="reduce")

    assert "'Atlantis'" in found.warnings[0].message[:40]
