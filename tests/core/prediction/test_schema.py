import json

import numpy as np
import pandas as pd
import pytest

from olserve_core import fit, fit_automatic
from olserve_core.prediction.results import Options
from olserve_core.prediction.schema import input_schema
from tests.tables import flats


def priced(model, row):
    return model.predictor.predict(model.predictor.reader.rows([row]), Options()).records()[0]


def assert_example_is_priced_quietly(model):
    schema = input_schema(model)
    result = priced(model, schema["examples"][0])
    assert result.value and not result.warnings, result
    return schema


@pytest.fixture
def homes():
    random = np.random.default_rng(0)
    n = 1000
    frame = pd.DataFrame(
        {
            "noise": random.normal(size=n),
            "beds": random.integers(1, 4, n),
            "floor": random.integers(0, 3, n),
            "nights": random.lognormal(1, 1.5, n).round() + 1,
            "area": random.uniform(30, 150, n).round(),
            "yard": random.uniform(0, 99, n).round(),
        }
    )
    return frame.assign(price=(frame.area + 20 * frame.beds) * random.lognormal(0, 0.05, n))


def test_the_schema_has_levels_and_ranges_and_its_example_is_priced():
    data = pd.concat([flats()] * 6).assign(
        day=pd.date_range("2024-01-01", periods=48),
        lift=[True, False, False] * 16,
        extras=['["TV"]', "[]"] * 24,
        age=[None, *np.arange(47) % 7],
    )
    model = fit(
        "price ~ log(area) + zone + factor(beds) + day + lift + has(extras, 'TV') + impute(age)", data
    )
    schema = assert_example_is_priced_quietly(model)
    fields = schema["properties"]

    assert set(schema["required"]) == {"area", "zone", "beds", "day", "lift", "extras", "age"}
    assert (fields["area"]["minimum"], fields["area"]["maximum"]) == (30, 110)
    assert (fields["zone"]["enum"], fields["beds"]["enum"]) == (["a", "b", "c"], [1, 2, 3, 4])
    assert (fields["day"]["format"], fields["age"]["type"]) == ("date", ["number", "null"])


def test_fields_come_by_effect_and_a_skewed_one_is_shown_near_its_median(homes):
    schema = assert_example_is_priced_quietly(fit("price ~ noise + nights + beds + area", homes))

    assert list(schema["properties"])[:2] == ["area", "beds"]
    assert abs(schema["examples"][0]["nights"] - homes.nights.median()) <= 1


def test_the_example_has_a_pair_of_levels_that_training_had(homes):
    common = (homes.beds == 2) != (homes.floor == 0)
    model = fit("price ~ area + interaction(beds, floor)", homes[common])
    fields = assert_example_is_priced_quietly(model)["properties"]

    assert (fields["beds"]["enum"], fields["floor"]["enum"]) == ([1, 2, 3], [0, 1, 2])


def test_the_example_keeps_a_total_that_held_in_training(homes):
    assert_example_is_priced_quietly(fit("price ~ area + yard + lot", homes.eval("lot = area + 0.37 * yard")))


@pytest.mark.parametrize("formula", ["price ~ area + (1 | host)", "price ~ area | host"])
def test_very_many_levels_are_not_listed(homes, formula):
    data = pd.concat([homes] * 36).assign(host=[f"h{n % 6001}" for n in range(36_000)])
    schema = assert_example_is_priced_quietly(fit(formula, data))

    assert len(json.dumps(schema)) < 2000


def test_an_automatic_model_requires_only_a_field_without_which_it_refuses(homes):
    for price in (homes.price, homes.area * np.random.default_rng(1).lognormal(0.03 * homes.floor, 0.2)):
        model = fit_automatic("price", homes.assign(price=price))
        schema = assert_example_is_priced_quietly(model)
        example = schema["examples"][0]
        needed = [
            name for name in example if priced(model, {k: v for k, v in example.items() if k != name}).error
        ]
        assert schema["required"] == needed
    assert needed == ["area"]
