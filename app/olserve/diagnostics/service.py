"""Diagnostics of stored models."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pyarrow as pa

import olserve_core
from olserve.context import Context
from olserve.datasets.rows import MAX_PAGE_CELLS, as_json
from olserve.models.store import open_model, training_data
from olserve.storage.resources import Resource
from olserve.web.paging import PageRequest
from olserve_core.errors import Notice
from olserve_core.results import Anova, Diagnostics, Measure
from olserve_core.serving import MEASURES, Influence, diagnose_rows
from olserve_core.table import as_table

_ROOM_BYTES = 1 << 28
_BYTES_PER_ROW, _BYTES_PER_CELL, _BASE_BYTES = 128, 64, 1 << 20
_ROUTES = {
    "influential_rows": " See /observations?sort=-cooks_distance.",
    "heavy_tails": " See /observations?sort=standardized.",
    "collinearity": " See POST /v1/selections.",
}
"""Where to take a finding's next step. The core knows no routes."""


class Observations(msgspec.Struct):
    """A page, for msgspec to encode: it writes what is not finite as null."""

    items: list[dict[str, object]]
    next: str | None
    warnings: tuple[Notice, ...]


def diagnose(context: Context, model: Resource) -> Diagnostics:
    found = diagnose_rows(context.shared(_Recent).open(model))
    findings = (
        replace(each, next_step=each.next_step + _ROUTES.get(each.code, "")) for each in found.findings
    )
    return replace(found, findings=tuple(findings))


def nested_anova(context: Context, model: Resource, other: Resource) -> Anova:
    models = open_model(context, model), open_model(context, other)
    return olserve_core.nested_anova(*models, training_data(context, model), training_data(context, other))


def observations(
    context: Context,
    model: Resource,
    page: PageRequest,
    sort: Measure,
    descending: bool,
    columns: Sequence[str],
    dfbetas: bool,
) -> Observations:
    extra = _chosen_columns(training_data(context, model), columns)
    rows = context.shared(_Recent).open(model)
    width = len(MEASURES) + extra.num_columns + dfbetas * int(rows.fit.edf)
    start, stop, following = PageRequest(min(page.limit, MAX_PAGE_CELLS // width), page.cursor).window(
        len(rows)
    )
    positions = rows.ranked(sort, descending, start, stop)
    fields = {name: values.tolist() for name, values in rows.measures(positions).items()}
    if dfbetas:
        names = rows.dfbetas_names
        fields["dfbetas"] = [dict(zip(names, values)) for values in rows.dfbetas(positions).tolist()]
    items = [dict(zip(fields, values)) for values in zip(*fields.values())]
    if extra.num_columns:
        for item, cells in zip(items, msgspec.json.decode(as_json(extra.take(rows.design.rows[positions])))):
            item |= cells
    return Observations(items, None if following is None else str(following), rows.warnings)


def forget(context: Context) -> None:
    """Let go of the datasets behind recent results, since they may have been deleted."""
    context.shared(_Recent).clear()


def _chosen_columns(table: pa.Table, asked: Sequence[str]) -> pa.Table:
    """Each entry is a column, or several with commas between. One named like a measure gets a prefix."""
    known = table.column_names
    names = [name for entry in asked if entry for name in ([entry] if entry in known else entry.split(","))]
    names = list(dict.fromkeys(filter(None, names)))
    as_table(table).require(*names)
    return table.select(names).rename_columns(
        [f"data.{name}" if name in (*MEASURES, "dfbetas") else name for name in names]
    )


class _Recent:
    """The influence measures of the last few models, so that paging computes them once."""

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()
        self._kept: dict[str, Influence] = {}

    def open(self, model: Resource) -> Influence:
        if (rows := self._kept.get(model.id)) is None:
            rows = Influence(open_model(self._context, model), training_data(self._context, model))
            with self._lock:
                self._kept[model.id] = rows
                while len(self._kept) > 1 and sum(map(_size, self._kept.values())) > _ROOM_BYTES:
                    del self._kept[next(iter(self._kept))]
        return rows

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


def _size(rows: Influence) -> int:
    return _BASE_BYTES + _BYTES_PER_ROW * len(rows) + _BYTES_PER_CELL * rows.model.n_narrow**2
