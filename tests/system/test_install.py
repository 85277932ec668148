import os
import subprocess
import sys
import zipfile

from tests.system.harness import ROOT


def test_the_wheel_holds_all_that_it_needs_to_migrate(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    # Away from the checkout, the only migrations within reach are the wheel's.
    environment = os.environ | {"OLSERVE_DATABASE_URL": f"sqlite:///{tmp_path}/new/olserve.db"}
    subprocess.run(
        [sys.executable, "-m", "olserve", "migrate"], cwd=tmp_path / "site", env=environment, check=True
    )
    assert (tmp_path / "new/olserve.db").stat().st_mode & 0o777 == 0o600
