"""Prometheus metrics. With several API processes they add up through `PROMETHEUS_MULTIPROC_DIR`.

Looking up labels costs more than counting, so a hot path keeps the child: `ROWS.labels("price@3")`.
"""

import os
from collections.abc import Collection, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

_OWN = CollectorRegistry()

REQUESTS = Counter("olserve_requests", "Requests answered.", ["method", "route", "status"], registry=_OWN)
LATENCY = Histogram(
    "olserve_request_duration_seconds",
    "Time to answer a request.",
    ["method", "route"],
    buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 2, 10, 60),
    registry=_OWN,
)
ROWS = Counter("olserve_prediction_rows", "Rows sent for prediction.", ["model"], registry=_OWN)
ROW_ERRORS = Counter("olserve_prediction_row_errors", "Rows not priced.", ["model", "code"], registry=_OWN)
ROW_WARNINGS = Counter("olserve_prediction_warnings", "Warnings on rows.", ["model", "code"], registry=_OWN)

_BY_MODEL = (ROWS, ROW_ERRORS, ROW_WARNINGS)

_deleted: set[str] = set()
"""Several processes count in files, from which nothing can be removed. So these are only left out."""


def counted_models() -> set[str]:
    return {
        sample.labels["model"]
        for family in _collect()
        for sample in family.samples
        if "model" in sample.labels
    }


def forget_models(refs: Collection[str]) -> None:
    if _is_shared():
        _deleted.update(refs)
        return
    for counter in _BY_MODEL:
        for sample in (sample for family in counter.collect() for sample in family.samples):
            if sample.labels["model"] in refs:
                counter.remove(*sample.labels.values())


def exposition(jobs: Mapping[str, int] | None) -> bytes:
    """The text format. `jobs` counts the queue by status, and is None while the database is down."""
    return generate_latest(_Scrape(jobs))


def _is_shared() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ


def _collect() -> Iterator[Metric]:
    for family in (MultiProcessCollector(None) if _is_shared() else _OWN).collect():
        family.samples = [sample for sample in family.samples if sample.labels.get("model") not in _deleted]
        yield family


class _Scrape:
    """The queue is read from the database at each scrape, so every replica reports the same figures."""

    def __init__(self, jobs: Mapping[str, int] | None) -> None:
        self.jobs = jobs

    def collect(self) -> list[Metric]:
        queue = GaugeMetricFamily("olserve_queue_jobs", "Unfinished jobs.", labels=["status"])
        for status, count in (self.jobs or {}).items():
            queue.add_metric([status], count)
        return [
            *_collect(),
            queue,
            GaugeMetricFamily("olserve_database_up", "1 if reachable.", self.jobs is not None),
        ]
