"""The numbers are R's for `lm(price ~ area + zone)` on the eight flats."""

import pytest
from pytest import approx

from tests.tables import flats

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def upload(client, name, data):
    client.post(f"/v1/datasets?name={name}", content=data.to_csv(index=False)).raise_for_status()


def fit(client, name, dataset, formula="price ~ area + zone", **options):
    body = {"name": name, "dataset": dataset, "formula": formula, **options}
    client.post("/v1/models", json=body).raise_for_status()


def test_the_next_questions_are_answered(client):
    upload(client, "flats", flats())
    fit(client, "m", "flats")

    tested = client.post("/v1/models/m/hypotheses", json={"hypotheses": ["`zone[b]` - `zone[c]` = 0"]}).json()
    matrix = client.get("/v1/models/m/covariance", params={"term": "area"}).json()
    means = client.post("/v1/models/m/margins", json={"by": "zone"}).json()["rows"]
    page = client.get("/v1/models/m/design", params={"limit": 1, "cursor": 1}).json()

    found = (
        tested["rows"][0]["estimate"],
        tested["joint"]["p_value"],
        matrix["matrix"][0][0],
        means[1]["estimate"],
    )
    assert found == approx((-9.29977, 0.152679212, 0.00720749128, 154.760222))
    assert page["items"] == [{"row": 2, "(Intercept)": 1, "area": 45, "zone[b]": 1, "zone[c]": 0}]
    assert page["next"] == "2"
    for body, code in (
        ({}, "invalid_request"),
        ({"slope": "zone"}, "wrong_type"),
        ({"by": "x"}, "unknown_term"),
    ):
        reply = client.post("/v1/models/m/margins", json=body)
        assert (reply.status_code, reply.json()["code"]) == (422, code)


def test_a_predict_key_cannot_read_training_rows(make_client):
    client = make_client(admin_keys="admin-key-0123456789", predict_keys="predict-key-0123456789")
    client.headers["Authorization"] = "Bearer predict-key-0123456789"

    assert client.get("/v1/models/m/design").status_code == 403
    assert client.post("/v1/models/m/margins", json={"by": "zone"}).status_code == 403


def test_models_are_compared_only_on_data_that_is_new_to_them(client):
    upload(client, "all", flats())
    for name, where in (("train", "area < 80"), ("test", "area > 80")):
        steps = [{"op": "filter", "where": where}]
        client.post("/v1/datasets/all/derive", json={"name": name, "steps": steps}).raise_for_status()
    for name, sign in (("dollars", "$"), ("euros", "€")):
        upload(client, name, flats(price=sign + (flats().price + len(name)).astype(str)))
        fit(client, name, name, "price ~ area")
    fit(client, "part", "train", "price ~ area")
    fit(client, "whole", "all", "price ~ area")
    fit(client, "held", "all", "price ~ area", where="area < 80")

    def outcome(dataset, *models):
        reply = client.post(
            "/v1/comparisons", json={"models": models, "dataset": dataset, "metric": "mae"}
        ).json()
        return reply.get("code") or [each["verdict"] for each in reply["ranking"]]

    assert outcome("test", "part", "held") == ["best", "tie"]
    assert {outcome("train", "part", "held"), outcome("all", "part", "part")} == {"not_new_data"}
    assert outcome("test", "part", "whole") == "not_new_data"
    assert outcome("euros", "dollars", "part") == "wrong_type"
    assert outcome("test", "dollars", "euros") == "different_responses"
