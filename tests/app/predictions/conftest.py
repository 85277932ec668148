import pytest

from tests.tables import flats


@pytest.fixture
def model(client):
    """`price@1`, which is live."""
    client.post("/v1/datasets?name=flats", content=flats().to_csv(index=False))
    return client.post(
        "/v1/models", json={"dataset": "flats", "formula": "price ~ area + zone", "name": "price"}
    ).json()
