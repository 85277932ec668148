import pytest

import olserve_core as core
from olserve_core.design.splits import Scheme
from olserve_core.validation.simulating import SimulationStudy
from olserve_core.validation.study import run
from olserve_core.validation.validating import ValidationStudy
from tests.core.validation.refits import listings
from tests.tables import flats

NO_WAIT, WAIT = {"Prefer": "wait=0"}, {"Prefer": "wait=120"}
on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def create(client, kind, **body):
    reply = client.post(f"/v1/{kind}s", json=body, headers=WAIT)
    assert reply.status_code == 201, reply.text
    return reply.json()


def upload(client, content):
    return client.post("/v1/datasets", content=content).raise_for_status().json()["id"]


def fit(client, content, *formulas):
    dataset = upload(client, content)
    return [create(client, "model", dataset=dataset, formula=formula)["id"] for formula in formulas]


@pytest.fixture
def textbook(shared_data):
    return lambda name: (shared_data / "textbook" / f"{name}.csv").read_bytes()


@on_sqlite
def test_given_folds_of_house_prices_agree_with_cvlm(client, textbook):
    models = fit(client, textbook("houseprices"), "sale.price ~ area", "sale.price ~ area + bedrooms")
    found = [
        create(client, "validation", model=model, method="kfold", fold_column="fold") for model in models
    ]
    assert [each["metrics"]["mse"] for each in found] == pytest.approx([3933.856, 2815.773], abs=1e-3)
    ranking = create(client, "comparison", models=models, fold_column="fold")["ranking"]
    assert [each["model"]["id"] for each in ranking] == models[::-1]
    assert ranking[1]["differences"]["mse"]["estimate"] == pytest.approx(3933.856 - 2815.773, abs=1e-3)


@on_sqlite
def test_georgia_undercounts_have_their_textbook_errors(client, textbook):
    (model,) = fit(client, textbook("gavote"), "undercount ~ perAA + rural + gore + bush + other")
    loo = create(client, "validation", model=model, method="loo")
    assert (loo["apparent"]["mse"], loo["metrics"]["rmse"]) == pytest.approx(
        (43944.987, 240.0730112), rel=1e-8
    )
    folds = create(client, "validation", model=model, method="kfold", repeats=100)
    assert folds["metrics"]["rmse"] == pytest.approx(243, rel=0.01)
    bootstrap = create(client, "validation", model=model, method="bootstrap", resamples=2000)
    assert bootstrap["metrics"]["mse"] == pytest.approx(55_700, rel=0.02)


@on_sqlite
def test_backward_selection_seldom_finds_the_true_model_of_body_fat(client, textbook):
    truth = "PercentB ~ Age + Adi + Neck + Chest + Abdomen + Hip + Thigh + Forearm + Wrist"
    (model,) = fit(client, textbook("bodyfat"), truth)
    strategies = [{"method": "backward", "criterion": "aic"}]
    found = create(
        client, "simulation", model=model, formula="PercentB ~ .", strategies=strategies, runs=1000
    )
    backward, full = found["strategies"]
    assert found["sigma"] == pytest.approx(3.920764)
    assert backward["true_model_share"] == pytest.approx(0.02, abs=0.012)
    shares = [backward["term_frequency"][term] for term in ("Abdomen", "Age", "Knee")]
    assert shares == pytest.approx([1, 0.77, 0.2], abs=0.04)
    errors = [
        {row["name"]: row["mse"] for row in each["coefficients"]}["Abdomen"] for each in (full, backward)
    ]
    assert errors[0] < errors[1]


def test_a_worker_gives_the_result_that_the_request_gives(client):
    csv = listings(0).to_csv(index=False)
    models = fit(client, csv, "log(y) ~ a + f", "y ~ a")
    for kind, body in [
        ("validation", {"model": models[0], "method": "bootstrap", "resamples": 20, "seed": 4}),
        ("comparison", {"models": models, "method": "holdout", "validation_fraction": 0.2}),
        ("comparison", {"models": models, "dataset": upload(client, listings(1).to_csv(index=False))}),
        (
            "simulation",
            {"model": models[1], "formula": "y ~ a + b", "strategies": [{"method": "forward"}], "runs": 9},
        ),
    ]:
        queued = client.post(f"/v1/{kind}s", json=body, headers=NO_WAIT)
        assert queued.status_code == 202
        done, unique = client.get(queued.headers["Location"], headers=WAIT).json(), {"id": 0, "created_at": 0}
        assert done | unique == create(client, kind, **body) | unique


