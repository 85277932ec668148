"""Listings whose partitions differ in their means and levels, and a check that two results are alike."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from olserve_core.partitions import PartitionedTable
from olserve_core.partitions.running import run_here
from olserve_core.table import as_table


def listings(n=2400, seed=0):
    """In four cities, one after another. Each has zones and hosts of its own, and shares others."""
    random = np.random.default_rng(seed)
    city = np.arange(n) * 4 // n
    area = random.gamma(4, 15, n) + 200 * city + 10
    zone = 2 * (3 - city) + random.integers(3, size=n)
    host = 30 * city + random.integers(60, size=n)
    frame = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Bern", "São Paulo", "Riga"])[city],
            "area": area,
            "age": random.integers(80, size=n) + 1e6 * city,
            "beds": 1 + city + random.integers(3, size=n),
            "zone": [f"z{each}" for each in zone],
            "host": host,
            "owner": [f"owner {each}" for each in host],
            "week": random.integers(30, size=n),
            "lift": random.random(n) < 0.3,
            "day": np.datetime64("2024-01-01") + random.integers(700, size=n).astype("timedelta64[D]"),
            "rating": np.where(random.random(n) < 0.1, np.nan, random.uniform(3, 5, n).round(1)),
            "nights": random.integers(5, size=n),
        }
    )
    effects = 0.05 * zone + random.normal(0, 0.2, 150)[host] + 0.1 * frame.lift
    frame["price"] = np.exp(2 + 0.6 * np.log(area) + effects + random.normal(0, 0.1 + 0.05 * city))
    frame.loc[random.random(n) < 0.02, "owner"] = None
    frame.loc[n - 5, "zone"] = "lone"
    frame.loc[n - 5, ["rating", "nights"]] = np.nan, 1
    return frame


@dataclass(frozen=True)
class Slice:
    rows: pa.Table
    first_row: int

    @property
    def n_rows(self):
        return len(self.rows)

    def read(self, names, batch_rows=None):
        size = batch_rows or 350
        for start in range(0, len(self.rows), size):
            batch = as_table(self.rows.select(list(names))[start : start + size])
            batch.origin = self.first_row + start
            yield batch


def partitioned(frame, most_rows=10**6, size=600):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    slices = [Slice(table[start : start + size], start) for start in range(0, len(table), size)]
    return PartitionedTable(as_table(table[:0]), slices, run_here, most_rows)


def assert_alike(found, expected, tolerance=1e-10, path=""):
    """Of JSON values. A p-value magnifies the error of its statistic, which is checked instead."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in (key for key in expected if not key.endswith("p_value")):
            assert_alike(found[key], expected[key], tolerance, f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), (path, found, expected)
        for index, pair in enumerate(zip(found, expected)):
            assert_alike(*pair, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance / 100), path
    else:
        assert found == expected, path
