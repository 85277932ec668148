"""Paths beside R's `step`, and subsets beside `lm`, from tests/reference/selection.R."""

import json
from pathlib import Path

import pandas as pd
import pytest

from olserve_core import select

REFERENCE = Path(__file__).parents[2] / "reference"
EXPECTED = json.loads((REFERENCE / "selection.json").read_text())
HOMES = pd.read_csv(REFERENCE / "homes.csv").dropna().query("w > 0")


def plain(term):
    """R names an interaction by the order in which its variables entered the model."""
    return sorted(term.replace(" ", "").split(":"))


@pytest.mark.parametrize(
    "case", EXPECTED["paths"], ids=lambda c: f"{c['method']} {c['criterion']} {c['scope']}"
)
def test_the_path_is_that_of_step(case):
    weights = "w" if case["weighted"] else None
    steps = select(case["scope"], HOMES, case["method"], case["criterion"], weights=weights).steps

    moves = [("add" if move[0] == "+" else "drop", plain(move[1:])) for move in case["moves"]]
    assert [(step.action, plain(step.term)) for step in steps[1:]] == moves
    assert [step.rss for step in steps] == pytest.approx(case["rss"])
    assert [step.score for step in steps] == pytest.approx(case["scores"])
    first = {move.term: [move.df, move.sum_sq, move.rss, move.score] for move in steps[0].candidates}
    assert first == {term: pytest.approx(row, abs=1e-6, rel=1e-8) for term, row in case["candidates"].items()}


def test_the_table_of_subsets_has_the_statistics_of_lm():
    table = select("price ~ area + age + zone + lift", HOMES, "all_subsets", top=9, weights="w").subsets

    expected = sorted(EXPECTED["subsets"], key=lambda row: (row["size"], row["rss"]))
    assert [list(row.terms) for row in table] == [row["terms"] for row in expected]
    for name in expected[0].keys() - {"terms"}:
        assert [getattr(row, name) for row in table] == pytest.approx([row[name] for row in expected]), name
