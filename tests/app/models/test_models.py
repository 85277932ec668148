import json

import pytest
from pytest import approx

from tests.tables import flats


def fit(client, formula="price ~ area", status=201, headers=None, **fields):
    reply = client.post(
        "/v1/models", json={"dataset": "flats", "formula": formula, **fields}, headers=headers
    )
    assert reply.status_code == status, reply.text
    return reply.json()


@pytest.fixture(autouse=True)
def dataset(client):
    return client.post("/v1/datasets?name=flats", content=flats().to_csv(index=False)).json()


def test_a_fit_gives_r_s_table_and_can_be_read_again(client, dataset):
    model = fit(client, "price ~ area + zone", name="price")

    assert (model["name"], model["version"], model["status"]) == ("price", 1, "succeeded")
    assert model["dataset"]["id"] == dataset["id"]
    assert model["terms"] == ["area", "zone"]
    assert [(row["name"], row["term"]) for row in model["coefficients"]][1:3] == [
        ("area", "area"),
        ("zone[b]", "zone"),
    ]
    assert model["fit"]["rss"] == approx(131.6135957)
    assert client.get("/v1/models/price").json() == client.get("/v1/models").json()["items"][0] == model


def test_a_job_gives_the_same_fit_as_a_request(client):
    queued = fit(client, status=202, headers={"Prefer": "wait=0"})
    done = client.get(f"/v1/models/{queued['id']}", headers={"Prefer": "wait=60"}).json()

    assert done["coefficients"] == fit(client)["coefficients"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"formula": "price ~ aera"}, "unknown_column"),
        ({"formula": "price ~ area +"}, "invalid_formula"),
        ({"formula": "log(days) ~ area"}, "not_finite"),
        ({"formula": None}, "invalid_request"),
        ({"target": "price"}, "invalid_request"),
        ({"covariance": "cluster"}, "invalid_request"),
        ({"level": 95}, "invalid_request"),
        ({"wieghts": "beds"}, "invalid_request"),
    ],
)
def test_bad_input_stores_nothing_and_costs_no_version(client, fields, code):
    assert fit(client, status=422, name="price", **fields)["code"] == code
    assert client.get("/v1/models").json()["items"] == []
    assert fit(client, name="price")["version"] == 1


def test_undefined_numbers_are_null_with_a_reason(client):
    model = fit(client, where="area < 50")

    assert model["fit"]["sigma"] is model["coefficients"][1]["p_value"] is None
    assert model["warnings"][0]["code"] == "no_residual_df"


def test_a_dataset_in_use_is_kept(client):
    model = fit(client)

    assert model["id"] in client.delete("/v1/datasets/flats").json()["detail"]
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    assert client.delete("/v1/datasets/flats").status_code == 204


def test_an_imported_model_predicts_as_the_original_did(client):
    original = fit(client, "log(price) ~ ns(area, 2) + zone", name="price", covariance="HC1")
    imported = client.post(
        "/v1/models/import?name=copy", content=client.get("/v1/models/price/export").content
    ).json()
    request = {
        "rows": [{"area": 60, "zone": "b"}, {"area": 60}],
        "interval": "prediction",
        "unknown": "reduce",
    }
    before, after = (
        client.post(f"/v1/models/{name}/predict", json=request).json() for name in ("price", "copy")
    )

    assert (imported["dataset"], imported["coefficients"]) == (None, original["coefficients"])
    assert after["predictions"] == before["predictions"]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"format": "olserve-model", "format_version": 1}', b"\x80\x04"]
)
def test_what_is_not_a_model_is_not_imported(client, body):
    assert client.post("/v1/models/import", content=body).json()["code"] == "invalid_model"


def test_ames_gives_the_published_figures(client, shared_data):
    client.post("/v1/datasets?name=ames", content=(shared_data / "textbook" / "ames.csv").read_bytes())
    model = fit(client, "price ~ area + Overall.Qual + Year.Built", dataset="ames", name="ames")
    request = {"rows": [{"area": 1656, "Overall.Qual": 6, "Year.Built": 1960}], "interval": "prediction"}

    assert [row["estimate"] for row in model["coefficients"]] == approx(
        [-1049260.808, 63.10210336, 26011.04371, 495.5415901], rel=1e-9
    )
    assert client.post("/v1/models/ames/predict", json=request).json()["predictions"] == [
        approx({"value": 182564.0539, "lower": 104845.8536, "upper": 260282.2543}, rel=1e-9)
    ]


def test_nist_digits_survive_the_upload_and_the_reply(client, shared_data):
    for name, certified in json.loads((shared_data / "nist" / "certified.json").read_text()).items():
        client.post(
            f"/v1/datasets?name={name}", content=(shared_data / "nist" / certified["file"]).read_bytes()
        )
        table = fit(client, certified["formula"], dataset=name)["coefficients"]
        for field, key, error in (
            ("estimate", "coefficients", 1e-13),
            ("std_error", "standard_errors", 1e-12),
        ):
            expected = approx(list(map(float, certified[key])), rel=1e-7 if name == "Filip" else error, abs=0)
            assert [row[field] for row in table] == expected
