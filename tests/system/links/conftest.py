"""One server for all these tests. Its sources are a folder, and a bucket of a local S3 server."""

import json
import os
import socket
from contextlib import suppress

import httpx
import pyarrow as pa
import pyarrow.dataset
import pytest

from tests.partitioned import listings
from tests.system.harness import Node, Server, until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="package")
def lake(tmp_path_factory):
    """`listings` has a Hive partition for each city, in row groups of 250."""
    folder = tmp_path_factory.mktemp("sources") / "lake"
    table = pa.Table.from_pandas(listings(), preserve_index=False).replace_schema_metadata()
    options = {"partitioning": ["city"], "partitioning_flavor": "hive", "max_rows_per_group": 250}
    pa.dataset.write_dataset(table, folder / "listings", format="parquet", preserve_order=True, **options)
    (folder / "listings" / "_SUCCESS").touch()
    return folder


@pytest.fixture(scope="package")
def start(tmp_path_factory):
    """`start(Node, ...)` runs a process until these tests end. Any S3 client in it knows only loopback."""
    nodes = []
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")

        def run(kind, *arguments, url=None, **settings):
            folder = tmp_path_factory.mktemp("node")
            nodes.append(kind(folder / "own", url or f"sqlite:///{folder}/db", *arguments, **settings))
            return nodes[-1]

        yield run
    for node in nodes:
        node.kill()


@pytest.fixture(scope="package")
def s3_endpoint(start):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    start(Node, "moto.server", "--host", "127.0.0.1", "--port", endpoint.rpartition(":")[2])

    def has_bucket():
        with suppress(httpx.TransportError):
            return httpx.put(f"{endpoint}/archive", trust_env=False).is_success

    until(has_bucket)
    return endpoint


@pytest.fixture(scope="package")
def sources(lake):
    return json.dumps({"lake": str(lake), "archive": "s3://archive/shared"})


@pytest.fixture(scope="package")
def api(start, sources):
    return start(Server, sources=sources).ready()
