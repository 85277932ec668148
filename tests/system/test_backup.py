"""The commands of docs/operations.md."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests import postgres
from tests.system.harness import ROWS, Server, fit, predict


def copy_database(source, target, folder):
    if source.startswith("sqlite"):
        with closing(sqlite3.connect(source.removeprefix("sqlite:///"))) as connection:
            connection.execute("VACUUM INTO ?", [target.removeprefix("sqlite:///")])
        return
    binaries = postgres.find_binaries() or pytest.skip("pg_dump is not installed")
    subprocess.run([binaries / "pg_dump", "--format=custom", "--file", folder / "dump", source], check=True)
    subprocess.run([binaries / "pg_restore", "--no-owner", "--dbname", target, folder / "dump"], check=True)


def test_a_backup_of_a_running_service_restores_data_models_and_jobs(
    launch, database_url, new_database, tmp_path
):
    old = launch(Server, database_url, "--no-jobs").ready()
    model, queued = fit(old).json(), fit(old, headers={"Prefer": "wait=0"})
    with new_database() as restored_url:
        copy_database(database_url, restored_url, tmp_path)
        new = launch(Server, restored_url).ready()
        assert new.get("/v1/models/m").json() == model
        assert predict(new).json() == predict(old).json()
        assert new.get(f"/v1/datasets/{model['dataset']['id']}/rows").json()["items"] == ROWS
        assert (
            new.get(queued.headers["Location"], headers={"Prefer": "wait=60"}).json()["status"] == "succeeded"
        )
        assert fit(new).json()["version"] == 3
