import pandas as pd

from olserve_core import fit
from olserve_core.prediction.results import Options
from olserve_core.prediction.schema import input_schema
from tests.tables import flats


def test_the_schema_has_levels_and_ranges_and_its_example_is_priced():
    data = pd.concat([flats()] * 3).assign(
        day=pd.date_range("2024-01-01", periods=24),
        lift=[True, False, False] * 8,
        extras=['["TV"]', "[]"] * 12,
        age=[None, *range(23)],
    )
    model = fit(
        "price ~ log(area) + zone + factor(beds) + day + lift + has(extras, 'TV') + impute(age)", data
    )
    schema = input_schema(model.layout)
    fields = schema["properties"]

    assert schema["required"] == ["area", "zone", "beds", "day", "lift", "extras", "age"]
    assert (fields["area"]["minimum"], fields["area"]["maximum"]) == (30, 110)
    assert (fields["zone"]["enum"], fields["beds"]["enum"]) == (["a", "b", "c"], [1, 2, 3, 4])
    assert (fields["day"]["format"], fields["age"]["type"]) == ("date", ["number", "null"])
    assert not model.predictor.predict(model.predictor.reader.rows(schema["examples"]), Options()).errors
