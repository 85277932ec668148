"""A dataset's pages: its report, one column, its rows, and one row."""

import re
from dataclasses import dataclass

import msgspec
import numpy as np
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.datasets.rows import as_json
from olserve.datasets.schemas import ColumnProfile, DatasetSummary
from olserve.datasets.store import open_dataset
from olserve.errors import NotFound
from olserve.pages import distributions
from olserve.pages.building import choices_for, likely_target
from olserve.pages.overview import entries_of
from olserve.pages.rendering import Visit
from olserve.storage.resources import Resource, list_users
from olserve_core.errors import Notice
from olserve_core.serving import spread_over
from olserve_core.table import Table, as_table

MOST_COLUMNS = 120
_FIRST_ROWS = 5
_PAGE_ROWS = 50
_SAMPLE_ROWS = 50_000
_MOST_USERS = 25
_PARAMETER_ADVICE = re.compile(r"(?<=, )(upload (again )?with|add) \?\w+=.*", re.S)
_STRAY_CELLS = re.compile(r"(.*) Correct them, or upload with \?type=.*:(\w+) to read them as missing", re.S)
_STRAY_CODE = re.compile(r"(.*) Upload with \?na=(\S+) to read them as missing", re.S)


@dataclass(frozen=True)
class Doubt:
    """Why a column cannot be used yet. Each remedy is a label, and an upload's parameter with its value."""

    reason: str
    remedies: list[tuple[str, str, str]]


def report(context: Context, visit: Visit, dataset: Resource, start: int, like: str | None) -> HTMLResponse:
    summary = DatasetSummary.model_validate_json(dataset.result)
    shown = summary.columns[start - 1 : start - 1 + MOST_COLUMNS]
    sample = None if summary.link else _sample(context, dataset)
    refusals = {each.refusal for each in summary.columns}
    return visit.render(
        "dataset.html",
        resource=dataset,
        summary=summary,
        notices=[_in_the_form(each) for each in summary.warnings if each.message not in refusals],
        doubts=[_doubt(each) for each in summary.columns if each.refusal],
        choices=choices_for(context, summary, like),
        start=start,
        page_size=MOST_COLUMNS,
        shown=shown,
        histograms=[distributions.histogram(sample[each.name]) if sample else None for each in shown],
        records=[] if summary.link else records(context, dataset, 1, _FIRST_ROWS),
        users=entries_of(context.db, list_users(context.db, dataset, _MOST_USERS)),
    )


def column(context: Context, visit: Visit, dataset: Resource, number: int, target: int) -> HTMLResponse:
    """Columns are given by their places, from 1. A `target` of 0 stands for the likeliest."""
    summary = DatasetSummary.model_validate_json(dataset.result)
    profile = _column_at(summary, number)
    against = _column_at(summary, target) if target else likely_target(summary)
    if against is not None and (against.type != "number" or against is profile):
        against = None
    sample = _sample(context, dataset)
    own = sample[profile.name]
    is_quantity = profile.type in ("number", "date") and profile.n_distinct > 2
    return visit.render(
        "column.html",
        resource=dataset,
        summary=summary,
        profile=profile,
        against=against,
        n_sampled=sample.n_rows,
        histogram=distributions.histogram(own),
        scatter=distributions.scatter(own, sample[against.name]) if against and is_quantity else None,
        boxes=distributions.boxes(own, sample[against.name]) if against and not is_quantity else [],
    )


def rows(context: Context, visit: Visit, dataset: Resource, start: int) -> HTMLResponse:
    summary = DatasetSummary.model_validate_json(dataset.result)
    return visit.render(
        "rows.html",
        resource=dataset,
        summary=summary,
        shown=summary.columns[:MOST_COLUMNS],
        start=start,
        page_size=_PAGE_ROWS,
        records=records(context, dataset, start, _PAGE_ROWS),
    )


def row(context: Context, visit: Visit, dataset: Resource, number: int) -> HTMLResponse:
    summary = DatasetSummary.model_validate_json(dataset.result)
    if number > summary.n_rows:
        raise NotFound("not_found", f"There is no row {number:,}: '{dataset.ref}' has {summary.n_rows:,}.")
    (record,) = records(context, dataset, number, 1)
    return visit.render("row.html", resource=dataset, summary=summary, number=number, record=record)


def records(context: Context, dataset: Resource, start: int, n: int) -> list[dict]:
    """As the API lists them, from the row numbered `start`."""
    table = open_dataset(context, dataset)
    return msgspec.json.decode(as_json(table[start - 1 : start - 1 + n]))


def _sample(context: Context, dataset: Resource) -> Table:
    table = as_table(open_dataset(context, dataset))
    return table.take(spread_over(np.arange(table.n_rows), _SAMPLE_ROWS))


def _column_at(summary: DatasetSummary, number: int) -> ColumnProfile:
    if not 1 <= number <= len(summary.columns):
        raise NotFound(
            "not_found", f"There is no column {number:,}: the dataset has {len(summary.columns):,}."
        )
    return summary.columns[number - 1]


def _in_the_form(notice: Notice) -> Notice:
    """The page has a control for each of an upload's parameters."""
    return Notice(notice.code, _PARAMETER_ADVICE.sub("change how it is read, below.", notice.message))


def _doubt(profile: ColumnProfile) -> Doubt:
    refusal = profile.refusal or ""
    if found := _STRAY_CELLS.match(refusal):
        as_missing = ("Read those cells as empty", "type", f"{profile.name}:{found[2]}")
        return Doubt(found[1], [as_missing, ("Read the column as text", "type", f"{profile.name}:text")])
    if found := _STRAY_CODE.match(refusal):
        as_missing = (f"Read {found[2]} as empty", "na", found[2])
        return Doubt(found[1], [as_missing, ("They are true values", "type", f"{profile.name}:number")])
    return Doubt(refusal, [])
