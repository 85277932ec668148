"""An automatic model's own fields, over HTTP."""

import numpy as np
import pandas as pd


def test_time_monotone_and_interactions_shape_the_model_and_its_replies(client):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"area": random.integers(20, 90, 80), "zone": random.choice(["a", "b"], 80)})
    for name in ("sold", "built"):
        data[name] = pd.to_datetime(random.integers(19_000, 19_200, 80), unit="D")
    data["price"] = (data.area * random.lognormal(3, 0.1, 80)).round()
    client.post("/v1/datasets?name=d", content=data.to_csv(index=False)).raise_for_status()
    options = {"time": "sold", "monotone": {"area": "increasing"}, "interactions": False}
    model = client.post("/v1/models", json={"dataset": "d", "target": "price", **options}).json()
    rows = [{"area": 50, "zone": "c", "built": None}]
    (priced,) = client.post(f"/v1/models/{model['id']}/predict", json={"rows": rows}).json()["predictions"]
    (warning,) = priced["warnings"]

    assert model["formula"] == "log(price) ~ curve(area) + (1 | zone) + timeline(sold) + curve(built)"
    assert model["importance"][0]["column"] == "area"
    assert (sorted(warning["absent"]), warning["unseen"]) == (["built", "sold"], ["zone"])
