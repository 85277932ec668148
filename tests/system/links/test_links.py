import os
import shutil
from decimal import Decimal

import boto3
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from olserve import Client
from tests.partitioned import assert_alike
from tests.system.links.asking import assert_same_reply, link, post, read_folder, refusal, upload

SMALL = pa.table({"area": [30.0, 45, 50, 62, 70], "price": [70.0, 104, 131, 150, 158]})


@pytest.fixture(scope="module")
def pair(api, lake):
    """The listings, linked and uploaded."""
    return link(api, "listings/**/*.parquet"), upload(api, read_folder(lake / "listings"))


def write(folder, path, table=SMALL, **options):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, folder / path, **options)


def test_a_small_link_has_the_profile_of_an_upload(pair):
    linked, uploaded = pair
    assert linked["link"]["n_files"] == 4 and linked["n_rows"] == linked["link"]["n_sampled"] == 2400
    assert_alike(linked["columns"], uploaded["columns"])


def test_a_large_link_says_which_figures_are_estimates(api, lake):
    n = 300_000
    beds = pa.array(np.arange(n), mask=np.arange(n) % 1000 == 999)
    write(
        lake, "large.parquet", pa.table({"beds": beds, "zone": np.arange(n).astype(str).astype("U1") + "z"})
    )
    linked = link(api, "large.parquet")
    beds, zone = linked["columns"]
    assert (beds["n_missing"], beds["min"], beds["max"]) == (300, 0, n - 2)
    assert beds["estimated"] == ["n_distinct", "mean", "quantiles"]
    assert zone["estimated"] == ["n_missing", "n_distinct", "top_levels"]
    assert [each["code"] for each in linked["warnings"]] == ["estimated_profile"]


@pytest.mark.parametrize(
    "request_",
    [
        {"formula": "price ~ area + age"},
        {"formula": "log(price) ~ log(area) + city * lift + rating + month(day)", "weights": "nights"},
        {"formula": "log(price) ~ area | owner", "cluster": ["host", "week"], "where": "city != 'Riga'"},
        {"formula": "price ~ area + zone", "penalty": {"alpha": 1}},
    ],
)
def test_a_linked_fit_equals_the_uploaded_one(api, pair, request_):
    assert_same_reply(*(post(api, "models", dataset=each["id"], **request_) for each in pair))


def test_selections_validations_and_evaluations_equal_the_uploaded_ones(api, pair):
    scope = {"formula": "log(price) ~ log(area) + zone + lift + week", "method": "stepwise"}
    selections = [post(api, "selections", dataset=each["id"], **scope) for each in pair]
    assert_same_reply(*selections, 1e-9)
    models = [each["model"]["id"] for each in selections]
    for options in ({"method": "holdout"}, {"folds": 4, "group": "host", "by": ["city"]}):
        validations = [post(api, "validations", model=model, **options) for model in models]
        assert_same_reply(*validations, 1e-9)
        assert_alike(
            *(api.get(f"/v1/validations/{each['id']}/observations").json()["items"] for each in validations)
        )
    route = f"models/{models[0]}/evaluations"
    assert_same_reply(*(post(api, route, dataset=each["id"], where="beds > 2", by=["lift"]) for each in pair))


@pytest.mark.parametrize(
    "steps",
    [
        [
            {"op": "filter", "where": "rating > 3.5"},
            {"op": "filter", "where": "area > median(area)"},
            {
                "op": "aggregate",
                "by": ["owner", "lift"],
                "columns": {
                    "price": "mean(price)",
                    "n": "count()",
                    "last": "max(day)",
                    "when": "mean(day)",
                    "first": "min(zone)",
                    "long": "sum(nights > 2)",
                },
            },
            {"op": "compute", "columns": {"double": "2 * price"}},
        ],
        [
            {
                "op": "aggregate",
                "by": ["city"],
                "columns": {"typical": "median(price)", "rated": "count(rating)"},
            }
        ],
        [
            {"op": "filter", "where": "area < 0"},
            {"op": "aggregate", "columns": {"n": "count()", "s": "sum(area)"}},
        ],
        [
            {"op": "drop", "columns": ["age"]},
            {"op": "filter", "where": "lift"},
            {"op": "sample", "n": 50, "seed": 3},
        ],
        [{"op": "filter", "where": "zone == 'z4'"}],
    ],
)
def test_deriving_gives_the_stored_dataset_that_an_upload_would(api, pair, steps):
    derived = [post(api, f"datasets/{each['id']}/derive", steps=steps) for each in pair]
    assert_same_reply(*derived)
    assert_alike(*(api.get(f"/v1/datasets/{each['id']}/rows?limit=500").json()["items"] for each in derived))


