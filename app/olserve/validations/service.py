"""Validations, comparisons and simulations: from a request to a study, and back."""

from collections.abc import Callable

from olserve.context import Context
from olserve.datasets.store import is_linked, open_dataset
from olserve.links.store import open_link
from olserve.models.store import open_model, training_data, training_dataset
from olserve.storage.catalog import Draft
from olserve.storage.resources import Reference, Resource, resolve
from olserve.validations import observations
from olserve.validations.lineage import require_unrelated
from olserve.validations.schemas import (
    ComparisonRequest,
    ComparisonResult,
    RankedModel,
    SimulationRequest,
    SimulationResult,
    TestedModel,
    ValidationRequest,
    ValidationResult,
)
from olserve.validations.steps import Steps
from olserve_core.errors import InputError, listing
from olserve_core.progress import Progress
from olserve_core.results import Comparison, Simulation, Validation
from olserve_core.serving import (
    ComparisonStudy,
    NewDataStudy,
    SimulationStudy,
    Study,
    ValidationStudy,
    require_streamable,
    validate_partitions,
)


def _model(context: Context, ref: str) -> Resource:
    return resolve(context.db, "model", ref)


def _pin_model(context: Context, request: ValidationRequest | SimulationRequest) -> list[str]:
    request.model = _model(context, request.model).id
    return [request.model]


def _validation(context: Context, request: ValidationRequest) -> ValidationStudy:
    scheme, model = request.scheme(), _model(context, request.model)
    return ValidationStudy(open_model(context, model), training_data(context, model), scheme, request.by)


def _linked_validation(
    context: Context, request: ValidationRequest
) -> Callable[[Progress], Validation] | None:
    scheme, model = request.scheme(), _model(context, request.model)
    if not is_linked(dataset := training_dataset(context, model)):
        return None
    require_streamable(scheme)
    return lambda progress: validate_partitions(
        open_model(context, model), open_link(context, dataset), scheme, request.by, progress
    )


def _validated(context: Context, request: ValidationRequest, found: Validation) -> Draft:
    model = _model(context, request.model)
    result = ValidationResult(model=Reference.to(model), options=request.scheme(), **vars(found))
    return Draft(result, observations.parts_of(found.held_out, training_dataset(context, model)))


def _pin_comparison(context: Context, request: ComparisonRequest) -> list[str]:
    request.models = [_model(context, ref).id for ref in request.models]
    if request.dataset is None:
        return request.models
    request.dataset = resolve(context.db, "dataset", request.dataset).id
    return [*request.models, request.dataset]


def _compared_on(context: Context, request: ComparisonRequest) -> Resource:
    if request.dataset is not None:
        return resolve(context.db, "dataset", request.dataset)
    datasets = {d.id: d for d in (training_dataset(context, _model(context, ref)) for ref in request.models)}
    if len(datasets) > 1:
        raise InputError(
            "different_datasets",
            f"The models were fitted on different data: {listing([d.label for d in datasets.values()])}. "
            "Fit them on one dataset, or send dataset to compare them on new data as they are.",
        )
    return datasets.popitem()[1]


def _comparison(context: Context, request: ComparisonRequest) -> Study[Comparison]:
    scheme, data = request.scheme(), open_dataset(context, _compared_on(context, request))
    models = [open_model(context, _model(context, ref)) for ref in request.models]
    if request.dataset is None:
        return ComparisonStudy(models, data, scheme, request.metric)
    if extra := sorted(scheme.given - {"group", "seed"}):
        message = f"With dataset the models are not refitted. Leave out either dataset or {listing(extra)}."
        raise InputError("invalid_request", message)
    for ref, model in zip(request.models, models):
        require_unrelated(context, _model(context, ref), model.recipe.where, _compared_on(context, request))
    return NewDataStudy(models, data, request.group, request.metric)


def _compared(context: Context, request: ComparisonRequest, found: Comparison) -> Draft:
    models = [Reference.to(_model(context, ref)) for ref in request.models]
    scheme = request.scheme() if request.dataset is None else None
    result = ComparisonResult(
        dataset=Reference.to(_compared_on(context, request)),
        metric=found.metric,
        method=scheme.method if scheme else None,
        options=scheme,
        n_obs=found.n_obs,
        n_held_out=found.n_held_out,
        ranking=[RankedModel(model=models[each.index], **vars(each)) for each in found.ranking],
        test=TestedModel(model=models[found.test.index], **vars(found.test)) if found.test else None,
        warnings=list(found.warnings),
    )
    return Draft(result)


def _simulation(context: Context, request: SimulationRequest) -> SimulationStudy:
    model, strategies = _model(context, request.model), [each.strategy() for each in request.strategies]
    truth, data = open_model(context, model), training_data(context, model)
    return SimulationStudy(truth, data, request.formula, strategies, request.runs, request.seed)


def _simulated(context: Context, request: SimulationRequest, found: Simulation) -> Draft:
    model = Reference.to(_model(context, request.model))
    return Draft(SimulationResult(model=model, formula=request.formula, seed=request.seed, **vars(found)))


VALIDATE = Steps(_pin_model, _validation, _validated, _linked_validation).job("validation", ValidationRequest)
COMPARE = Steps(_pin_comparison, _comparison, _compared).job("comparison", ComparisonRequest)
SIMULATE = Steps(_pin_model, _simulation, _simulated).job("simulation", SimulationRequest)
