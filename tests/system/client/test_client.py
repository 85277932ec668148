import asyncio
import datetime
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import olserve
from olserve.predictions.schemas import MAX_ROWS


def test_a_model_has_typed_fields_and_tables(client):
    model = client.get(olserve.Model, "price")
    assert model.coefficients.loc["area", "estimate"] == pytest.approx(2.219657330)
    assert model.fit.aic == pytest.approx(55.72224307)
    assert (model.ref, model.dataset.ref, model.metrics) == ("price@1", "homes@1", None)
    assert model in client.list(olserve.Model, "price")
    with pytest.raises(AttributeError):
        _ = model.fit.r2


def test_a_dataframe_keeps_its_types(client):
    frame = pd.DataFrame(
        {
            " zip": ["10001", "10002", None],
            "grade": pd.Categorical([1, 2, 1]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "country": ["NA", "BE", "BE"],
            "size": [0.1 + 0.2, math.nan, 1e-300],
            "count": pd.array([1, None, 3], "Int64"),
            "open": [True, False, True],
            "day": pd.to_datetime(["2024-03-04", None, "2024-05-06"]),
            "fee": ["$1,234.00", "$5.00", None],
            7: ["a", 1, None],
        },
        index=pd.Index([4, 5, 6], name="id"),
    )
    dataset = client.upload(frame)
    types = ["number", *["text"] * 4, "number", "number", "boolean", "date", "number", "text"]
    assert dataset.columns["type"].tolist() == types
    rows = client.rows(dataset)
    assert rows["country"].tolist() == ["NA", "BE", "BE"] and rows["band"][0] == "(0, 4]"
    np.testing.assert_array_equal(rows["size"], frame["size"])
    np.testing.assert_array_equal(rows["day"], frame["day"])


def test_a_frame_is_priced_as_it_was_uploaded(client):
    frame = pd.DataFrame({" band ": pd.cut([1, 2, 5, 6], [0, 4, 10]), "y": [1, 2, 3, 4]})
    model = client.fit(client.upload(frame), "y ~ band")
    assert client.predict(model, frame).values == pytest.approx([1.5, 1.5, 3.5, 3.5])


def test_a_failed_row_is_never_a_number(client):
    rows = pd.DataFrame({"area": [40, math.nan, 80]}, index=[7, 8, 9])
    result = client.predict("price", rows, interval="prediction")
    assert result.table.loc[7, ["value", "lower"]].tolist() == pytest.approx([97.15450908, 79.83256821])
    assert math.isnan(result.table.loc[8, "value"]) and result.table["error"].notna().tolist() == [0, 1, 0]
    for read in (lambda: result.values, lambda: result[1].value, lambda: client.predict("price", {})):
        with pytest.raises(olserve.Problem) as raised:
            read()
        assert raised.value.code == result[1].error.code


@pytest.mark.parametrize("shape", [list, pd.DataFrame])
def test_nan_is_missing_but_infinity_is_an_error(client, shape):
    model = client.fit("homes", "price ~ area + beds")
    beds = [math.nan, pd.NA, math.inf, np.float32("inf"), Decimal("inf")]
    result = client.predict(model, shape([{"area": np.int64(60), "beds": b} for b in beds]), unknown="reduce")
    assert [result[0].value, result[1].value] == pytest.approx([141.5476557] * 2)
    assert result.n_failed == 3


def test_every_kind_of_date_means_the_same_day(client):
    days = pd.date_range("2024-01-01", periods=4)
    model = client.fit(client.upload(pd.DataFrame({"day": days, "y": [0, 1, 2, 3]})), "y ~ day")
    day = days[2]
    spellings = [day, day.date(), day.to_pydatetime(), day.tz_localize(datetime.UTC), day.as_unit("ns").asm8]
    assert client.predict(model, [{"day": each} for each in spellings]).values == pytest.approx([2] * 5)
    assert client.predict(model, pd.DataFrame({"day": [day, pd.NaT]})).n_failed == 1


@pytest.mark.parametrize("n_rows", [0, MAX_ROWS + 1])
def test_any_number_of_rows_is_priced_in_order(client, n_rows):
    area = np.random.default_rng(0).uniform(30, 110, n_rows)
    values = client.predict("price", pd.DataFrame({"area": area})).table["value"]
    np.testing.assert_allclose(values, 8.368215861 + 2.219657330 * area)


def test_a_version_is_promoted_exported_and_deleted(client):
    first, second = (client.fit("homes", f, name="by zone") for f in ("price ~ area", "price ~ area + zone"))
    row = {"area": 60, "zone": "b"}
    assert client.predict("by zone", row).model.id == first.id
    assert client.promote(second).alias == "live"
    copy = client.import_model(client.export_model("by zone"))
    assert client.predict(copy, row, explain=True).values == pytest.approx([137.4004600])
    with pytest.raises(olserve.Problem) as raised:
        client.delete(olserve.Model, second)
    assert raised.value.status == 409
    client.remove_alias("by zone")
    client.delete(olserve.Model, "by zone@2")
    assert client.list(olserve.Model, "by zone") == [first]


def test_a_model_is_examined(client):
    model = client.fit("homes", "price ~ area + beds")
    assert client.diagnostics(model).vif.loc["area", "gvif"] == pytest.approx(2.211340674)
    assert client.anova("price").rows.loc["Residuals", "sum_sq"] == pytest.approx(234.3568277)
    assert client.anova("price", against=model).rows["df"].tolist() == [1, 5]
    assert client.effects(model).rows.loc["area", "alone"] == pytest.approx(2.219657330)
    worst = client.observations(model, sort="-cooks_distance", limit=3, columns=["zone"], dfbetas=True)
    assert len(worst) == 3 and worst["cooks_distance"].is_monotonic_decreasing
    assert {"zone", "dfbetas.area"} <= set(worst)
    assert client.report(model).lstrip().lower().startswith("<!doctype html")


def test_studies_give_their_tables(client):
    selection = client.select("homes", "price ~ area + zone", "all_subsets")
    assert selection.subsets["rss"].tolist() == pytest.approx([234.3568277, 23037.16667, 131.6135957])
    validation = client.validate("price", "loo")
    held_out = client.held_out(validation)
    assert ((held_out["actual"] - held_out["predicted"]) ** 2).mean() == pytest.approx(validation.metrics.mse)
    ranking = client.compare([client.fit("homes", "price ~ beds"), "price"], "loo").ranking
    assert ranking.loc[1, "metrics.mse"] == pytest.approx(validation.metrics.mse)
    simulation = client.simulate("price", "price ~ area + beds", [{"method": "backward"}], runs=5)
    assert simulation.strategies["method"].tolist() == ["backward", "full"]


def test_a_derived_dataset_is_evaluated_and_scored(client):
    small = client.derive("homes", [{"op": "filter", "where": "area == 30"}])
    expected = 8.368215861 + 2.219657330 * 30
    assert client.evaluate("price", small).metrics.mae == pytest.approx(expected - 70)
    score = client.score("price", small)
    assert client.records(score.dataset)[0][score.json["columns"][0]] == pytest.approx(expected)


def test_the_async_client_does_the_same(client, url, tmp_path):
    (tmp_path / "homes.csv").write_bytes(client.download("homes"))

    async def price():
        async with olserve.AsyncClient(url) as other:
            model = await other.fit(await other.upload(tmp_path / "homes.csv"), "price ~ area")
            return await asyncio.gather(*(other.predict(model, {"area": area}) for area in (40, 80)))

    assert [each[0].value for each in asyncio.run(price())] == pytest.approx([97.15450908, 185.9408023])


def test_a_category_keeps_its_order_and_rows_come_by_column(client):
    frame = pd.DataFrame({"size": pd.Categorical(["big", "small"], ["small", "big"]), "y": [1.0, -1.0]})
    dataset = client.upload(frame, na=[-1])
    assert dataset.json["columns"][0]["levels"] == ["small", "big"]
    assert client.records(dataset, columns=["y"]) == [{"y": 1}, {"y": None}]
    assert list(client.rows(dataset, columns=["y", "size"])) == ["y", "size"]
