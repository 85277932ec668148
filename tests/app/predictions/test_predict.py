import pytest
from pytest import approx

from olserve.models.store import ModelCache
from olserve.predictions.directory import Directory
from olserve.predictions.schemas import MAX_ROWS

pytestmark = pytest.mark.usefixtures("model")
ROW = {"area": 60, "zone": "a"}


def predict(client, ref="price", **request):
    return client.post(f"/v1/models/{ref}/predict", json=request or {"rows": [ROW]})


def test_rows_and_columns_are_priced_in_order(client, model):
    by_row = predict(client, rows=[ROW, {"zone": "b", "area": "$60.00", "extra": 1}]).json()

    assert by_row == {
        "model": {"id": model["id"], "name": "price", "version": 1},
        "n_failed": 0,
        "predictions": [{"value": approx(141.8400204)}, {"value": approx(137.4004600)}],
    }
    assert predict(client, columns={"area": [60, 60], "zone": ["a", "b"]}).json() == by_row


def test_a_bad_row_fails_alone(client):
    reply = predict(
        client, rows=[ROW | {"zone": "z"}, ROW, ROW | {"area": True}], interval="confidence"
    ).json()
    unseen, priced, nonsense = reply["predictions"]

    assert reply["n_failed"] == 2
    assert (set(unseen), unseen["value"], unseen["error"]["code"]) == (
        {"value", "error"},
        None,
        "unseen_level",
    )
    assert priced["lower"] < priced["value"] < priced["upper"]
    assert nonsense["error"]["code"] == "invalid_value"


def test_a_row_that_is_no_object_or_overflows_fails_alone(client):
    body = b'{"rows": [null, {"area": 1e999, "zone": "a"}, {"area": 60, "zone": "a"}]}'
    predictions = client.post("/v1/models/price/predict", content=body).json()["predictions"]

    assert [row["value"] for row in predictions] == [None, None, approx(141.8400204)]


@pytest.mark.parametrize("padding", [1 << 13, 1 << 23])
@pytest.mark.parametrize(
    "fields",
    [
        '"rows": [{"zone": "b", "é": [], "area": "$60"}, {"aera": 6, "zone": "a"}, {"area": 6, "zone": "z"}]',
        '"rows": [{"area": 600}, {"area": null, "zone": "a"}, {"area": true}], "unknown": "reduce"',
        '"rows": [null, {"area": 1e999, "zone": "a"}, {"area": 60, "zone": "a"}]',
        '"rows": []',
        '"columns": {"area": [60, 1e999, null], "zone": ["a", "b", "c"]}, "interval": "prediction"',
    ],
)
def test_the_size_of_a_body_does_not_change_its_reply(client, fields, padding):
    short, long = (
        client.post("/v1/models/price/predict", content=f"{{{fields}{' ' * spaces}}}")
        for spaces in (0, padding)
    )

    assert (long.status_code, long.json()) == (200, short.json())


def test_when_every_row_fails_the_problem_still_has_the_predictions(client):
    reply = predict(client, rows=[{}], unknown="reduce")

    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert reply.json()["predictions"][0]["error"]["code"] == reply.json()["code"] == "missing_field"


def test_a_large_batch_gives_the_same_prices(client):
    predictions = predict(client, rows=[ROW, {"area": 60}] * 15_000, unknown="reduce").json()["predictions"]

    assert [row["value"] for row in predictions] == approx([141.8400204, 141.5476557] * 15_000)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"rows": [{"area": NaN}]}', "invalid_json"),
        (b"", "invalid_json"),
        (b'{"rows": [{"extra": "\xff"}]}', "invalid_json"),
        (b'{"rows": [{"extra": "\\ud800"}]}', "invalid_json"),
        (b'{"columns": {"area": 1}}', "invalid_request"),
        (b"{}", "invalid_request"),
        (b'{"rows": [], "columns": {}}', "invalid_request"),
        (b'{"rows": 1}', "invalid_request"),
        (b'{"rows": [], "intervals": "prediction"}', "invalid_request"),
        (b'{"rows": [], "level": 95}', "invalid_request"),
        (b'{"columns": {"area": [1, 2], "zone": ["a"]}}', "invalid_request"),
        (b'{"rows": [], "interval": "calibrated"}', "not_calibrated"),
    ],
)
def test_a_malformed_request_is_a_problem(client, body, code):
    for padding in (0, 1 << 13, 1 << 23):
        reply = client.post("/v1/models/price/predict", content=body + b" " * padding)

        assert (reply.status_code, reply.json()["code"]) == (422, code)


@pytest.mark.parametrize(
    "request_",
    [
        {"rows": [{}] * (MAX_ROWS + 1)},
        {"rows": [{}] * (4 * MAX_ROWS)},
        {"columns": {"area": [1] * (MAX_ROWS + 1)}},
    ],
)
def test_too_many_rows_are_refused(client, request_):
    assert predict(client, **request_).status_code == 413


def test_a_new_version_serves_only_after_promotion_and_a_deleted_one_stops(client):
    client.post("/v1/models", json={"dataset": "flats", "formula": "price ~ area", "name": "price"})

    def versions():
        return [
            predict(client, ref).json().get("model", {}).get("version")
            for ref in ("price", "price@latest", "price@1")
        ]

    assert versions() == [1, 2, 1]
    client.put("/v1/models/price@2/aliases/live")
    assert versions() == [2, 2, 1]
    client.delete("/v1/models/price@1")
    assert versions() == [2, 2, None]


def test_a_full_model_cache_still_serves_every_model(client, make_client):
    client.post("/v1/models", json={"dataset": "flats", "formula": "price ~ area", "name": "other"})
    cramped = make_client(model_cache_bytes=1)

    values = [predict(cramped, ref).json()["predictions"][0]["value"] for ref in ("price", "other") * 2]
    assert values == approx([141.8400204, 141.5476557] * 2)


def test_a_deleted_model_leaves_the_metrics_and_the_cache(client, context):
    model = client.post("/v1/models", json={"dataset": "flats", "formula": "price ~ area"}).json()["id"]
    for ref in (model, "price"):
        predict(client, ref, rows=[ROW, {}, ROW | {"area": 9000}])
    assert client.get("/metrics").text.count(model) >= 3

    client.delete(f"/v1/models/{model}")
    metrics = client.get("/metrics").text
    assert model not in metrics and 'model="price@1"' in metrics
    context.shared(Directory).forget_deleted()
    assert context.shared(ModelCache).ids() == {client.get("/v1/models/price").json()["id"]}


def test_the_schema_s_example_is_priced(client):
    schema = client.get("/v1/models/price/schema").json()

    assert schema["properties"]["zone"]["enum"] == ["a", "b", "c"]
    assert predict(client, rows=schema["examples"]).json()["n_failed"] == 0


def test_a_predict_key_predicts_but_cannot_export(make_client):
    keyed = make_client(admin_keys="admin", predict_keys="serve")
    assert keyed.get("/v2/health/live").status_code == keyed.get("/v2/health/ready").status_code == 200
    assert keyed.get("/v2/models/price").status_code == 401
    keyed.headers["Authorization"] = "Bearer serve"

    assert predict(keyed).status_code == keyed.get("/v1/models/price/schema").status_code == 200
    assert keyed.get("/v1/models/price/export").status_code == 403
