"""A real server on a small disk, which is a memory file system that only it can see."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.system.harness import Server

UNSHARE = ["unshare", "--map-root-user", "--mount"]
MIB = 1 << 20


def noise(seed):
    """About 3 MiB, which does not compress."""
    return pd.DataFrame(
        np.random.default_rng(seed).normal(size=(100_000, 4)), columns=list("abcd")
    ).to_parquet()


def test_deleting_gives_a_full_disk_its_room_back(launch, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = [*UNSHARE, "sh", "-c", 'mount -t tmpfs -o size=60m none "$0" && exec "$@"', str(disk)]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux, and the right to mount in a namespace of its own")

    class Cramped(Server):
        prefix = mount

    server = launch(Cramped, f"sqlite:///{disk}/olserve.db", "--no-jobs", cache_dir=disk / "cache")
    api = server.ready()
    seen_by_server = Path(f"/proc/{server.process.pid}/root{disk}")

    def fill():
        stored = []
        while (reply := api.post("/v1/datasets", content=noise(len(stored)))).is_success:
            stored.append(reply.headers["Location"])
        assert (reply.status_code, reply.json()["code"]) == (507, "storage_full")
        return stored

    oldest, *others, newest = fill()
    rows = api.get(f"{newest}/rows").json()
    with pytest.raises(OSError, match="No space"):  # another program takes the rest
        (seen_by_server / "other").write_bytes(bytes(60 * MIB))
    for dataset in (oldest, *others):
        assert api.delete(dataset).status_code == 204

    assert shutil.disk_usage(seen_by_server).free > 6 * MIB * len(others)
    assert api.get(f"{newest}/rows").json() == rows
    (seen_by_server / "other").unlink()
    assert len(fill()) >= len(others) > 3
