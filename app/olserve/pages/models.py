"""A model's pages: its report, and the rows that it fits worst."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import msgspec
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.datasets.store import is_linked
from olserve.diagnostics.service import diagnose, observations
from olserve.models.store import open_model, training_dataset
from olserve.pages.accuracy import Errors, accuracy_of, training_errors
from olserve.pages.calls import calls
from olserve.pages.coefficients import coefficient_table
from olserve.pages.overview import Entry, entries_of, entry_of
from olserve.pages.rendering import Visit
from olserve.storage.resources import Resource, list_page, list_references, list_users
from olserve.web.paging import PageRequest
from olserve_core import Model
from olserve_core.results import Curves, Diagnostics, Domain, Importance
from olserve_core.serving import effect_curves, effects_at

LEADING_FIELDS = 9
_SEGMENT_COLUMNS = 4
_REMEMBERED_MODELS = 16
_MOST_LISTED = 25
_MOST_DATASETS = 100
_UNUSUAL_ROWS = 15


def report(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    model = open_model(context, resource)
    entry = entry_of(context.db, resource)
    effects = effect_curves(model)
    importance = _importance(model, effects)
    fields = _in_order(effects.domains, importance)
    by = _segment_columns(fields)
    has_rows = entry.gist.dataset is not None and not is_linked(training_dataset(context, resource))
    diagnostics, training = context.shared(_examiner)(resource, by) if has_rows else (None, None)
    users = list_users(context.db, resource, _MOST_LISTED)
    return visit.render(
        "model.html",
        resource=resource,
        entry=entry,
        dataset=entry.gist.dataset,
        model=model,
        response=model.inverse.column or model.blueprint.response,
        unit=unit_of(model),
        accuracy=accuracy_of(model.summary.metrics, users, training),
        by=by,
        effects=effects,
        importance=importance,
        fields=fields,
        n_leading=LEADING_FIELDS,
        unused=[name for name in model.dataset_columns if name not in model.blueprint.learned.inputs],
        diagnostics=diagnostics,
        coefficients=coefficient_table(model),
        studies=entries_of(context.db, users),
        rivals=_rivals(context, entry),
        datasets=list_references(context.db, "dataset", _MOST_DATASETS),
        calls=calls(visit, resource.name or "" if entry.is_live else resource.ref, _example(model, fields)),
    )


def unusual_rows(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    model = open_model(context, resource)
    columns = [model.inverse.column] if model.inverse.column else []

    def first(measure: str, descending: bool) -> list[dict]:
        page = PageRequest(_UNUSUAL_ROWS, None)
        found = observations(context, resource, page, measure, descending, columns, False)  # type: ignore[arg-type]
        return msgspec.json.decode(msgspec.json.encode(found.items))

    lists = {
        "Far above the model": [row for row in first("residual", True) if row["residual"] > 0],
        "Far below the model": [row for row in first("residual", False) if row["residual"] < 0],
        "Pulling the fit most": [row for row in first("cooks_distance", True) if row["cooks_distance"]],
    }
    dataset = training_dataset(context, resource)
    return visit.render("unusual.html", resource=resource, model=model, dataset=dataset, lists=lists)


def unit_of(model: Model) -> str | None:
    known = model.blueprint.learned.inputs.get(model.inverse.column or "")
    return known.spelling.unit if known else None


def _importance(model: Model, effects: Curves) -> Sequence[Importance]:
    """A model that states none gets the variances of its inputs' effects on the typical row."""
    if model.summary.importance is not None:
        return model.summary.importance
    found = effects_at(model, {each.column: each.typical for each in effects.domains}, effects.domains)
    total = sum(effect.sd**2 for effect in found)
    return [Importance(effect.domain.column, effect.sd**2 / total) for effect in found if total]


def _in_order(domains: Sequence[Domain], importance: Sequence[Importance]) -> list[Domain]:
    """A divisor, such as the area behind a price per area, has no share and is always needed."""
    ranks = {each.column: rank for rank, each in enumerate(importance)}
    return sorted(domains, key=lambda domain: ranks.get(domain.column, -1))


def _segment_columns(fields: list[Domain]) -> tuple[str, ...]:
    """Half are the leading columns with levels, such as a district, and the rest are the next leading."""
    with_levels = [each.column for each in fields if each.levels][: _SEGMENT_COLUMNS // 2]
    others = [each.column for each in fields if each.levels or each.x]
    return tuple(dict.fromkeys(with_levels + others))[:_SEGMENT_COLUMNS]


def _example(model: Model, fields: list[Domain]) -> dict[str, object]:
    """An automatic model prices a row without its lesser fields."""
    given = fields[:LEADING_FIELDS] if model.recipe.automatic else fields
    row = {each.column: _plain(each) for each in given}
    return {"rows": [row], "interval": "calibrated" if model.calibration else "prediction", "level": 0.9}


def _plain(domain: Domain) -> object:
    """A list is cut to a few items."""
    return msgspec.json.decode(str(domain.typical))[:5] if domain.items else domain.typical


def _rivals(context: Context, entry: Entry) -> list[Entry]:
    """Models to compare it with: the live version of its name, the other versions, and then the newest."""
    names = dict.fromkeys([entry.resource.name, None])
    found = {
        each.id: each
        for name in names
        for each in list_page(context.db, "model", _MOST_LISTED, None, name, "succeeded")[0]
        if each.id != entry.resource.id
    }
    rivals = entries_of(context.db, list(found.values())[:_MOST_LISTED])
    return sorted(rivals, key=lambda each: not (each.is_live and each.resource.name == entry.resource.name))


def _examiner(context: Context) -> Callable[[Resource, tuple[str, ...]], tuple[Diagnostics, Errors | None]]:
    """The one part of a report whose cost grows with the rows."""
    return lru_cache(_REMEMBERED_MODELS)(partial(_examine, context))


def _examine(context: Context, resource: Resource, by: tuple[str, ...]) -> tuple[Diagnostics, Errors | None]:
    return diagnose(context, resource), training_errors(context, resource, by)
