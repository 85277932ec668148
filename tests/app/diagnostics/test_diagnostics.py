import pandas as pd
import pytest

from tests.tables import flats

AMES = "price ~ area + Overall.Qual + Year.Built"


def upload(client, content):
    body = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content.read_bytes()
    return client.post("/v1/datasets", content=body).json()["id"]


def fit(client, dataset, formula, **options):
    reply = client.post("/v1/models", json={"dataset": dataset, "formula": formula, **options})
    assert reply.status_code == 201, reply.text
    return reply.json()


def get(client, model, route, status=200, **params):
    reply = client.get(f"/v1/models/{model['id']}/{route}", params=params)
    assert reply.status_code == status, reply.text
    return reply.json()


def test_ames_agrees_with_r(client, shared_data):
    ames = upload(client, shared_data / "textbook" / "ames.csv")
    model = fit(client, ames, AMES, covariance="HC3")
    errors = [row["std_error"] for row in model["coefficients"]]
    assert errors == pytest.approx([52467.12252, 4.53194405, 973.5157311, 27.65641043], rel=1e-8)
    clustered = fit(client, ames, AMES, covariance="cluster", group="Neighborhood")
    assert clustered["coefficients"][1]["std_error"] == pytest.approx(8.782176072, rel=1e-8)
    found = get(client, model, "diagnostics")
    assert [row["gvif"] for row in found["vif"]] == pytest.approx([1.516843435, 2.219242188, 1.589691249])
    assert found["tests"]["breusch_pagan"]["statistic"] == pytest.approx(463.71549)
    (worst,) = get(client, model, "observations", sort="-cooks_distance", limit=1)["items"]
    assert (worst["row"], worst["cooks_distance"]) == (1499, pytest.approx(0.6837377074))
    area = get(client, model, "effects")["rows"][0]
    assert (area["alone"], area["adjusted"]) == pytest.approx((111.69, 63.10), abs=0.005)


def test_paris_has_unequal_spread_and_an_identifier(client, shared_data):
    paris = upload(client, shared_data / "textbook" / "paris.csv")
    model = fit(client, paris, "local_price ~ listing_id + person_capacity + bedrooms + bathrooms")
    assert model["fit"]["r_squared"] == pytest.approx(0.437617868)
    rows = pd.DataFrame(get(client, model, "observations", limit=1000)["items"])
    assert (rows.leverage.sum(), rows.cooks_distance.max()) == pytest.approx((5, 2.196253896))
    assert rows.outlier.sum() == 12
    findings = {finding["code"]: finding for finding in get(client, model, "diagnostics")["findings"]}
    assert "log(local_price)" in findings["unequal_spread"]["next_step"]
    assert findings["identifier"]["terms"] == ["listing_id"]


def test_observations_page_in_order_with_columns_and_nulls_last(client):
    data = flats(zone=list("abababac"), row=range(10, 18))
    model = fit(client, upload(client, data), "price ~ area + zone", where="area > 30")
    params, items = (
        {"sort": "-cooks_distance", "limit": 3, "dfbetas": True, "columns": ["zone,area", "row"]},
        [],
    )
    while params.get("cursor", "") is not None:
        page = get(client, model, "observations", **params)
        items, params["cursor"] = items + page["items"], page["next"]
    *distances, last = [item["cooks_distance"] for item in items]
    assert distances == sorted(distances, reverse=True) and last is None
    assert page["warnings"][0]["code"] == "leverage_one"
    assert sorted((item["row"], item["area"], item["data.row"]) for item in items) == [
        (index + 1, data.area[index], data.row[index]) for index in range(1, 8)
    ]
    assert list(items[0]["dfbetas"]) == [row["name"] for row in model["coefficients"]]


def test_anova_of_one_model_and_of_two(client):
    dataset = upload(client, flats())
    small, large = fit(client, dataset, "price ~ area"), fit(client, dataset, "price ~ zone + area")
    first, second = (get(client, large, "anova", type=kind)["rows"] for kind in (1, 2))
    assert [row["term"] for row in first] == ["zone", "area", "Residuals"]
    assert first[1]["sum_sq"] == pytest.approx(23037.16667 - 131.6135957)
    assert second[0]["sum_sq"] == pytest.approx(234.3568277 - 131.6135957)
    assert get(client, large, "anova", against=small["id"])["rows"][0] == pytest.approx(second[0])
    fewer = fit(client, dataset, "price ~ area", where="area > 30")
    assert get(client, large, "anova", 422, against=fewer["id"])["code"] == "different_rows"


def test_an_imported_model_answers_what_needs_no_rows(client):
    model = fit(client, upload(client, flats()), "price ~ area + beds")
    imported = client.post("/v1/models/import", json=get(client, model, "export")).json()
    for route in ("anova", "effects"):
        assert get(client, imported, route) == get(client, model, route)
    for route in ("diagnostics", "observations"):
        assert get(client, imported, route, 422)["code"] == "no_training_data"


def test_bad_parameters_name_the_remedy(client):
    model = fit(client, upload(client, flats()), "price ~ area")
    assert "'-cooks_distance'" in get(client, model, "observations", 422, sort="-cook_distance")["detail"]
    assert "'area'" in get(client, model, "observations", 422, columns="aera")["detail"]
    assert "type" in get(client, model, "anova", 422, type=3)["detail"]
    get(client, model, "anova", 404, against="absent")
    assert "Diagnostics" in client.get("/openapi.json").json()["components"]["schemas"]
