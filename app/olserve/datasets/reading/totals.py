"""A spreadsheet's rows of totals and averages, which would be fitted as if they were listings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import type_of
from olserve.datasets.reading.collect import Cells, Collected
from olserve_core.errors import Notice, listing
from olserve_core.spellings.numbers import MARKS, number_form, read_numbers
from olserve_core.spellings.shapes import Shapes, shape_of

_SUM = (
    r"(?:sub[- ]?|sous-)?totals?|total général|sum|somme|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    r"|(?:gesamt)?ergebnis|(?:sub|eind)?totaal|totale|totaux|totales|suma|razem|overall|all|合計|合计|итого"
)
_AVERAGE = r"average|avg|mean|median|moyenne|mittelwert|durchschnitt|gemiddelde|promedio"
_WORD = rf"(?:grand |overall )?(?:{_SUM}|{_AVERAGE}|min|max|minimum|maximum|count|std|stdev)"
_LABEL = re.compile(rf"(?:(?P<before>.+?)[ :-]+)??{_WORD}(?:[ :-]+(?:for |of )?(?P<after>.+?))?[ :.]*", re.I)
_CERTAIN = re.compile(r"(.* )?(grand total|sub[- ]?total)s?\b.*", re.IGNORECASE)
_LABEL_COLUMNS = 8
_LONGEST_LABEL = 60
_LAST_ROWS = 6


@dataclass(frozen=True)
class _Label:
    text: str
    column: int
    may_be_a_name: bool
    """`Total sales`, but also `Suma Lodge`."""
    names_a_group: bool = False


def without_totals(columns: dict[str, Collected]) -> tuple[dict[str, Collected], list[Notice]]:
    """A row is left out if it is labelled as a summary, and its figures bear that out."""
    n_rows = len(next(iter(columns.values())))
    labels = dict(sorted(_labels(columns, n_rows).items()))
    if not labels or n_rows - len(labels) < 2:
        return columns, []
    rows = np.array(list(labels))
    is_summary = _are_summaries(columns, labels, n_rows)
    # A brand called Total has other rows, whose figures are no sums.
    doubted = {label.text for label, found in zip(labels.values(), is_summary) if not found}
    rows = rows[[label.text not in doubted for label in labels.values()]]
    if not len(rows):
        return columns, []
    kept = np.ones(n_rows, bool)
    kept[rows] = False
    named = listing([f"row {row + 1} ('{labels[row].text}')" for row in rows.tolist()], 10)
    warning = Notice("total_skipped", f"Rows that sum up the others were left out: {named}.")
    return {name: column.filter(kept) for name, column in columns.items()}, [warning]


def _labels(columns: Mapping[str, Collected], n_rows: int) -> dict[int, _Label]:
    """By row. A label that may be a name counts only in the last rows, as does a last row with none."""
    first = list(columns.values())[:_LABEL_COLUMNS]
    texts = {position: column for position, column in enumerate(first) if isinstance(column, Cells)}
    labelling = [column for column in first if isinstance(column, Cells) or type_of(column.type) == "date"]
    filled = [column for column in labelling if not _is_blank(column, -1)]
    is_unlabelled = len(filled) < len(labelling) and all(_has_number(column, [-1]) for column in filled)
    labels = {n_rows - 1: _Label("", -1, True)} if is_unlabelled else {}
    for position, cells in reversed(texts.items()):
        short = np.flatnonzero(pc.binary_length(cells.texts).to_numpy() <= _LONGEST_LABEL)
        has_word = pc.match_substring_regex(cells.texts.take(short), rf"(?i)(^|[ :-]){_WORD}($|[ :.-])")
        codes = short[has_word.to_numpy(zero_copy_only=False)]
        matches = dict(zip(codes.tolist(), map(_LABEL.fullmatch, cells.texts.take(codes).to_pylist())))
        groups = {code: match["before"] or match["after"] for code, match in matches.items() if match}
        if not groups:
            continue
        wanted = pa.array(set(groups.values()) - {None}, pa.string())
        known = {t for c in texts.values() for t in c.texts.filter(pc.is_in(c.texts, wanted)).to_pylist()}
        for row in np.flatnonzero(np.isin(cells.codes, list(groups))).tolist():
            code = int(cells.codes[row])
            text, group = cells.texts[code].as_py(), groups[code]
            may_be_a_name = bool(group) and group not in known and not _CERTAIN.fullmatch(text)
            if not may_be_a_name or row >= n_rows - _LAST_ROWS:
                labels[row] = _Label(text, position, may_be_a_name, group in known)
    return labels


def _are_summaries(columns: Mapping[str, Collected], labels: dict[int, _Label], n_rows: int) -> np.ndarray:
    rows = np.array(list(labels))
    spans = list(_spans(rows, np.array([label.column for label in labels.values()]), n_rows))
    n_figures, n_sums, n_summaries = np.zeros((3, len(rows)), int)
    has_gap = np.zeros(len(rows), bool)
    for column in columns.values():
        is_figure, is_sum, is_summary = np.zeros((3, len(rows)), bool)
        for values in _readings(column, rows):
            sums, summaries = _compare(values, rows, spans)
            is_figure |= ~np.isnan(values[rows])
            is_sum |= sums
            is_summary |= summaries
        n_figures += is_figure
        n_sums += is_sum
        n_summaries += is_summary
        is_blank = _is_blank(column, slice(None))
        has_gap |= is_blank[rows] & (is_blank.sum() == is_blank[rows].sum())

    def decide(at: int, label: _Label) -> bool:
        if _CERTAIN.fullmatch(label.text):
            return True
        if label.may_be_a_name:
            return n_sums[at] == n_figures[at] > (not label.text and n_rows < 6)
        is_last = rows[at] - at == n_rows - len(rows)
        is_total = re.search(_SUM, label.text, re.IGNORECASE)
        if is_total and (n_sums[at] or (is_last and has_gap[at])):
            return True
        # Alone among the listings, Max is a host.
        is_placed = is_total or is_last or rows[at] - 1 in labels or rows[at] + 1 in labels
        is_plain = label.names_a_group or re.search(_AVERAGE, label.text, re.IGNORECASE)
        return bool(is_plain or (is_placed and n_figures[at] > 1)) and n_summaries[at] == n_figures[at] > 0

    return np.array([decide(at, label) for at, label in enumerate(labels.values())])


def _spans(rows: np.ndarray, columns: np.ndarray, n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that a summary could cover: all, or those up to a neighbour in any column or in its own."""
    yield np.zeros_like(rows), np.full_like(rows, n_rows)
    for peers in (rows, *(rows[columns == column] for column in np.unique(columns))):
        bounds = np.concatenate([[0], peers, [n_rows]])
        yield bounds[np.searchsorted(peers, rows)], rows
        yield rows, bounds[np.searchsorted(peers, rows, "right") + 1]


