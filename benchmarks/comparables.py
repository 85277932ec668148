"""Finding comparable listings among a million, and the schema of a model with very many levels."""

from collections.abc import Iterator

from benchmarks.harness import Row, best_of, draw, duration, with_factors
from olserve_core import fit
from olserve_core.evaluation.comparables import Listings
from olserve_core.prediction.schema import input_schema


def run() -> Iterator[Row]:
    data = with_factors(draw(1_000_000, 18, 10), 50, 200_000)
    numbers = " + ".join(f"x{column}" for column in range(18))
    model = fit(f"y ~ {numbers} + f0 + (1 | f1)", data)
    seconds, listings = best_of(1, lambda: Listings(model, data))
    yield Row("Comparables, 1M × 20: preparing the first search", duration(seconds))
    row = data.drop(columns="y").iloc[7].to_dict()
    seconds, found = best_of(3, lambda: listings.nearest(row))
    assert found.items[0].row == 8
    yield Row("Comparables, 1M × 20: each search", duration(seconds))
    yield Row("Schema, with 200,000 levels", duration(best_of(3, lambda: input_schema(model))[0]))
