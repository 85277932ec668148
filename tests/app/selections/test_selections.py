import time

import pytest
from pytest import approx

from tests.core.selection.problems import correlated
from tests.core.selection.test_groups import SCOPE, clustered
from tests.tables import flats


def upload(client, name, content):
    client.post(f"/v1/datasets?name={name}", content=content).raise_for_status()


def select(client, dataset, formula, method, status=201, headers=None, **fields):
    body = {"dataset": dataset, "formula": formula, "method": method, **fields}
    reply = client.post("/v1/selections", json=body, headers=headers)
    assert reply.status_code == status, reply.text
    return reply.json()


def estimates(client, selection):
    model = client.get(f"/v1/models/{selection['model']['id']}").json()
    return {row["name"]: row["estimate"] for row in model["coefficients"]}


def test_both_directions_reach_the_textbook_model_of_fatty_acids(client, shared_data):
    upload(client, "fatty", (shared_data / "textbook/fatty.csv").read_bytes())

    for method, scores in {"backward": [-56.601, -58.524], "forward": [-49.161, -57.799, -58.524]}.items():
        selection = select(client, "fatty", "ffa ~ .", method)
        assert [step["score"] for step in selection["steps"]] == approx(scores, abs=5e-4)
        assert estimates(client, selection) == approx(
            {"(Intercept)": 3.78333, "age": -0.01783, "weight": -0.02027}, abs=5e-6
        )


def test_the_exact_search_finds_the_evaporation_model_that_stepwise_misses(client, shared_data):
    upload(client, "evap", (shared_data / "textbook/evap.csv").read_bytes())
    stepwise = select(client, "evap", "evap ~ .", "stepwise")
    best = {
        name: select(client, "evap", "evap ~ .", "all_subsets", criterion=name)
        for name in ("cv", "bic", "aic")
    }

    assert [step["term"] for step in stepwise["steps"]] == [None, "maxh", "maxat", "wind", "maxst", "avst"]
    assert stepwise["selected"]["score"] == approx(175.386, abs=5e-4)
    assert estimates(client, stepwise)["(Intercept)"] == approx(70.53895)
    assert {name: (set(reply["selected"]["terms"]), reply["optimal"]) for name, reply in best.items()} == {
        "cv": ({"maxat", "maxh", "wind"}, False),
        "bic": ({"avst", "maxst", "maxat", "maxh"}, True),
        "aic": ({"avst", "maxst", "maxat", "maxh", "minh"}, True),
    }
    assert best["aic"]["selected"]["score"] == approx(175.2346189)


def test_the_winner_is_a_named_model_that_predicts_from_its_own_terms(client):
    upload(client, "flats", flats().to_csv(index=False))
    selection = select(
        client, "flats", "price ~ .", "best_subset", name="price", max_size=1, covariance="HC1"
    )
    model, path = client.get("/v1/models/price").json(), f"/v1/selections/{selection['id']}"

    assert selection["model"] == {"id": model["id"], "name": "price", "version": 1}
    assert (model["formula"], model["covariance"]) == ("price ~ area", "HC1")
    assert "post_selection" in [warning["code"] for warning in model["warnings"]]
    prediction = client.post("/v1/models/price/predict", json={"rows": [{"area": 60}]}).json()["predictions"][
        0
    ]
    assert prediction["value"] == approx(141.5476557)
    assert client.get(path).json() == selection == client.get("/v1/selections").json()["items"][0]
    assert client.delete(path).status_code == 204
    assert client.get("/v1/models/price").status_code == 200


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"keep": ["bed"]}, "unknown_term"),
        ({"criterion": "boot"}, "invalid_selection"),
        ({"top": 0}, "invalid_request"),
        ({"target": "price"}, "invalid_request"),
    ],
)
def test_a_bad_request_stores_nothing(client, fields, code):
    upload(client, "flats", flats().to_csv(index=False))

    assert select(client, "flats", "price ~ .", "forward", 422, **fields)["code"] == code
    assert client.get("/v1/selections").json()["items"] == client.get("/v1/models").json()["items"] == []


def test_a_long_search_can_be_cancelled_or_left_to_its_time_limit(client):
    upload(client, "wide", correlated(0, 300, 120, 60).to_csv(index=False))
    path = "/v1/selections/" + select(client, "wide", "y ~ .", "all_subsets", 202, {"Prefer": "wait=0"})["id"]
    while client.get(path).json()["status"] == "queued":
        time.sleep(0.02)

    assert client.post(path + "/cancel").json()["status"] == "cancelled"
    stopped = select(client, "wide", "y ~ .", "all_subsets", headers={"Prefer": "wait=120"}, time_limit=0.2)
    assert not stopped["optimal"] and stopped["gap"] > 0
    assert stopped["selected"]["terms"] in [row["terms"] for row in stopped["subsets"]]
    assert [model["id"] for model in client.get("/v1/models").json()["items"]] == [stopped["model"]["id"]]


def test_a_selection_by_group_leaves_out_noise_that_only_tells_groups_apart(client):
    upload(client, "hosts", clustered(0).to_csv(index=False))

    by_group = select(client, "hosts", SCOPE, "all_subsets", criterion="cv", group="host")
    by_aic = select(client, "hosts", SCOPE, "all_subsets", group="host")

    assert by_group["selected"]["terms"] == ["x"]
    assert "rows_taken_as_independent" in [warning["code"] for warning in by_aic["warnings"]]