def _compare(values: np.ndarray, rows: np.ndarray, spans: list) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's figure is a sum of several others, and whether it is any summary of them.

    Roughly, because a sheet adds its cells before it rounds them for display.
    """
    figures = values[rows]
    is_part = ~np.isnan(values)
    is_part[rows] = False
    is_sum = np.zeros(len(rows), bool)
    with np.errstate(all="ignore"):
        parts = np.where(is_part, values, 0)
        sums, counts, n_nonzero = (np.append(0, np.cumsum(each)) for each in (parts, is_part, parts != 0))
        present = values[is_part] if is_part.sum() > 1 else np.full(2, np.nan)
        summaries = [np.median(present), present.min(), present.max(), present.std(ddof=1)]
        for start, stop in spans:
            total, count = sums[stop] - sums[start], counts[stop] - counts[start]
            is_sum |= np.isclose(total, figures, 1e-3, 0) & (n_nonzero[stop] - n_nonzero[start] > 1)
            summaries += [np.where(count > 0, total, np.nan), total / count, np.where(count, count, np.nan)]
        near = [np.isclose(each, figures, 1e-3, 0) for each in summaries]
        near += [np.round(each, places) == figures for each in summaries for places in range(3)]
    return is_sum, np.any(near, axis=0)


def _readings(column: Collected, rows: np.ndarray) -> list[np.ndarray]:
    """The column's numbers. Its decimal mark is not settled yet, so text is read with both."""
    if not _has_number(column, rows):
        return []
    if not isinstance(column, Cells):
        return [column.to_numpy().astype(float)]
    shapes = Shapes(column.texts)
    return [read_numbers(shapes, mark)[column.codes] for mark in MARKS]


def _has_number(column: Collected, rows: np.ndarray | list[int]) -> bool:
    if not isinstance(column, Cells):
        return type_of(column.type) == "number"
    return any(number_form(shape_of(text)) for text in column.texts.take(column.codes[rows]).to_pylist())


def _is_blank(column: Collected, rows: int | slice) -> np.ndarray:
    if isinstance(column, Cells):
        return (pc.binary_length(column.texts).to_numpy() == 0)[column.codes[rows]]
    return column.is_null(nan_is_null=True).to_numpy()[rows]
