from types import SimpleNamespace

import msgspec
import pytest

from olserve.datasets.arrays import in_open_form, type_of
from olserve.datasets.reading import Limits, Overrides, read_file
from olserve.datasets.rows import as_json
from olserve_core.table import reading_of


@pytest.fixture
def read(tmp_path):
    """Read a file's content with no server, for the many cases that do not touch a database."""

    def read(content, max_bytes=2**31, max_columns=10_000, **overrides):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table, file, warnings = read_file(path, Overrides(**overrides), Limits(max_bytes, max_columns))
        table = in_open_form(table)
        records = msgspec.json.decode(as_json(table[-1000:]))
        return SimpleNamespace(
            table=table,
            file=file,
            columns={name: [record[name] for record in records] for name in table.column_names},
            types={field.name: type_of(field.type) for field in table.schema},
            readings={field.name: reading_of(field) for field in table.schema},
            warnings={warning.code: warning.message for warning in warnings},
        )

    return read


@pytest.fixture
def upload(client):
    def upload(name, content, **params):
        reply = client.post("/v1/datasets", content=content, params={"name": name, **params})
        assert reply.status_code == 201, reply.text
        return reply.json()

    return upload


@pytest.fixture
def fit(client, upload):
    """Upload a file and fit it: the estimates by name, or the reply if it is a refusal."""

    def fit(content, formula="price ~ area", where=None, **params):
        upload("file", content, **params)
        body = {"dataset": "file", "formula": formula, "name": "fit", "where": where}
        reply = client.post("/v1/models", json=body)
        if reply.status_code != 201:
            return reply
        return {row["name"]: row["estimate"] for row in reply.json()["coefficients"]}

    return fit
