"""Make datasets: from a file, or from another by steps."""

from pathlib import Path

import pyarrow as pa

from olserve.context import Context
from olserve.datasets.reading import Limits, Overrides, read_file
from olserve.datasets.schemas import (
    Aggregate,
    Append,
    Compute,
    Distinct,
    Drop,
    Filter,
    Join,
    Sample,
    Select,
    Step,
    StepReport,
)
from olserve.datasets.steps import single
from olserve.datasets.steps.aggregate import aggregate
from olserve.datasets.steps.append import append
from olserve.datasets.steps.join import join
from olserve.datasets.steps.outcome import Outcome
from olserve.datasets.store import dataset_draft, is_linked, open_dataset
from olserve.links.deriving import View
from olserve.links.store import open_link
from olserve.storage.catalog import Draft
from olserve.storage.resources import Resource, resolve
from olserve_core.errors import Notice, OlserveError


def upload(context: Context, path: Path, overrides: Overrides) -> Draft:
    table, file, warnings = read_file(path, overrides, _limits(context))
    return dataset_draft(context, table, warnings, file=file)


def derive(context: Context, ref: str, steps: list[Step]) -> Draft:
    source = resolve(context.db, "dataset", ref)
    table = (
        View(open_link(context, source), _limits(context))
        if is_linked(source)
        else open_dataset(context, source)
    )
    reports, warnings = [], []
    for number, step in enumerate(steps, 1):
        label, recorded = f"Step {number} ({step.op})", step.model_dump()
        n_rows = len(table)
        try:
            other = None
            if isinstance(step, Join | Append):
                dataset = resolve(context.db, "dataset", step.dataset)
                other, recorded["dataset"] = open_dataset(context, dataset), dataset.id
            if isinstance(table, View):
                table, outcome = table.apply(step)
            else:
                outcome = _apply(step, table, other, _limits(context))
                table = outcome.table
        except OlserveError as error:
            error.message = f"{label}: {error.message}"
            raise
        warnings += [Notice(warning.code, f"{label}: {warning.message}") for warning in outcome.warnings]
        if n_rows and not len(table):
            warnings.append(Notice("no_rows", f"{label}: No rows are left."))
        reports.append(
            StepReport(
                **recorded,
                n_rows_in=n_rows,
                n_rows_out=len(table),
                n_dropped=outcome.n_dropped,
                n_missing=outcome.n_missing,
                n_unmatched_left=outcome.n_unmatched_left,
                n_unmatched_right=outcome.n_unmatched_right,
                n_repeated=outcome.n_repeated,
            )
        )
    if isinstance(table, View):
        table = table.stored(warnings)
    return dataset_draft(context, table, warnings, source, reports)


def open_columns(context: Context, dataset: Resource, names: list[str] | None) -> pa.Table:
    table = open_dataset(context, dataset)
    return single.select(table, Select(op="select", columns=names)).table if names else table


def _apply(step: Step, table: pa.Table, other: pa.Table | None, limits: Limits) -> Outcome:
    match step:
        case Filter():
            return single.filter_rows(table, step)
        case Compute():
            limits.check_derived(len(table), len({*table.column_names, *step.columns}))
            return single.compute(table, step)
        case Select():
            return single.select(table, step)
        case Drop():
            return single.drop(table, step)
        case Distinct():
            return single.distinct(table, step)
        case Sample():
            return single.sample(table, step)
        case Aggregate():
            limits.check_derived(len(table), len(step.by) + len(step.columns))
            return aggregate(table, step)
        case Join():
            return join(table, other, step, limits)
        case Append():
            return append(table, other, step, limits)


def _limits(context: Context) -> Limits:
    return Limits(context.settings.max_upload_bytes, context.settings.max_columns)
