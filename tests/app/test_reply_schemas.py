"""Each estimator leaves out other figures, so its replies are checked against the OpenAPI document."""

import numpy as np
import pandas as pd
import schemathesis
from schemathesis.specs.openapi.checks import response_schema_conformance

RECIPES = (
    {"formula": "log(price) ~ s(area) + (1 | zone)"},
    {"formula": "price ~ area + beds | zone", "cluster": ["zone"]},
    {"formula": "price ~ area + beds", "penalty": {"lambda": "min"}},
    {"formula": "price ~ area + beds", "loss": "huber"},
    {"formula": "price ~ area + beds", "monotone": {"beds": "decreasing"}},
    {"target": "price"},
)


def test_the_replies_about_every_kind_of_model_follow_the_document(client):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"area": random.uniform(20, 120, 200), "beds": random.integers(1, 5, 200)})
    data["zone"] = random.choice(list("abcdef"), 200)
    data["price"] = (2 * data["area"] + 9 * data["beds"]) * random.lognormal(0, 0.1, 200)
    client.post("/v1/datasets?name=d", content=data.to_csv(index=False)).raise_for_status()
    document = client.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(document)
    paths = [path for path, item in document["paths"].items() if "get" in item and path.count("{") == 1]
    for recipe in RECIPES:
        body = {"dataset": "d", "name": "m", **recipe}
        assert client.post("/v1/models", json=body, headers={"Prefer": "wait=300"}).status_code == 201
        for path in (path for path in paths if path.startswith("/v1/models/{ref}")):
            reply = client.get(path.format(ref="m"))
            assert reply.status_code < 500, (recipe, path)
            case = schema[path]["GET"].Case(path_parameters={"ref": "m"})
            case.validate_response(reply, checks=[response_schema_conformance])
