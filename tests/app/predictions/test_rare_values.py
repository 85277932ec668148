"""A predict key never learns a value that under five training rows had."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from olserve_core import load_model
from olserve_core.prediction.schema import input_schema

ADMIN, PREDICT = (
    {"Authorization": f"Bearer {key}"} for key in ("admin-key-0123456789", "predict-key-0123456789")
)
SECRETS = ("alice", "4915112345", "harpsichord")
HOSTS = ["host", "pool(host)", "pool(host, 1)", "(1 | host)", "1 | host", "interaction(host, lift)"]
PHONES = ["factor(phone)", "pool(phone)", "(1 | phone)"]
LISTS = ['has(extras, "harpsichord") + has(extras, "TV")', 'I(host == "alice@example.com")']


@pytest.fixture
def client(make_client):
    keys = [headers["Authorization"].split()[1] for headers in (ADMIN, PREDICT)]
    client = make_client(admin_keys=keys[0], predict_keys=keys[1])
    rows = pd.DataFrame(
        {
            "host": ["alice@example.com"] * 4 + ["bob@example.com"] * 5 + ["cat@example.com"] * 31,
            "phone": [4915112345] * 4 + [20] * 5 + [30] * 31,
            "extras": ['["harpsichord"]'] * 4 + ['["TV"]', "[]"] * 18,
            "lift": [True, False] * 20,
            "area": np.arange(40) * 7 % 40 + 30,
        }
    ).eval("price = 3 * area + (phone == 20) * 9 + area % 3")
    client.post("/v1/datasets?name=homes", content=rows.to_csv(index=False), headers=ADMIN)
    return client


def test_no_reply_to_a_predict_key_holds_a_rare_value(client):
    row = {"area": 50, "host": "alise@example.com", "phone": 5e9, "extras": "harpsicord", "lift": True}
    for number, term in enumerate([*HOSTS, *PHONES, *LISTS]):
        request = {"dataset": "homes", "name": f"m{number}", "formula": f"price ~ area + {term}"}
        assert client.post("/v1/models", json=request, headers=ADMIN).status_code == 201
        path = f"/v1/models/m{number}"
        replies = [client.get(each, headers=PREDICT) for each in (f"{path}/schema", f"/v2/models/m{number}")]
        for unknown in ("error", "reduce"):
            request = {"rows": [*replies[0].json()["examples"], row], "unknown": unknown, "explain": True}
            replies.append(client.post(f"{path}/predict", json=request, headers=PREDICT))

        assert [reply.status_code for reply in replies] == [200] * 4
        assert not [secret for reply in replies for secret in SECRETS if secret in reply.text], term
        assert "warnings" not in replies[2].json()["predictions"][0], term


def test_an_admin_key_sees_every_level_with_a_coefficient_and_comparables(client):
    client.post(
        "/v1/models", json={"dataset": "homes", "name": "m", "formula": "price ~ area + host"}, headers=ADMIN
    )
    levels = [
        client.get("/v1/models/m/schema", headers=key).json()["properties"]["host"]["enum"]
        for key in (ADMIN, PREDICT)
    ]
    request = {"row": {"area": 37}, "limit": 1, "columns": ["host", "area"]}
    (nearest,) = client.post("/v1/models/m/comparables", json=request, headers=ADMIN).json()["items"]

    assert levels[0] == ["alice@example.com", *levels[1]] and len(levels[1]) == 2
    assert (nearest["row"], nearest["values"]) == (2, {"host": "alice@example.com", "area": 37})
    assert client.post("/v1/models/m/comparables", json=request, headers=PREDICT).status_code == 403


def test_a_model_of_format_1_keeps_its_rare_levels_private_too():
    document = json.loads((Path(__file__).parents[2] / "stored/0.1.0-ae918c9/model.json").read_text())
    model = load_model(json.dumps(document).encode())
    name, known = next(each for each in model.blueprint.learned.inputs.items() if each[1].levels)
    assert input_schema(model)["properties"][name]["enum"] == list(known.levels)

    shares = document["model"]["blueprint"]["learned"]["inputs"][name]["shares"]
    shares[0] = round(4 / (model.fit.n_obs + model.fit.n_dropped), 6)
    schema = input_schema(load_model(json.dumps(document).encode()))
    assert schema["properties"][name]["enum"] == list(known.levels[1:])
