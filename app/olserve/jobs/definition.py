"""How a feature describes long work.

    def admit(context: Context, request: FitRequest) -> Admission:
        dataset = resolve(context.db, "dataset", request.dataset)
        pinned = request.model_copy(update={"dataset": dataset.id})
        return Admission(pinned, uses=[dataset.id], small=...)

    def fit(context: Context, request: FitRequest, progress: Progress) -> Draft:
        ...
        return Draft(ModelResult(...), parts=[("model.json", document)])

    FIT = Job("model", FitRequest, admit, fit)

List it in `Feature.jobs`, and give it routes with `olserve.web.jobs.add_job_routes`. The same function
runs in the request or in a worker. It may run twice after a crash, so it stores nothing itself.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from olserve.context import Context
from olserve.storage.catalog import Creation, Draft
from olserve_core.progress import Progress, silent


@dataclass(frozen=True)
class Admission:
    request: BaseModel
    """The request with every reference replaced by an id, so that a later version cannot change the job."""
    uses: Collection[str]
    """Ids that cannot be deleted while the job runs, nor afterwards while its result exists."""
    small: bool
    """Plainly under a second or so: it runs in the request, where it cannot be cancelled."""


@dataclass(frozen=True)
class FanOut[R: BaseModel]:
    """Work in chunks that spread over all workers. A chunk's bytes must depend only on its arguments."""

    plan: Callable[[Context, R, Progress], int]
    """The number of chunks. Each costs some 20 ms to queue, so aim at a few dozen, of 0.3 s or more.

    With none, the same task goes straight on to `combine`."""
    chunk: Callable[[Context, R, int, int, Progress], bytes]
    combine: Callable[[Context, R, int, Sequence[bytes], Progress], Draft | Creation]


@dataclass(frozen=True)
class Job[R: BaseModel]:
    kind: str
    request: type[R]
    """If it has a `name`, that names the resource. It must survive a round trip through JSON."""
    admit: Callable[[Context, R], Admission]
    """Runs in the request, off the event loop. It should raise for whatever is cheap to check."""
    run: Callable[[Context, R, Progress], Draft | Creation] | FanOut[R]


def run_here(context: Context, job: Job[Any], request: BaseModel) -> Draft | Creation:
    if not isinstance(job.run, FanOut):
        return job.run(context, request, silent)
    n_chunks = job.run.plan(context, request, silent)
    chunks = [job.run.chunk(context, request, n_chunks, index, silent) for index in range(n_chunks)]
    return job.run.combine(context, request, n_chunks, chunks, silent)
