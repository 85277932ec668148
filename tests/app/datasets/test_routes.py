import gzip
import io
import os
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import make_url

from olserve.datasets.cache import PartCache
from olserve.datasets.store import dataset_draft, open_dataset, tidy_cache
from olserve.storage import catalog
from olserve.storage.resources import resolve
from olserve_core.table import as_table
from tests.tables import flats

FLATS = flats().to_csv(index=False)
MIXED = "id,zone,price,lift,day\n7129300520,b,1.5,t,2024-03-25\n2,,NA,,\n3,=1+1,-2,f,2024-03-27\n"
MIXED_ROWS = [
    {"id": 7129300520, "zone": "b", "price": 1.5, "lift": True, "day": "2024-03-25"},
    {"id": 2, "zone": None, "price": None, "lift": None, "day": None},
    {"id": 3, "zone": "=1+1", "price": -2, "lift": False, "day": "2024-03-27"},
]


def cached_files(context):
    return [path for path in (context.settings.cache_dir / "datasets").rglob("*") if path.is_file()]


def test_an_upload_is_profiled(client, upload):
    dataset = upload("flats", FLATS)
    area, _, zone, *_ = dataset["columns"]
    assert (dataset["version"], dataset["n_rows"], dataset["file"]["delimiter"]) == (1, 8, ",")
    assert (area["type"], area["n_distinct"], area["min"], area["max"]) == ("number", 8, 30, 110)
    assert list(area["quantiles"].values()) == pytest.approx([35.25, 48.75, 66, 86.25, 103])
    assert [(level["value"], level["count"]) for level in zone["top_levels"]] == [
        ("a", 3),
        ("b", 3),
        ("c", 2),
    ]
    assert client.get("/v1/datasets/flats").json() == dataset
    assert [column["n_missing"] for column in upload("mixed", MIXED)["columns"]] == [0, 1, 1, 1, 1]


def test_multipart_and_overrides(client):
    files = {"file": ("any.bin", gzip.compress(b"a:b\tc\td\n1\tNA\t1,234\n"))}
    reply = client.post("/v1/datasets?type=a:b:text&keep_na=c&decimal=,&delimiter=tab", files=files)
    rows = client.get(f"{reply.headers['location']}/rows").json()["items"]
    assert rows == [{"a:b": "1", "c": "NA", "d": 1.234}]


def test_a_refused_file_stores_nothing(make_client):
    client = make_client(max_upload_bytes=1000, max_columns=3)
    for query, content, status in [
        ("", "a,b\n1\n", 422),
        ("?type=a:integer", "a\n1\n", 422),
        ("", "a,b,c,d\n1,2,3,4\n", 413),
        ("", gzip.compress(b"a\n" * 1000), 413),
    ]:
        assert client.post(f"/v1/datasets{query}", content=content).status_code == status
    assert client.get("/v1/datasets").json()["items"] == []


def test_rows_are_paged_and_downloaded(client, upload):
    upload("mixed", MIXED)
    first = client.get("/v1/datasets/mixed/rows?limit=2").json()
    rest = client.get(f"/v1/datasets/mixed/rows?cursor={first['next']}").json()
    assert (first["items"] + rest["items"], rest["next"]) == (MIXED_ROWS, None)
    parquet = client.get("/v1/datasets/mixed/rows?format=parquet").content
    assert pq.read_table(io.BytesIO(parquet))["price"].to_pylist() == [1.5, None, -2]
    upload("again", parquet)
    assert client.get("/v1/datasets/again/rows").json()["items"] == MIXED_ROWS


def test_a_csv_download_holds_no_formula(client, upload):
    upload("risky", "=name,n\n=1+1,-2\n@x,7129300520\n-a,\nb,1\n")
    lines = client.get("/v1/datasets/risky/rows?format=csv").text.splitlines()
    assert lines == ['"\'=name","n"', '"\'=1+1",-2', '"\'@x",7129300520', '"\'-a",', '"b",1']


