"""What a file declares of a column reaches the design."""

from datetime import UTC, datetime

import msgspec
import pandas as pd
import pyarrow as pa
import pytest

from olserve_core import fit
from olserve_core.table import READING_KEY, Reading, as_table, to_arrow
from tests.tables import flats


def declared(frame, **readings):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    stored = {name: {READING_KEY: msgspec.json.encode(reading)} for name, reading in readings.items()}
    return table.cast(pa.schema(pa.field(f.name, f.type, metadata=stored.get(f.name)) for f in table.schema))


def estimates(model):
    return {row.name: row.estimate for row in model.summary.coefficients}


def test_the_first_declared_level_is_the_reference():
    found = estimates(fit("price ~ zone", declared(flats(), zone=Reading(levels=("d", "c", "a")))))
    means = flats().groupby("zone")["price"].mean()
    assert list(found) == ["(Intercept)", "zone[a]", "zone[b]"]
    assert list(found.values()) == pytest.approx([means.c, means.a - means.c, means.b - means.c])


def test_an_index_is_a_term_only_by_name():
    table = declared(flats()[["price", "area", "days"]], days=Reading(is_index=True))
    assert list(estimates(fit("price ~ .", table))) == ["(Intercept)", "area"]
    assert "days" in estimates(fit("price ~ . + days", table))


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_narrow_float_is_the_decimal_that_it_prints_as(precision):
    assert as_table(pd.DataFrame({"x": [4.7, 0.1]}, dtype=precision))["x"].values.tolist() == [4.7, 0.1]


def test_a_zoned_time_keeps_its_day():
    moment = pa.array([datetime(2023, 12, 31, 23, tzinfo=UTC)], pa.timestamp("s", "Europe/Paris"))
    assert str(to_arrow(as_table(pa.table({"t": moment}))["t"])[0]) == "2024-01-01"


def test_times_survive_as_counts_of_days():
    times = [
        datetime(2024, 3, 4, 1, 2, 3, 456789),
        datetime(1931, 1, 1, 23, 59, 59, 999999),
        datetime(2140, 5, 6, 7, 8, 9, 1),
        datetime(9999, 12, 31, 23, 59, 59, 999000),
        None,
    ]
    assert to_arrow(as_table(pa.table({"t": times}))["t"]).to_pylist() == times
