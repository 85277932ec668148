"""Studies as jobs: the core cuts each into chunks, which any worker can run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from olserve.context import Context
from olserve.datasets.store import open_dataset
from olserve.jobs.definition import Admission, FanOut, Job
from olserve.models.store import open_model, training_data, training_dataset
from olserve.storage.catalog import Draft
from olserve.storage.resources import Reference, Resource, resolve
from olserve.validations import observations
from olserve.validations.packing import pack, unpack
from olserve.validations.schemas import (
    ComparisonRequest,
    ComparisonResult,
    RankedModel,
    SimulationRequest,
    SimulationResult,
    StudyRequest,
    TestedModel,
    ValidationRequest,
    ValidationResult,
)
from olserve_core.errors import InputError, listing
from olserve_core.progress import Progress
from olserve_core.validation.comparing import Comparison, ComparisonStudy, NewDataStudy
from olserve_core.validation.simulating import Simulation, SimulationStudy
from olserve_core.validation.study import Study, run
from olserve_core.validation.validating import Validation, ValidationStudy

_SMALL_SECONDS = 0.2


def _job[R: StudyRequest, T](
    kind: str,
    request_type: type[R],
    pin: Callable[[Context, R], list[str]],
    make: Callable[[Context, R], Study[T]],
    present: Callable[[Context, R, T], Draft],
) -> Job[R]:
    """`pin` replaces a request's references by ids, and returns those."""

    def study(context: Context, request: R) -> Study[Any]:
        request._study = request._study or make(context, request)
        return request._study

    def admit(context: Context, request: R) -> Admission:
        uses = pin(context, request := request.model_copy())
        return Admission(request, uses, study(context, request).plan.seconds < _SMALL_SECONDS)

    def plan(context: Context, request: R, progress: Progress) -> int:
        """A study that is not worth spreading has no chunks here, and `combine` does all of it."""
        found = study(context, request).plan
        return found.n_chunks if found.is_spread else 0

    def planned(context: Context, request: R, n_chunks: int) -> Study[Any]:
        """Cut as it was when the job began, which may have been under another release."""
        found = study(context, request)
        found.plan = replace(found.plan, n_chunks=n_chunks)
        return found

    def chunk(context: Context, request: R, n_chunks: int, index: int, progress: Progress) -> bytes:
        return pack(planned(context, request, n_chunks).run_chunk(index, progress))

    def combine(
        context: Context, request: R, n_chunks: int, chunks: Sequence[bytes], progress: Progress
    ) -> Draft:
        if not n_chunks:
            return present(context, request, run(study(context, request), progress))
        found = planned(context, request, n_chunks)
        return present(
            context, request, found.combine((unpack(each, found.chunk_type) for each in chunks), progress)
        )

    return Job(kind, request_type, admit, FanOut(plan, chunk, combine))


def _model(context: Context, ref: str) -> Resource:
    return resolve(context.db, "model", ref)


def _pin_model(context: Context, request: ValidationRequest | SimulationRequest) -> list[str]:
    request.model = _model(context, request.model).id
    return [request.model]


def _validation(context: Context, request: ValidationRequest) -> ValidationStudy:
    scheme, model = request.scheme(), _model(context, request.model)
    return ValidationStudy(open_model(context, model), training_data(context, model), scheme)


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
        return ComparisonStudy(models, data, scheme)
    if extra := sorted(scheme.given - {"group", "seed"}):
        message = f"With dataset the models are not refitted. Leave out either dataset or {listing(extra)}."
        raise InputError("invalid_request", message)
    return NewDataStudy(models, data, request.group)


def _compared(context: Context, request: ComparisonRequest, found: Comparison) -> Draft:
    models = [Reference.to(_model(context, ref)) for ref in request.models]
    scheme = request.scheme() if request.dataset is None else None
    result = ComparisonResult(
        dataset=Reference.to(_compared_on(context, request)),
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


VALIDATE = _job("validation", ValidationRequest, _pin_model, _validation, _validated)
COMPARE = _job("comparison", ComparisonRequest, _pin_comparison, _comparison, _compared)
SIMULATE = _job("simulation", SimulationRequest, _pin_model, _simulation, _simulated)
