"""Evaluating a stored model on a dataset, and pricing a dataset with it."""

import pyarrow as pa

import olserve_core
from olserve.context import Context
from olserve.datasets.store import dataset_draft, is_linked, open_dataset
from olserve.evaluations.schemas import EvaluationRequest, EvaluationResult, ScoreRequest, ScoreResult
from olserve.jobs.definition import Admission, Job
from olserve.links.store import open_data
from olserve.models.store import open_model
from olserve.storage.catalog import Creation, Draft
from olserve.storage.resources import Reference, Resource, resolve
from olserve_core.errors import Notice
from olserve_core.progress import Progress, portion
from olserve_core.results import Options
from olserve_core.serving import evaluate_partitions, none_priced, row_seconds, score_table
from olserve_core.table import as_table

_SMALL_SECONDS = 0.1


def _named(context: Context, request: EvaluationRequest | ScoreRequest) -> tuple[Resource, Resource]:
    return resolve(context.db, "model", request.model), resolve(context.db, "dataset", request.dataset)


def admit(context: Context, request: EvaluationRequest | ScoreRequest) -> Admission:
    model, dataset = _named(context, request)
    small = False
    if isinstance(request, ScoreRequest) or not is_linked(dataset):
        n_rows, layout = open_dataset(context, dataset).num_rows, open_model(context, model).layout
        small = n_rows * row_seconds(layout) < _SMALL_SECONDS
    return Admission(
        request.model_copy(update={"model": model.id, "dataset": dataset.id}), [model.id, dataset.id], small
    )


def evaluate(context: Context, request: EvaluationRequest, progress: Progress) -> Draft:
    model, dataset = _named(context, request)
    options = request.model_dump(include={"where", "by", "interval", "level", "unknown"})
    work = evaluate_partitions if is_linked(dataset) else olserve_core.evaluate
    found = work(open_model(context, model), open_data(context, dataset), progress=progress, **options)
    return Draft(EvaluationResult(model=Reference.to(model), dataset=Reference.to(dataset), **vars(found)))


def score(context: Context, request: ScoreRequest, progress: Progress) -> Creation:
    model, source = _named(context, request)
    data, options = (
        open_dataset(context, source),
        Options(interval=request.interval, level=request.level, unknown=request.unknown),
    )
    results = score_table(open_model(context, model), as_table(data), options, portion(progress, 0, 0.9))
    failures, warnings = results["error"].drop_null(), []
    if len(failures) == data.num_rows > 0:
        raise none_priced(Notice(*str(failures[0]).split(": ", 1)))
    if len(failures):
        warnings.append(
            Notice("rows_failed", f"{len(failures):,} rows were not priced. The first: {failures[0]}")
        )
    names = results.column_names
    while not set(names).isdisjoint(data.column_names):
        names = [f"predicted_{name}" for name in names]
    fields = [*data.schema, *results.rename_columns(names).schema]
    scored = pa.table([*data.columns, *results.columns], schema=pa.schema(fields))

    def result(created: Resource) -> ScoreResult:
        return ScoreResult(
            model=Reference.to(model),
            source=Reference.to(source),
            dataset=Reference.to(created),
            columns=names,
            n_rows=data.num_rows,
            n_failed=len(failures),
            warnings=warnings,
        )

    return Creation("dataset", request.name, dataset_draft(context, scored, warnings, source), result)


EVALUATE = Job("evaluation", EvaluationRequest, admit, evaluate)
SCORE = Job("score", ScoreRequest, admit, score)
