"""The manual's walk-throughs, run as they are written against a demo server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.system.harness import ROOT, Server

STRICT = 'set -e; curl() { command curl --fail-with-body --silent --show-error "$@"; echo; }\n'


@pytest.fixture
def api(launch, tmp_path):
    return launch(Server, f"sqlite:///{tmp_path}/olserve.db", "--demo").ready()


def follow(page, api, folder, files=()):
    """Run a page's `sh`, `console` and `python` blocks, and give the JSON replies that they printed."""
    for name, source in dict(files).items():
        (folder / name).symlink_to(source)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, printed = os.environ | {"PATH": path, "OLSERVE_URL": str(api.base_url)}, []
    for language, code in re.findall(r"```(sh|console|python)\n(.*?)```", (ROOT / page).read_text(), re.S):
        code = re.sub(r"^\$ (make .*)?", "", code, flags=re.M).replace(
            "localhost:8000", api.base_url.netloc.decode()
        )
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-c", STRICT + code]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, f"{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        printed += done.stdout.splitlines()
    return [json.loads(line) for line in printed if line.startswith('{"')]


def test_the_tutorial(api, tmp_path):
    _, _, _, diagnostics, selection, _, comparison, _, priced = follow("docs/tutorial.md", api, tmp_path)

    assert (
        "log(price)"
        in next(each for each in diagnostics["findings"] if each["code"] == "unequal_spread")["next_step"]
    )
    assert comparison["ranking"][0]["model"] == selection["model"] == priced["model"]
    assert priced["predictions"][0]["warnings"][0]["code"] == "reduced"


def test_the_readme(api, tmp_path):
    (tmp_path / "listings.csv").write_bytes(
        api.get("/v1/datasets/synthetic-listings/rows?format=csv").content
    )
    (priced,) = follow("README.md", api, tmp_path)[-1]["predictions"]

    assert priced["lower"] < priced["value"] < priced["upper"] and priced["explanation"]["contributions"]
    assert list(tmp_path.glob("*.html"))


def test_pricing_boston_through_a_year(api, tmp_path, shared_data):
    files = {file.name: file for file in (shared_data / "listings").glob("boston_*")}
    _, first, priced, _, evaluation, _, second, comparison, promoted = follow(
        "docs/pricing.md", api, tmp_path, files
    )

    assert first["metrics"]["mdape"] < 27
    assert priced["predictions"][0]["lower"] < priced["predictions"][0]["value"] < 600
    assert evaluation["n_failed"] == 0 and 0.8 < evaluation["coverage"] < 0.97
    assert [each["column"] for each in second["excluded"] if "leak" in each["reason"]] == [
        "estimated_revenue_l365d"
    ]
    assert second["set_aside"]["n"] > 0 and min(second["set_aside"]["values"]) >= 7500
    assert len(comparison["ranking"]) == promoted["version"] == 2


def test_preparing_antwerp(api, tmp_path, shared_data):
    files = {
        f"{part}.csv.gz": shared_data / "listings" / f"antwerp_2024-06_{part}.csv.gz"
        for part in ("listings", "calendar")
    }

    assert follow("docs/preparing.md", api, tmp_path, files)[-1]["fit"]["n_obs"] == 2489


def test_the_client_page(api, tmp_path, shared_data):
    follow(
        "docs/client.md",
        api,
        tmp_path,
        {"listings.csv.gz": shared_data / "listings" / "boston_2024-06_listings.csv.gz"},
    )

    assert list(tmp_path.glob("*.html"))
