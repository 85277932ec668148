"""Requests that the tests of links share."""

import io

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from tests.partitioned import assert_alike

_OF_THE_RESOURCE = {"id", "name", "version", "created_at", "finished_at", "dataset", "model", "source"}


def post(api, route, **body):
    reply = api.post(f"/v1/{route}", json=body, headers={"Prefer": "wait=80"})
    assert reply.status_code == 201, reply.text
    return reply.json()


def refusal(api, route, **body):
    reply = api.post(f"/v1/{route}", json=body, headers={"Prefer": "wait=80"})
    assert reply.is_error, reply.text
    return reply.status_code, reply.json()["code"], reply.json()["detail"]


def link(api, path, source="lake", query=""):
    return post(api, f"datasets/link{query}", source=source, path=path)


def upload(api, table):
    pq.write_table(table, file := io.BytesIO())
    return api.post("/v1/datasets", content=file.getvalue()).raise_for_status().json()


def read_folder(folder):
    return pa.dataset.dataset(folder, partitioning="hive").to_table()


def assert_same_reply(found, expected, tolerance=1e-10):
    assert_alike(
        *({k: v for k, v in each.items() if k not in _OF_THE_RESOURCE} for each in (found, expected)),
        tolerance,
    )
