import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olserve_core import InputError, dump_model, fit, load_model
from olserve_core.prediction.schema import input_schema
from tests.tables import flats

FORMULA = "log(price) ~ ns(area, 2) + zone + is.na(note)"


def stacked(times):
    data = pd.concat([flats()] * times, ignore_index=True)
    return data.assign(note=[f"secret {row}" if row % 4 else None for row in data.index])


def test_a_document_holds_no_rows_and_does_not_grow():
    small, large = (dump_model(fit(FORMULA, stacked(times))) for times in (1, 1000))

    assert len(large) < 1.05 * len(small)
    assert b"secret" not in large


def test_a_newer_format_is_refused_by_name():
    document = json.loads(dump_model(fit("price ~ area", flats()))) | {"format_version": 3}
    with pytest.raises(InputError, match="format version 3"):
        load_model(json.dumps(document).encode())


def test_an_edited_coefficient_is_refused():
    document = json.loads(dump_model(fit("price ~ area", flats())))
    document["model"]["summary"]["coefficients"][1]["estimate"] = 3
    with pytest.raises(InputError, match="coefficients"):
        load_model(json.dumps(document).encode())


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


DOCUMENT = dump_model(fit(FORMULA + " + factor(beds > 1)", stacked(2)))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1e300, 10**30, "", "AAAA", "zone", [], [1.5], ["a"], {}, True]),
)
def test_a_damaged_document_is_refused_or_still_predicts(place, value):
    document = json.loads(DOCUMENT)
    spots = list(places(document))
    node, key = spots[place % len(spots)]
    node[key] = value
    try:
        model = load_model(json.dumps(document).encode())
    except InputError as error:
        assert error.message
    else:
        assert len(model.predict(stacked(1), interval="prediction", unknown="reduce", explain=True)) == 8
        assert input_schema(model)["examples"]