@on_sqlite
def test_work_spread_in_chunks_has_the_result_of_the_core(client):
    data = listings(0)
    scope = {"formula": "y ~ a + b", "method": "best_subset"}
    model = create(client, "selection", dataset=upload(client, data.to_csv(index=False)), **scope)["model"][
        "id"
    ]
    own = core.select(data=data, **scope).model
    validation = ValidationStudy(own, data, Scheme("bootstrap", resamples=400))
    simulation = SimulationStudy(own, data, "y ~ a + b", [core.Strategy("best_subset")], 400, 0)
    assert validation.plan.is_spread and simulation.plan.is_spread

    found = create(client, "validation", model=model, method="bootstrap", resamples=400)
    assert found["metrics"] == pytest.approx(vars(run(validation).metrics))
    strategies = [{"method": "best_subset"}]
    found = create(client, "simulation", model=model, formula="y ~ a + b", strategies=strategies, runs=400)
    assert found["strategies"][0]["mean_terms"] == run(simulation).strategies[0].mean_terms


@on_sqlite
def test_observations_are_paged_across_their_stored_parts(client, monkeypatch):
    monkeypatch.setattr("olserve.validations.observations._PART_ROWS", 3)
    (model,) = fit(client, flats().to_csv(index=False), "log(price) ~ area")
    validation = create(client, "validation", model=model, fold_column="zone")
    path = f"/v1/validations/{validation['id']}"
    first = client.get(f"{path}/observations?limit=5").json()
    last = client.get(f"{path}/observations", params={"cursor": first["next"]}).json()
    rows = first["items"] + last["items"]
    assert [(row["row"], row["fold"], row["actual"]) for row in rows] == list(
        zip(range(1, 9), flats().zone, flats().price)
    )
    assert sum(abs(row["predicted"] - row["actual"]) for row in rows) / 8 == pytest.approx(
        validation["metrics"]["mae"]
    )
    assert last["next"] is None

    assert client.delete(f"/v1/models/{model}").status_code == 409
    assert client.delete(path).status_code == 204
    assert client.get(f"{path}/observations").status_code == 404


@on_sqlite
def test_bad_requests_are_refused_before_anything_is_queued(client):
    csv = flats().to_csv(index=False)
    (model, of_days), (elsewhere,) = (
        fit(client, csv, "price ~ area", "days ~ area"),
        fit(client, csv, "price ~ 1"),
    )
    imported = client.post(
        "/v1/models/import", content=client.get(f"/v1/models/{model}/export").content
    ).json()["id"]
    simulation = {"model": model, "formula": "price ~ area + beds"}
    for kind, body, code in [
        ("validation", {"model": model, "folds": 9}, "invalid_request"),
        ("validation", {"model": model, "method": "bootstrap", "resamples": 10**9}, "too_many_resamples"),
        ("validation", {"model": model, "fold_column": "beds", "group": "zone"}, "group_split"),
        ("validation", {"model": model, "group": "host"}, "unknown_column"),
        ("validation", {"model": imported, "method": "loo"}, "no_training_data"),
        ("comparison", {"models": [model]}, "invalid_request"),
        ("comparison", {"models": [model, elsewhere], "method": "loo"}, "different_datasets"),
        ("comparison", {"models": [model, of_days], "method": "loo"}, "different_responses"),
        (
            "comparison",
            {"models": [model, imported], "dataset": upload(client, csv), "folds": 4},
            "invalid_request",
        ),
        (
            "simulation",
            simulation | {"strategies": [{"method": "forward", "criterion": "boot"}]},
            "invalid_selection",
        ),
        (
            "simulation",
            simulation | {"strategies": [{"method": "forward", "critrion": "bic"}]},
            "invalid_request",
        ),
    ]:
        reply = client.post(f"/v1/{kind}s", json=body, headers=NO_WAIT)
        assert (reply.status_code, reply.json()["code"]) == (422, code)
        assert client.get(f"/v1/{kind}s").json()["items"] == []