def test_anything_else_suggests_a_sample(api, pair):
    dataset = pair[0]["id"]
    model = post(api, "models", dataset=dataset, formula="price ~ area")["id"]
    replies = [
        api.get(f"/v1/datasets/{dataset}/rows"),
        api.get(f"/v1/models/{model}/diagnostics"),
        api.post("/v1/models", json={"dataset": dataset, "formula": "price ~ area", "loss": "huber"}),
        api.post("/v1/validations", json={"model": model, "method": "bootstrap"}),
        api.post("/v1/comparisons", json={"models": [model, model]}),
        api.post(f"/v1/models/{model}/scores", json={"dataset": dataset}),
        api.post(f"/v1/datasets/{dataset}/derive", json={"steps": [{"op": "distinct"}]}),
        api.post(
            f"/v1/datasets/{pair[1]['id']}/derive", json={"steps": [{"op": "append", "dataset": dataset}]}
        ),
    ]
    for reply in replies:
        assert reply.status_code == 422 and '"op": "sample"' in reply.json()["detail"], reply.url
    assert api.get(f"/v1/models/{model}/report").is_success


def test_cells_are_read_as_in_an_upload_though_files_differ(api, lake):
    first = {
        "id": [1, 2, 3],
        "price": ["$70.00", "$1,104.00", "NA"],
        "open": ["t", "f", "t"],
        "zone": ["North", " north", "South"],
        "rating": pa.array([4.7, 4.1, 5], pa.float32()),
        "fee": [Decimal("0.10"), Decimal("0.35"), None],
        "home": [{"area": 30}, {"area": 45}, None],
    }
    second = first | {"id": [2**60, 2**60 + 1, 3], "zone": ["North", "N/A", "South"], "extra": [1.5, -999, 2]}
    write(lake, "mixed/a.parquet", pa.table(first))
    write(lake, "mixed/b.parquet", pa.table(second), use_dictionary=False)
    whole = pa.concat_tables([pa.table(first), pa.table(second)], promote_options="default")
    pq.write_table(whole, lake / "whole.parquet")
    uploaded = api.post("/v1/datasets?na=-999", content=(lake / "whole.parquet").read_bytes()).json()
    linked = link(api, "mixed", query="?na=-999")
    copy = post(api, f"datasets/{linked['id']}/derive", steps=[{"op": "sample", "n": 6}])
    assert copy["columns"] == linked["columns"] == uploaded["columns"]
    assert len({api.get(f"/v1/datasets/{each['id']}/rows").text for each in (copy, uploaded)}) == 1


def test_a_cell_that_the_sample_did_not_foresee_is_an_error(api, lake):
    write(lake, "stray.parquet", pa.table({"price": ["$5.00", "$6.00"] * 100_000 + ["ask"]}))
    status, code, detail = refusal(
        api, "models", dataset=link(api, "stray.parquet")["id"], formula="price ~ 1"
    )
    assert (status, code) == (422, "invalid_value") and "'ask'" in detail and "?type=price:number" in detail
    forced = link(api, "stray.parquet", query="?type=price:number")
    assert post(api, "models", dataset=forced["id"], formula="price ~ 1")["fit"]["n_dropped"] == 1


def test_a_code_for_missing_is_found_outside_the_sample(api, lake):
    write(lake, "coded.parquet", pa.table({"area": [30.5, 45] * 100_000 + [-999]}))
    dataset = link(api, "coded.parquet")["id"]
    steps = [{"op": "aggregate", "columns": {"area": "mean(area)"}}]
    assert "?na=-999" in refusal(api, f"datasets/{dataset}/derive", steps=steps)[2]
    assert "?na=-999" in refusal(api, "models", dataset=dataset, formula="area ~ 1")[2]
    assert (
        post(api, "models", dataset=dataset, formula="area ~ 1", where="area > 0")["fit"]["n_obs"] == 200_000
    )


def test_no_path_reaches_outside_the_source(api, lake):
    outside = lake.parent / "lake-private"
    write(outside, "secret.parquet")
    write(lake, "linked/own.parquet")
    (lake / "door").symlink_to(outside)
    (lake / "window.parquet").symlink_to(outside / "secret.parquet")
    (lake / "linked/door").symlink_to(outside)
    (lake / "linked/again").symlink_to(lake / "linked")
    paths = [
        "../lake-private/secret.parquet",
        "listings/../../lake-private",
        "**/../*",
        str(outside / "secret.parquet"),
        (outside / "secret.parquet").as_uri(),
        "..\\lake-private",
        "door",
        "door/*.parquet",
        "door/absent.parquet",
        "window.parquet",
        "w*.parquet",
    ]
    for path in paths:
        status, code, detail = refusal(api, "datasets/link", source="lake", path=path)
        assert (status, code) == (422, "invalid_path") and str(lake) not in detail, path
    for path in ("d*/*.parquet", "%2e%2e/lake-private", "absent", "large.parquet/x"):
        assert refusal(api, "datasets/link", source="lake", path=path)[1] == "no_files"
    assert refusal(api, "datasets/link", source=str(outside), path="secret.parquet")[1] == "unknown_source"
    linked = link(api, "linked")
    assert linked["n_rows"] == len(SMALL) and linked["warnings"][0]["code"] == "links_skipped"