def test_a_dataset_outlives_the_cache_and_not_the_other_way_round(client, upload, context):
    upload("mixed", MIXED)
    shutil.rmtree(context.settings.cache_dir / "datasets")
    assert client.get("/v1/datasets/mixed/rows").json()["items"] == MIXED_ROWS
    (copy,) = cached_files(context)
    tidy_cache(context)
    copy.write_bytes(b"damaged")
    assert client.get("/v1/datasets/mixed/rows").json()["items"] == MIXED_ROWS
    assert client.delete("/v1/datasets/mixed").status_code == 204
    assert client.get("/v1/datasets/mixed/rows").status_code == 404
    deadline = time.monotonic() + 10
    while copy.exists() and time.monotonic() < deadline:  # the parts are swept in the background
        os.utime(copy, (0, 0))
        tidy_cache(context)
    assert not cached_files(context)


def test_a_dataset_larger_than_the_cache_is_served(make_client):
    client = make_client(dataset_cache_bytes=10)
    client.post("/v1/datasets?name=mixed", content=MIXED)
    assert client.get("/v1/datasets/mixed/rows").json()["items"] == MIXED_ROWS
    assert not cached_files(client.app.state.context)


@pytest.mark.parametrize("from_cache", [True, False])
def test_the_core_uses_a_stored_table_without_a_copy(context, from_cache):
    n_rows = 600_000
    numbers, words = np.arange(n_rows) / 7, pa.chunked_array([["b", "é"], ["a"] * (n_rows - 2)])
    table = pa.table({"x": pa.array(numbers, mask=numbers == 0), "word": words})
    catalog.store(context.db, "dataset", "big", dataset_draft(context, table))
    if not from_cache:
        shutil.rmtree(context.settings.cache_dir / "datasets")
    opened = open_dataset(context, resolve(context.db, "dataset", "big"))
    x, word = as_table(opened)["x"], as_table(opened)["word"]
    np.testing.assert_array_equal(x.values, np.where(numbers == 0, np.nan, numbers))
    assert (word.levels, word.values[:3].tolist()) == (("a", "b", "é"), [1, 2, 0])
    for name, column in {"x": x, "word": word}.items():
        assert column.values.ctypes.data == opened[name].chunk(0).buffers()[1].address


def test_a_download_takes_chosen_columns(client, upload):
    upload("mixed", "note\n" + MIXED, skip=1, exclude=["id", "day"], na=["b", "1.5"])
    url = "/v1/datasets/mixed/rows?columns=price&columns=zone"
    assert client.get(url + "&format=csv").text.splitlines()[:2] == ['"price","zone"', ","]
    assert list(client.get(url).json()["items"][2].items()) == [("price", -2), ("zone", "=1+1")]
    assert client.get(url + "&columns=id").json()["code"] == "unknown_column"


@pytest.mark.parametrize("harm", ["zeroed", "cut short", "emptied"])
def test_a_damaged_copy_never_reaches_a_fit(context, harm):
    numbers = np.arange(50_000) / 7
    stored = catalog.store(context.db, "dataset", None, dataset_draft(context, pa.table({"x": numbers})))
    in_use = open_dataset(context, stored)
    (copy,) = cached_files(context)
    whole = copy.read_bytes()
    with copy.open("r+b") as file:
        file.seek(0 if harm == "emptied" else 100_000)
        file.write(bytes(2**16)) if harm == "zeroed" else file.truncate()
    np.testing.assert_array_equal(in_use["x"].to_numpy(), numbers)
    for _ in range(2):  # the second closes it as idle
        tidy_cache(context)
    np.testing.assert_array_equal(open_dataset(context, stored)["x"].to_numpy(), numbers)
    assert copy.stat().st_size == pytest.approx(len(whole), abs=100)
    assert bytes(2**16) not in copy.read_bytes()


def test_a_deleted_dataset_s_copy_goes_after_the_password_changes(context):
    def cache(url):
        engine = SimpleNamespace(url=make_url(url))
        return PartCache(SimpleNamespace(settings=context.settings, db=SimpleNamespace(engine=engine)))

    for url in ("postgresql://me:old@here/prices", "postgresql://me:old@moved/prices"):
        cache(url).put("part", pa.table({"x": [1]}))
    for copy in cached_files(context):
        os.utime(copy, (0, 0))
    after = cache("postgresql://me:new@here/prices")
    after.trim(stored=set())
    after.remove_abandoned()
    (elsewhere,) = cached_files(context)
    os.utime(elsewhere.parent, (0, 0))
    after.remove_abandoned()
    assert not cached_files(context)
