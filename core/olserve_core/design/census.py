"""What is usual in each input column: enough for examples, hints and warnings, and no value of a few rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from olserve_core.design.blueprint import Blueprint, Census, Input, Shares
from olserve_core.design.factors import FACTOR_FUNCTIONS, label_of
from olserve_core.design.layout import Layout, Variable
from olserve_core.design.rows import Design
from olserve_core.design.text import items_of
from olserve_core.formula import Call, Name, Node, quote
from olserve_core.formula.syntax import quote_text, walk
from olserve_core.table import Column

FEWEST_ROWS = 5
"""A value of fewer rows may identify someone, so it is never shown to a caller who can only predict."""
MOST_VALUES = 5000
N_QUANTILES = 9
_LONGEST_VALUE = 200
_QUANTILE_ROWS, _FLAG_ROWS, _LIST_ROWS, _VALUE_ROWS = 255, 5000, 50_000, 100_000
"""Samples. What five rows of a sample have, five rows of the whole have too."""


def with_census(design: Design) -> Blueprint:
    layout, table = design.layout, design.source.table
    inputs = layout.blueprint.learned.inputs
    coded = codes_by_column(layout)
    quantiles = _quantiles(design)
    flags = _flags(design)
    lists = {feed.column for feed in layout.program.feeds if feed.test in ("has", "n_items")}
    found = {}
    for name in layout.inputs:
        census = Census(quantiles.get(name, ()), flags=flags.get(name, {}))
        if name in lists:
            census = replace(census, items=_items(table[name].take(_sample(design.rows, _LIST_ROWS))))
        elif name in coded or (inputs[name].type == "text" and inputs[name].levels is None):
            census = replace(census, values=_values(table[name].take(_sample(design.rows, _VALUE_ROWS))))
        found[name] = census
    return _with(layout, found)


def with_census_of_sums(layout: Layout, sums: np.ndarray, n_rows: int) -> Blueprint:
    """For a model stored without a census, what the unweighted sums of its columns prove."""
    inputs = layout.blueprint.learned.inputs
    coded = codes_by_column(layout)
    by_text = {variable.node.text: variable for variable in layout.variables}
    counts = {term.label: sums[term.columns].round() for term in layout.terms}
    values = dict[str, Shares]()
    for label, own in counts.items():
        variable = by_text.get(label)
        if variable and variable.levels and variable.contrasts == "treatment":
            if len(own) < len(variable.levels):
                own = np.append(n_rows - own.sum(), own)
            for name in coded.keys() & variable.inputs:
                codes = {label_of(code, inputs[name].type) for code in coded[name]}
                pairs = (pair for pair in zip(variable.levels, own.tolist()) if pair[0] in codes)
                values[name] = _common(pairs, n_rows)
    flagged = {name: dict[str, float]() for name in layout.inputs}
    for name, test, argument in layout.program.feeds:
        call = f"{test}({quote(name)}, {quote_text(argument)})"
        for label in counts.keys() & {call, f"impute({call})"}:
            flagged[name][argument] = counts[label][-1].item()
    found = {
        name: Census(values=values.get(name, {}), flags=_common(flagged[name].items(), n_rows))
        for name in layout.inputs
    }
    return _with(layout, found)


def common_values(known: Input, n_offered: int) -> Shares:
    """A column's levels of five rows or more, commonest first, given its rows before any were dropped."""
    if known.levels is None:
        return known.census.values
    shares = np.array(known.shares[: len(known.levels)])
    fewest = (shares - 5e-7) * n_offered * (1 - known.missing_share)  # shares have six decimals
    (common,) = np.nonzero(fewest > FEWEST_ROWS - 0.99)
    order = common[np.argsort(-shares[common], kind="stable")].tolist()
    return {known.levels[level]: known.shares[level] for level in order}


def codes_by_column(layout: Layout) -> dict[str, tuple[float, ...]]:
    """The numbers and dates that some term takes as a factor's levels."""
    learned = layout.blueprint.learned
    return {
        name: learned.numbers[call.text]
        for variable in layout.variables
        for name, call in factor_calls(variable)
        if call.text in learned.numbers and learned.inputs[name].type != "boolean"
    }


