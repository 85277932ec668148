import numpy as np
import pytest
from pytest import approx

from tests.tables import flats

LATER = flats(
    area=lambda t: t.area + 10, zone=[*"abcabc", "z", None], price=[80, 130, 140, 170, None, 260, 200, 300]
)


@pytest.fixture(autouse=True)
def model(client):
    for name, table in (("flats", flats()), ("later", LATER)):
        client.post(f"/v1/datasets?name={name}", content=table.to_csv(index=False))
    client.post("/v1/models", json={"dataset": "flats", "formula": "price ~ area + zone", "name": "price"})


def predictions(client, **options):
    columns = {"area": list(LATER.area), "zone": [*"abcabc", "z", None]}
    return client.post("/v1/models/price/predict", json={"columns": columns, **options}).json()["predictions"]


def test_an_evaluation_scores_what_predict_returns(client):
    found = client.post("/v1/models/price/evaluations", json={"dataset": "later", "level": 0.8}).json()
    rows = predictions(client, interval="prediction", level=0.8)
    scored = [(row, actual) for row, actual in zip(rows, LATER.price) if row["value"] and actual > 0]

    assert (found["n_obs"], found["n_dropped"], found["n_failed"]) == (5, 1, 2)
    assert found["metrics"]["mae"] == approx(np.mean([abs(row["value"] - actual) for row, actual in scored]))
    assert found["coverage"] == approx(
        np.mean([row["lower"] <= actual <= row["upper"] for row, actual in scored])
    )
    assert client.get(f"/v1/evaluations/{found['id']}").json() == found


def test_drift_has_shifts_missing_shares_and_new_levels(client):
    request = {"dataset": "later", "unknown": "reduce"}
    drift = {
        each["column"]: each
        for each in client.post("/v1/models/price/evaluations", json=request).json()["drift"]
    }
    scored = LATER.dropna(subset="price")

    assert drift["area"]["shift"] == approx(
        (scored.area.mean() - flats().area.mean()) / flats().area.std(ddof=0)
    )
    assert (drift["zone"]["new_levels"], drift["zone"]["missing_share"]) == (["z"], approx(1 / 7))


def test_the_training_data_has_not_drifted(client):
    found = client.post("/v1/models/price/evaluations", json={"dataset": "flats"}).json()

    assert [each["shift"] for each in found["drift"]] == approx([0, 0, 0], abs=1e-12)
    assert found["metrics"]["mse"] == approx(131.6135957 / 8)


@pytest.mark.parametrize("wait", [0, 30])
def test_a_score_is_a_new_dataset_with_every_row(client, wait):
    request = {"dataset": "later", "name": "priced", "interval": "prediction"}
    started = client.post("/v1/models/price/scores", json=request, headers={"Prefer": f"wait={wait}"})
    score = client.get(started.headers["Location"], headers={"Prefer": "wait=60"}).json()
    rows = client.get("/v1/datasets/priced/rows").json()["items"]

    assert (score["n_rows"], score["n_failed"], score["dataset"]["name"]) == (8, 2, "priced")
    assert [row["area"] for row in rows] == list(LATER.area)
    assert [(row["value"], row["upper"]) for row in rows] == [
        (row["value"], row.get("upper")) for row in predictions(client, interval="prediction")
    ]
    assert rows[6]["error"].startswith("unseen_level")


def test_scoring_twice_overwrites_no_column(client):
    client.post("/v1/models/price/scores", json={"dataset": "later", "name": "priced"})

    assert (
        client.post("/v1/models/price/scores", json={"dataset": "priced"}).json()["columns"][0]
        == "predicted_value"
    )


@pytest.mark.parametrize("route", ["evaluations", "scores"])
def test_data_that_the_model_cannot_read_is_refused(client, route):
    client.post("/v1/datasets?name=other", content="size,price\n1,2\n")
    reply = client.post(f"/v1/models/price/{route}", json={"dataset": "other"})

    assert reply.status_code == 422 and "'area' is missing" in reply.json()["detail"]


def test_an_automatic_model_reduces_by_default_and_is_calibrated(client):
    random = np.random.default_rng(0)
    area, lift = random.uniform(30, 150, 200), random.random(200) < 0.5
    price = 20 * area**0.7 * 1.3**lift * random.lognormal(0, 0.1, 200)
    rows = [
        {"id": n, "area": a, "lift": b, "price": p}
        for n, (a, b, p) in enumerate(zip(area, lift.tolist(), price))
    ]
    client.post("/v1/datasets?name=raw", json=rows)
    model = client.post("/v1/models", json={"dataset": "raw", "target": "price", "name": "auto"}).json()
    request = {"rows": [{"area": 100}], "interval": "calibrated", "explain": True}
    (priced,) = client.post("/v1/models/auto/predict", json=request).json()["predictions"]

    assert [each["column"] for each in model["excluded"]] == ["id"]
    assert model["metrics"]["mdape"] < 10
    assert priced["lower"] < 20 * 100**0.7 * 1.3**0.5 < priced["upper"]
    assert priced["warnings"][0]["code"] == "reduced"


def test_evaluations_and_validations_give_segments(client):
    evaluation = client.post("/v1/models/price/evaluations", json={"dataset": "flats", "by": ["zone"]}).json()
    validation = client.post(
        "/v1/validations", json={"model": "price", "method": "loo", "by": ["zone"]}
    ).json()

    for found in (evaluation, validation):
        assert [(each["level"], each["n_obs"]) for each in found["segments"]] == [
            ("a", 3),
            ("b", 3),
            ("c", 2),
        ]
        pooled = sum(each["n_obs"] * each["metrics"]["mae"] for each in found["segments"]) / 8
        assert found["metrics"]["mae"] == approx(pooled)
    assert [each["coverage"] for each in evaluation["segments"]] == [1, 1, 1]
