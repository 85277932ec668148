import json

from tests.app.pages.test_pages import page, post, text_of
from tests.system.harness import Server
from tests.tables import flats


def test_a_linked_dataset_and_its_model_have_pages_without_rows(launch, tmp_path):
    lake = tmp_path / "lake"
    lake.mkdir()
    flats().to_parquet(lake / "flats.parquet")
    api = launch(Server, f"sqlite:///{tmp_path}/db", sources=json.dumps({"lake": str(lake)})).ready()
    api.post("/v1/datasets/link", json={"source": "lake", "path": "*.parquet", "name": "d"})
    assert "8 rows 5 columns" in text_of(page(api, "dataset", "d"))
    post(api, "model", dataset="d", formula="price ~ area", name="m")
    assert "area 2.220 " in text_of(page(api), "coefficients")
