"""Shrunken, constrained and absorbed fits are ordinary models over HTTP."""

import json

import pytest

from tests.core.estimators.test_against_peers import DATA, RECORDS, REFERENCE

ROW = json.loads(DATA[:1].to_json(orient="records"))[0]
REQUESTS = {
    "random": {"formula": "log(price) ~ s(area) + (1 | host)", "calibrate": True},
    "absorbed": {"formula": "price ~ area + age | host + week", "cluster": ["host", "week"]},
    "only absorbed": {"formula": "price ~ 1 | host"},
    "lasso": {"formula": "price ~ area + age + zone", "penalty": {"lambda": "min"}},
    "monotone": {"formula": "price ~ area + s(age)", "monotone": {"age": "decreasing"}, "loss": "huber"},
}


@pytest.fixture
def listings(client):
    client.post("/v1/datasets?name=listings", content=(REFERENCE / "shrinkage.csv").read_bytes())
    return client


def post(client, path, **body):
    return client.post(f"/v1/{path}", json=body).raise_for_status().json()


@pytest.mark.parametrize("kind", REQUESTS)
def test_it_is_served_checked_reported_and_exported(listings, kind):
    client = listings
    post(client, "models", dataset="listings", name="m", **REQUESTS[kind])
    post(client, "models", dataset="listings", name="plain", formula="price ~ area")
    client.post("/v1/models/import?name=copy", content=client.get("/v1/models/m/export").content)
    own, copy = (
        post(client, f"models/{name}/predict", rows=[ROW], interval="prediction", explain=True)["predictions"]
        for name in ("m", "copy")
    )

    assert own == copy and own[0]["lower"] < own[0]["value"] < own[0]["upper"]
    assert post(client, "models/m/evaluations", dataset="listings")["n_obs"] == len(DATA)
    assert len(post(client, "comparisons", models=["m", "plain"], folds=2)["ranking"]) == 2
    for page in ("report", "schema", "diagnostics", "observations"):
        assert client.get(f"/v1/models/m/{page}").status_code == 200
    for page in ("anova", "effects", "observations?dfbetas=true"):
        assert client.get(f"/v1/models/m/{page}").json()["code"] == "not_least_squares"


def test_a_mixed_model_lists_its_variances_and_levels(listings):
    case = next(each for each in RECORDS if each["formula"] == "price ~ log(area) + beds + (1 | zone)")
    model = post(listings, "models", dataset="listings", name="m", formula=case["formula"])
    page = listings.get("/v1/models/m/levels?column=zone&limit=10").json()

    assert model["variance_components"] == [{"term": "(1 | zone)", "sd": pytest.approx(case["sds"][0], 1e-5)}]
    assert [row["name"] for row in model["coefficients"]] == ["(Intercept)", "log(area)", "beds"]
    assert [row["estimate"] for row in page["items"]] == pytest.approx(case["zones"]["estimates"][:10], 1e-4)
    assert (page["items"][0]["level"], page["items"][0]["n_obs"]) == ("z01", (DATA.zone == "z01").sum())
    assert listings.get("/v1/models/m/levels?column=area").json()["code"] == "unknown_term"


def test_a_penalty_reports_its_strength_and_path(listings):
    body = {"dataset": "listings", "formula": "price ~ area + age + zone", "penalty": {"alpha": 0.5}}
    queued = listings.post("/v1/models", json=body, headers={"Prefer": "wait=0"})
    penalty = listings.get(queued.headers["Location"], headers={"Prefer": "wait=60"}).json()["penalty"]
    best = min(penalty["path"], key=lambda point: point["cv_mse"])
    within = [
        each["lambda"] for each in penalty["path"] if each["cv_mse"] <= best["cv_mse"] + best["cv_std_error"]
    ]

    assert (penalty["alpha"], penalty["lambda"]) == (0.5, max(within))
    assert penalty["path"][0]["n_nonzero"] == 0
