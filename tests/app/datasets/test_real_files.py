import pytest

INSIDE_AIRBNB = {"id": "text", "price": "number", "host_response_rate": "number", "host_since": "date"}
FILES = {
    "listings/ToyotaCorolla.csv": (1436, {"Pr": "number", "Model": "text", "ABS": "number"}),
    "listings/antwerp_2024-06_listings.csv.gz": (2870, INSIDE_AIRBNB | {"host_is_superhost": "boolean"}),
    "listings/boston_2024-06_listings.csv.gz": (4325, INSIDE_AIRBNB | {"latitude": "number"}),
    "listings/boston_2025-06_listings.csv.gz": (4560, INSIDE_AIRBNB | {"amenities": "text"}),
    "listings/carsells.csv": (4009, {"Price": "number", "EngineV": "number"}),
    "listings/kc_house_data.csv": (21613, {"date": "date", "long": "number"}),
    "listings/poland_rent_2024_06.csv": (8849, {"latitude": "number", "hasElevator": "boolean"}),
    "listings/uci_real_estate_valuation.xlsx": (414, {"X5 latitude": "number"}),
    "textbook/ames.csv": (2930, {"Lot.Frontage": "number", "Alley": "text"}),
    "textbook/paris.csv": (300, {"local_price": "number"}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_real_file_needs_no_override(read, shared_data, name):
    n_rows, types = FILES[name]
    result = read((shared_data / name).read_bytes())
    assert len(result.table) == n_rows
    assert {column: result.types[column] for column in types} == types
    assert set(result.warnings) <= {"codes_kept_as_text"}


def test_the_antwerp_flow(client, upload, shared_data):
    for name, n_rows in {"calendar": 1_047_550, "listings": 2870}.items():
        content = (shared_data / f"listings/antwerp_2024-06_{name}.csv.gz").read_bytes()
        assert upload(name, content)["n_rows"] == n_rows
    steps = [
        {"op": "aggregate", "by": ["listing_id"], "columns": {"mean_price": "mean(price)"}},
        {"op": "join", "dataset": "listings", "on": {"listing_id": "id"}},
    ]
    priced = client.post("/v1/datasets/calendar/derive", json={"steps": steps}).json()
    formula = "mean_price ~ accommodates + bedrooms + bathrooms"
    model = client.post("/v1/models", json={"dataset": priced["id"], "formula": formula}).json()
    assert (priced["n_rows"], model["fit"]["n_obs"]) == (2870, 2489)
    estimates = [row["estimate"] for row in model["coefficients"]]
    assert estimates == pytest.approx([81.58005923, 75.68204793, -92.72974138, 76.91896679], rel=1e-9)
