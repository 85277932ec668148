"""The automatic model beside gradient boosting: errors on held-out rows, coverage, and time.

Boosting gets the same columns, with text as categories and the same flags from lists such as amenities.
Each figure is the mean of three splits, since one split moves a table's ratio by several percent.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import olserve_core
from benchmarks.harness import SHARED, Row, best_of, duration, installed, olserve
from olserve import Client
from olserve_core import Model
from olserve_core.design import evaluate
from olserve_core.table import Table, as_table

TABLES = {
    "Antwerp": ("antwerp_2024-06_listings.csv.gz", "price", "host_id"),
    "Boston 2024": ("boston_2024-06_listings.csv.gz", "price", "host_id"),
    "King County": ("kc_house_data.csv", "price", None),
    "Poland": ("poland_rent_2024_06.csv", "price", None),
    "Used cars": ("carsells.csv", "Price", None),
    "Toyota Corolla": ("ToyotaCorolla.csv", "Pr", None),
    "Taipei": ("uci_real_estate_valuation.xlsx", "Y house price of unit area", None),
}
FOLDS = 5
SEEDS = (2024, 2025, 2026)


def run() -> Iterator[Row]:
    if not SHARED.is_dir():
        print("Skipped: the listing tables are not in ../shared/data.", file=sys.stderr)
    if not (SHARED.is_dir() and installed("sklearn")):
        return
    with olserve(settle=0) as server, Client(server.url) as client:
        files = {
            title: client.download(client.upload(SHARED / "listings" / file), "parquet")
            for title, (file, *_) in TABLES.items()
        }
    tables = {title: as_table(pq.read_table(pa.BufferReader(file))) for title, file in files.items()}
    ratios = []
    for title, (_, target, group) in TABLES.items():
        splits = np.array([_held_out(tables[title], target, group, seed) for seed in SEEDS])
        ours, theirs, covered, covered_by_half = splits.mean(axis=0)
        ratios.append(splits[:, 0] / splits[:, 1])
        yield Row(
            f"Median error, {title}",
            f"{ours:.1%}",
            f"boosting {theirs:.1%}",
            f"{ours / theirs:.2f}× its error",
        )
        held = 0.87 <= covered <= 0.94 and covered_by_half >= 0.85
        yield Row(
            f"Coverage of 90% intervals, {title}",
            f"{covered:.1%}",
            f"half the fields absent {covered_by_half:.1%}",
            "",
            "87 to 94%; 85%",
            held,
        )
    mean = float(np.exp(np.log(ratios).mean()))
    yield Row(
        "Median error, geometric mean of the seven",
        "by split " + ", ".join(f"{each:.3f}" for each in np.exp(np.log(ratios).mean(axis=0))),
        "",
        f"{mean:.3f}× its error",
        "1.05× at most",
        mean <= 1.05,
    )
    table = tables["King County"]
    seconds, model = best_of(3, lambda: olserve_core.fit_automatic("price", table))
    x, categorical = _features(model, table, "price")
    peer, _ = best_of(3, lambda: _boost(x, table["price"].values, categorical))
    yield Row(
        "Automatic fit with calibration, King County",
        duration(seconds),
        f"one boosting fit {duration(peer)}",
        f"{seconds / peer:.1f}× as long",
        "5× at most",
        seconds < 5 * peer,
    )


def _held_out(table: Table, target: str, group: str | None, seed: int) -> tuple[float, ...]:
    """Every row is held out once, with all of its group."""
    table, random = table.take(np.flatnonzero(table[target].values > 0)), np.random.default_rng(seed)
    actual = table[target].values
    units = np.unique(table[group].values, return_inverse=True)[1] if group else np.arange(table.n_rows)
    folds = (random.permutation(units.max() + 1) % FOLDS)[units]
    ours, theirs, covered, covered_by_half = np.zeros((4, table.n_rows))
    for fold in range(FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model = olserve_core.fit_automatic(target, table.take(train), group=group)
        priced = model.predict(table.take(test), interval="calibrated", level=0.9)
        ours[test], covered[test] = (
            priced.value,
            (priced.lower <= actual[test]) & (actual[test] <= priced.upper),
        )
        for part in np.array_split(
            test, 10
        ):  # each lacks another half. A row that is refused does not count.
            fields = random.permutation(model.layout.inputs)[len(model.layout.inputs) // 2 :].tolist()
            priced = model.predict(
                Table(fields, len(part), table.take(part).__getitem__), interval="calibrated", level=0.9
            )
            inside = (priced.lower <= actual[part]) & (actual[part] <= priced.upper)
            covered_by_half[part] = inside.where(priced.value.notna()).astype(float)
        x, categorical = _features(model, table, target)
        theirs[test] = np.exp(_boost(x[train], actual[train], categorical).predict(x[test]))
    errors = (np.median(np.nan_to_num(np.abs(values / actual - 1), nan=np.inf)) for values in (ours, theirs))
    return *errors, covered.mean(), np.nanmean(covered_by_half)


def _features(model: Model, table: Table, target: str) -> tuple[np.ndarray, list[bool]]:
    left_out = {target, *(each.column for each in model.summary.excluded)}
    columns = [table[name] for name in table.names if name not in left_out]
    flags = dict.fromkeys(re.findall(r'has\(\w+, "(?:[^"\\]|\\.)*"\)|n_items\(\w+\)', model.recipe.formula))
    columns += [evaluate(flag, table) for flag in flags]
    x = np.column_stack([np.where(column.missing(), np.nan, column.values) for column in columns])
    return x, [0 < len(column.levels) < 255 for column in columns]


def _boost(x: np.ndarray, y: np.ndarray, categorical: list[bool]) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(max_iter=200, categorical_features=categorical, random_state=0).fit(
        x, np.log(y)
    )
