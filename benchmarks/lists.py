"""A list of 10,000 models, through HTTP, the client and the command line."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator

import httpx

import olserve_core
from benchmarks.harness import Row, best_of, draw, duration, olserve, with_factors
from olserve import Client
from olserve.client.results import Model
from olserve.models.store import model_draft
from olserve.storage import catalog
from olserve.storage.database import Database
from olserve.storage.migrate import migrate

N_MODELS = 10_000


def run() -> Iterator[Row]:
    draft = model_draft(olserve_core.fit("y ~ .", with_factors(draw(1000, 8, 8), 12, 4)), None)
    with tempfile.TemporaryDirectory() as folder:
        migrate(db := Database(f"sqlite:///{folder}/olserve.db"))
        for index in range(N_MODELS):
            catalog.store(db, "model", f"model {index % 500}", draft)
        with (
            olserve(folder) as server,
            Client(server.url) as client,
            httpx.Client(base_url=server.url) as http,
        ):
            command = [sys.executable, "-m", "olserve", "models", "--url", server.url]
            page, _ = best_of(3, lambda: http.get("/v1/models").raise_for_status())
            whole, _ = best_of(3, lambda: http.get(f"/v1/models?limit={N_MODELS}").raise_for_status())
            by_client, models = best_of(3, lambda: client.list(Model))
            by_command, _ = best_of(3, lambda: subprocess.run(command, check=True, capture_output=True))
            overview, _ = best_of(3, lambda: http.get("/").raise_for_status())
    assert len(models) == N_MODELS
    others = f"client {duration(by_client)}; command {duration(by_command)}"
    yield Row("List 10,000 models", duration(whole), others)
    yield Row("Their first page", duration(page), f"the overview in a browser {duration(overview)}")
