import fcntl
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from olserve.errors import Conflict, NotFound, Unavailable
from olserve.storage import catalog, parts, tables
from olserve.storage.database import Database
from olserve.storage.resources import resolve
from olserve.web.uploads import clear_abandoned_uploads
from tests.toys import note_of


def note(client, name="n", content=b"x", **options):
    return client.post("/v1/notes", params={"name": name}, content=content, **options)


def model(context, name="m"):
    return catalog.store(context.db, "model", name, note_of(b""))


def count(context, table):
    with context.db.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_the_migration_builds_the_declared_tables(context):
    with context.db.read() as connection:
        ours = {"include_name": lambda name, kind, _: kind != "table" or name in tables.metadata.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), tables.metadata) == []


def test_every_form_of_reference(client):
    first, second = note(client, "prix été").json(), note(client, "prix été").json()
    for ref, expected in {
        first["id"]: first,
        "prix été@1": first,
        "prix été@latest": second,
        "prix été": second,
    }.items():
        assert client.get(f"/v1/notes/{ref}").json() == expected
    for ref in ("prix été@3", "prix été@", "prix été@live", "prix été@" + "9" * 30, "%00", "other"):
        assert client.get(f"/v1/notes/{ref}").status_code == 404
    assert client.get(f"/v1/chores/{first['id']}").status_code == 404


def test_a_name_cannot_be_mistaken_for_another_reference(client):
    for name in (note(client).json()["id"], "a@1", "a/b", "", "..", "a\0", "a\n", "a" * 200):
        assert note(client, name).status_code == 422


def test_a_version_is_never_reused(client):
    note(client)
    assert client.delete("/v1/notes/n").status_code == 204
    assert note(client).json()["version"] == 2


def test_simultaneous_writers_get_distinct_versions_and_one_goes_live(context):
    def write(_):
        db = Database(context.settings.database_url)  # its own connections and lock, as another process has
        versions = [catalog.store(db, "model", "m", note_of(b"")).version for _ in range(3)]
        db.engine.dispose()
        return versions

    with ThreadPoolExecutor(20) as pool:
        assert sorted(v for versions in pool.map(write, range(20)) for v in versions) == list(range(1, 61))
    assert resolve(context.db, "model", "m").version == 1


def test_a_later_model_serves_only_after_promotion(client, context):
    model(context), model(context)
    before = context.db.generation
    assert resolve(context.db, "model", "m").version == 1
    assert client.put("/v1/models/m@2/aliases/live").json()["version"] == 2
    assert resolve(context.db, "model", "m").version == 2
    assert context.db.generation > before
    assert client.get("/v1/aliases").json() == client.get("/v1/models/m/aliases").json()
    assert [(a["alias"], a["version"]) for a in client.get("/v1/models/m/aliases").json()["items"]] == [
        ("live", 2)
    ]


def test_an_aliased_version_is_in_use_until_the_alias_is_deleted(client, context):
    model(context), model(context)
    with pytest.raises(Conflict, match="live"):
        catalog.delete(context.db, "model", "m@1")
    assert client.delete("/v1/models/m@2/aliases/live").status_code == 404
    assert client.delete("/v1/models/m/aliases/live").status_code == 204
    catalog.delete(context.db, "model", "m@1")
    model(context)
    with pytest.raises(NotFound, match="promote"):
        resolve(context.db, "model", "m")


def test_an_alias_needs_a_name_and_cannot_hide_a_version(client, context):
    model(context)
    for path in ("m/aliases/latest", "m/aliases/2", f"{model(context, None).id}/aliases/live"):
        assert client.put(f"/v1/models/{path}").status_code == 422


def test_deleting_what_is_in_use_names_the_user(client):
    note(client)
    user = client.post("/v1/chores", json={"note": "n", "small": True, "name": "user"}).json()
    refused = client.delete("/v1/notes/n")
    assert (refused.status_code, refused.json()["code"]) == (409, "in_use")
    assert user["id"] in refused.json()["detail"]
    assert "user@1" in refused.json()["detail"]


def test_pages_hold_everything_once_despite_deletions(client):
    ids = [note(client).json()["id"] for _ in range(7)]
    seen, query = [], {"limit": 3}
    while query.get("cursor", "") is not None:
        page = client.get("/v1/notes", params=query).json()
        seen += [item["id"] for item in page["items"]]
        client.delete(f"/v1/notes/{seen[-1]}")
        query["cursor"] = page["next"]
    assert seen == ids[::-1]


def test_a_retried_upload_is_recognised_by_its_content(client):
    key = {"Idempotency-Key": "k"}
    first = note(client, headers=key).json()
    assert note(client, content=None, files={"file": b"x"}, headers=key).json() == first
    assert note(client, content=b"y", headers=key).status_code == 422
    assert note(client, "other", headers=key).status_code == 422


@pytest.mark.parametrize("size", [0, 99, 100, 101, 2050])
def test_parts_come_back_whole_and_go_with_their_resource(client, context, monkeypatch, size):
    monkeypatch.setattr(parts, "SEGMENT_BYTES", 100)
    content = random.Random(size).randbytes(size)
    note(client, content=content)
    assert client.get("/v1/notes/n/content").content == content
    catalog.delete(context.db, "note", "n")
    parts.sweep(context.db)
    assert count(context, tables.parts) == count(context, tables.loose_bundles) == 0


def test_orphaned_parts_are_cleared_and_cannot_then_be_adopted(context, monkeypatch):
    monkeypatch.setattr(parts, "SEGMENT_BYTES", 10)
    staged = parts.stage(context.db, [("a", bytes(200))])
    parts.sweep(context.db)
    assert count(context, tables.parts) == 20
    monkeypatch.setattr(parts, "ORPHAN_SECONDS", 0)
    parts.sweep(context.db)
    assert count(context, tables.parts) == 0
    with pytest.raises(Unavailable), context.db.write() as connection:
        parts.adopt(connection, staged)


def test_only_the_uploads_of_dead_processes_are_cleared(context):
    uploads = context.settings.cache_dir / "uploads"
    for name in ("dead", "alive"):
        (uploads / name).mkdir(parents=True)
        os.utime(uploads / name, (0, 0))
    lock = os.open(uploads / "alive", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    clear_abandoned_uploads(context)
    os.close(lock)
    assert [folder.name for folder in uploads.iterdir()] == ["alive"]