def test_what_is_not_parquet_is_named(api, lake):
    write(lake, "broken/a.parquet")
    (lake / "broken/b.parquet").write_text("area,price\n1,2\n")
    status, code, detail = refusal(api, "datasets/link", source="lake", path="broken")
    assert (status, code) == (422, "unreadable_file") and "broken/b.parquet" in detail


def _rewritten(path):
    """With the same size and time, so that only its content tells."""
    before = path.stat()
    pq.write_table(SMALL.set_column(1, "price", [[71.0, 104, 131, 150, 158]]), path, compression="none")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def _moved_out(path):
    path.symlink_to(shutil.move(path, path.parents[2] / "moved.parquet"))


@pytest.mark.parametrize("change", [_rewritten, os.remove, _moved_out, lambda path: path.write_text("x")])
def test_work_on_a_changed_file_is_a_conflict(api, lake, tmp_path, change):
    for name in "ab":
        write(lake, f"{tmp_path.name}/{name}.parquet", compression="none")
    dataset = link(api, tmp_path.name)["id"]
    write(lake, f"{tmp_path.name}/later.parquet")
    model = post(api, "models", dataset=dataset, formula="price ~ area")
    assert model["fit"]["n_obs"] == 2 * len(SMALL)
    change(lake / tmp_path.name / "a.parquet")
    for route, body in (
        ("models", {"dataset": dataset, "formula": "price ~ area"}),
        (f"datasets/{dataset}/derive", {"steps": [{"op": "sample", "n": 1}]}),
    ):
        assert refusal(api, route, **body)[:2] == (409, "source_changed")
    assert api.post(f"/v1/models/{model['id']}/predict", json={"rows": [{"area": 1}]}).is_success


def test_a_bucket_is_read_like_a_folder(api, lake, pair, s3_endpoint):
    bucket = boto3.resource("s3", endpoint_url=s3_endpoint, region_name="us-east-1").Bucket("archive")
    for file in (lake / "listings").rglob("*.parquet"):
        shared = bucket.put_object(Key=f"shared/{file.relative_to(lake)}", Body=file.read_bytes())
    bucket.put_object(Key="shared-private/secret.parquet", Body=file.read_bytes())
    linked = Client(str(api.base_url)).link("archive", "listings/city=*/*.parquet").json
    request = {"formula": "log(price) ~ area + city + zone", "covariance": "HC1"}
    assert_same_reply(*(post(api, "models", dataset=each["id"], **request) for each in (linked, pair[1])))
    assert link(api, "", "archive")["n_rows"] == 2400
    for path in ("../shared-private", "s3://archive/shared-private"):
        assert refusal(api, "datasets/link", source="archive", path=path)[1] == "invalid_path"
    shared.delete()
    assert refusal(api, "models", dataset=linked["id"], **request)[:2] == (409, "source_changed")


def test_an_automatic_model_of_a_link_is_exported_to_price_the_files_themselves(api, lake, pair):
    request = {"target": "price", "predictors": ["area", "city", "lift"], "interactions": False}
    linked, uploaded = (post(api, "models", dataset=each["id"], **request) for each in pair)
    assert_same_reply(linked, uploaded, 1e-8)
    query = Client(str(api.base_url)).export_sql(linked["id"], "duckdb", "main.homes")
    with duckdb.connect() as connection:
        connection.read_parquet(str(lake / "listings/*/*.parquet"), hive_partitioning=True).create_view(
            "homes"
        )
        rows = connection.execute(query).to_arrow_table()[::100].select(["area", "city", "lift", "value"])
    priced = api.post(f"/v1/models/{linked['id']}/predict", json={"rows": rows.drop("value").to_pylist()})
    assert_alike(rows["value"].to_pylist(), [each["value"] for each in priced.json()["predictions"]], 1e-9)
    for query in (
        "format=sql",
        "dialect=duckdb",
        "format=sql&dialect=mysql",
        "format=sql&dialect=sqlite&table=a.",
    ):
        assert api.get(f"/v1/models/{linked['id']}/export?{query}").status_code == 422
