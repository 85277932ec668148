"""A study as a job. The core cuts it into chunks, which any worker can run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from olserve.context import Context
from olserve.jobs.definition import Admission, FanOut, Job
from olserve.storage.catalog import Draft
from olserve.validations.packing import pack, unpack
from olserve.validations.schemas import StudyRequest
from olserve_core.progress import Progress, portion
from olserve_core.serving import Study, run_study

_SMALL_SECONDS = 0.2


@dataclass(frozen=True)
class Steps[R: StudyRequest, T]:
    pin: Callable[[Context, R], list[str]]
    """Replaces a request's references by ids, and returns those."""
    make: Callable[[Context, R], Study[T]]
    present: Callable[[Context, R, T], Draft]
    linked: Callable[[Context, R], Callable[[Progress], T] | None] = lambda context, request: None
    """The work on a linked dataset, if that is what this is. It is one task, which spreads its own passes."""

    def job(self, kind: str, request: type[R]) -> Job[R]:
        return Job(kind, request, self.admit, FanOut(self.count_chunks, self.run_chunk, self.combine))

    def admit(self, context: Context, request: R) -> Admission:
        pinned = request.model_copy()
        uses = self.pin(context, pinned)
        if self.linked(context, pinned):
            return Admission(pinned, uses, small=False)
        return Admission(pinned, uses, self._study(context, pinned).plan.seconds < _SMALL_SECONDS)

    def count_chunks(self, context: Context, request: R, progress: Progress) -> int:
        """A study that is not worth spreading has none, and `combine` does all of it."""
        if self.linked(context, request):
            return 0
        plan = self._study(context, request).plan
        return plan.n_chunks if plan.is_spread else 0

    def run_chunk(self, context: Context, request: R, n_chunks: int, index: int, progress: Progress) -> bytes:
        """The count is that with which the job began, which may have been under another release."""
        study = self._study(context, request)
        return pack(study.run_chunk(study.plan.chunks(n_chunks)[index], progress))

    def combine(
        self, context: Context, request: R, n_chunks: int, chunks: Sequence[bytes], progress: Progress
    ) -> Draft:
        if work := self.linked(context, request):
            return self.present(context, request, work(progress))
        study = self._study(context, request)
        if not n_chunks:
            return self.present(context, request, run_study(study, progress))

        def results() -> Iterator[object]:
            for packed, tasks in zip(chunks, study.plan.chunks(n_chunks)):
                try:
                    yield unpack(packed, study.chunk_type)
                except msgspec.ValidationError:  # an earlier release stored less than this one needs
                    yield study.run_chunk(tasks, portion(progress, 0, 0))

        return self.present(context, request, study.combine(results(), progress))

    def _study(self, context: Context, request: R) -> Study[T]:
        request._study = request._study or self.make(context, request)
        return request._study
