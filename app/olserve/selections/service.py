"""Running a selection and storing its winner."""

import olserve_core
from olserve.context import Context
from olserve.datasets.store import is_linked, open_dataset
from olserve.jobs.definition import Admission, Job
from olserve.links.store import open_data
from olserve.models.store import model_draft
from olserve.selections.schemas import SelectionRequest, SelectionResult
from olserve.storage.catalog import Creation
from olserve.storage.resources import Reference, Resource, resolve
from olserve_core.progress import Progress
from olserve_core.serving import Recipe, is_quick_selection, recipe_of


def admit(context: Context, request: SelectionRequest) -> Admission:
    dataset = resolve(context.db, "dataset", request.dataset)
    recipe, strategy = _recipe(request), request.strategy()
    small = not is_linked(dataset) and is_quick_selection(recipe, strategy, open_dataset(context, dataset))
    return Admission(request.model_copy(update={"dataset": dataset.id}), [dataset.id], small)


def select(context: Context, request: SelectionRequest, progress: Progress) -> Creation:
    dataset = resolve(context.db, "dataset", request.dataset)
    options = vars(request.strategy()) | request.recipe_options()
    selection = olserve_core.select(
        request.formula, open_data(context, dataset), progress=progress, **options
    )

    def result(model: Resource) -> SelectionResult:
        references = {"dataset": Reference.to(dataset), "model": Reference.to(model)}
        return SelectionResult.model_validate(request.model_dump() | vars(selection) | references)

    return Creation("model", request.name, model_draft(selection.model, dataset), result)


def _recipe(request: SelectionRequest) -> Recipe:
    return recipe_of(request.formula, **request.recipe_options())


SELECT = Job("selection", SelectionRequest, admit, select)