def _only_codes(layout: Layout) -> set[str]:
    """The columns of numbers that are only ever levels. Their range would give away two of them."""
    coded = set(codes_by_column(layout))
    for variable in layout.variables if coded else ():
        coded -= set(variable.inputs) - {name for name, _ in factor_calls(variable)}
    return coded


def factor_calls(variable: Variable) -> Iterator[tuple[str, Call]]:
    """The calls that make a level of each value of a column, with that column."""
    for part in walk(variable.node) if variable.node.functions else ():
        if isinstance(part, Call) and part.function == "interaction":
            calls = [Call.around("factor", argument) for argument in part.arguments]
        else:
            calls = [part] if isinstance(part, Call) and part.function in FACTOR_FUNCTIONS else []
        for call in calls:
            if call.arguments and _is_column(call.arguments[0]):
                yield call.arguments[0].columns[0], call


def _is_column(node: Node) -> bool:
    if isinstance(node, Call) and node.function == "impute" and node.arguments:
        return isinstance(node.arguments[0], Name)
    return isinstance(node, Name)


def _with(layout: Layout, found: Mapping[str, Census]) -> Blueprint:
    blueprint = layout.blueprint
    inputs = blueprint.learned.inputs
    counted = {name: replace(inputs[name], census=census) for name, census in found.items()}
    for name in _only_codes(layout):
        counted[name] = replace(counted[name], low=None, high=None)
    return replace(blueprint, learned=replace(blueprint.learned, inputs=inputs | counted))


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    """No row is taken twice, and no period in the data can follow the steps."""
    if len(rows) <= most:
        return rows
    return rows[np.unique((np.arange(most) * 0.6180339887498949 % 1 * len(rows)).astype(np.intp))]


def _quantiles(design: Design) -> dict[str, tuple[float, ...]]:
    """Of each number, and of each list's length."""
    feeds, inputs = design.layout.program.feeds, design.layout.blueprint.learned.inputs
    numeric = [n for n, feed in enumerate(feeds) if feed.test == "n_items" or inputs[feed.column].sd]
    sample = design.bound.compute(_sample(design.rows, _QUANTILE_ROWS), np.array(numeric, np.int64))
    sample[np.isinf(sample)] = np.nan
    sample.sort(axis=1)
    counts = np.isfinite(sample).sum(axis=1)
    places = np.outer(counts, (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES).astype(np.intp)
    found = np.take_along_axis(sample, places, axis=1).tolist()
    return {feeds[feed].column: tuple(own) for feed, own, n in zip(numeric, found, counts) if n}


def _flags(design: Design) -> dict[str, Shares]:
    feeds = design.layout.program.feeds
    tested = [number for number, feed in enumerate(feeds) if feed.test in ("has", "has_word")]
    if not tested:
        return {}
    rows = _sample(design.rows, _FLAG_ROWS)
    counts = (design.bound.compute(rows, np.array(tested)) == 1).sum(axis=1).tolist()
    by_column = dict[str, list[tuple[str, float]]]()
    for number, count in zip(tested, counts):
        by_column.setdefault(feeds[number].column, []).append((feeds[number].argument, count))
    return {name: _common(pairs, len(rows)) for name, pairs in by_column.items()}


def _items(column: Column) -> tuple[str, ...]:
    counts = Counter[str]()
    codes, repeats = np.unique(column.values[~column.missing()], return_counts=True)
    for code, n in zip(codes.tolist(), repeats.tolist()):
        items = items_of(column.levels[code])
        counts.update(dict.fromkeys(items, n) if n > 1 else items)
    return tuple(_common(counts.items(), len(column.values)))


def _values(column: Column) -> Shares:
    values, counts = np.unique(column.values[~column.missing()], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    commonest = commonest[counts[commonest] >= FEWEST_ROWS]
    labels = (
        column.levels[value] if column.type == "text" else label_of(value, column.type)
        for value in values[commonest].tolist()
    )
    return _common(zip(labels, counts[commonest].tolist()), len(column.values))


def _common(counts: Iterable[tuple[str, float]], n_rows: int) -> Shares:
    kept = sorted((-n, label) for label, n in counts if n >= FEWEST_ROWS and len(label) <= _LONGEST_VALUE)
    return {label: round(-negated / n_rows, 6) for negated, label in kept[:MOST_VALUES]}
