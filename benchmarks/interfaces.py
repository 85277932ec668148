"""Every feature, on data of several shapes, through the core, HTTP, the client and the command line.

An interface may take 1.5 times the core's time and 20 ms, with 200 ms more as a job, and 500 ms for a
command to start.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import httpx
import numpy as np
import pandas as pd

import olserve_core as core
from benchmarks.harness import Row, best_of, draw, duration, olserve, with_factors
from olserve import Client

SHAPES = {
    "20 rows": lambda: with_factors(draw(20, 4, 4), 2),
    "30k × 25": lambda: with_factors(draw(30_000, 23, 10), 8, 40),
    "10M × 8": lambda: with_factors(draw(10**7, 7, 4), 8),
    "20k × 1,000": lambda: with_factors(draw(20_000, 999, 30), 3),
    "300k, a 3,000-level factor": lambda: with_factors(draw(300_000, 6, 4), 3, 3000),
}
SPLINES = "y ~ ns(x0, 3) * f0 + poly(x1, 2) + x2:x3"


@dataclass(frozen=True)
class Feature:
    """`method` is the client's, called on the dataset or the model. A request has the same `options`."""

    title: str
    in_core: Callable[[pd.DataFrame, core.Model], object]
    method: str
    options: dict
    shapes: tuple[int, ...] = (0, 1, 2, 3, 4)


def _fit(title: str, formula: str = "y ~ . - w", **options: str) -> Feature:
    return Feature(
        title, lambda data, _: core.fit(formula, data, **options), "fit", {"formula": formula, **options}
    )


def _select(method: str, criterion: str, *shapes: int) -> Feature:
    options = {"formula": "y ~ . - w", "method": method, "criterion": criterion}
    return Feature(
        f"{method} by {criterion}",
        lambda data, _: core.select(data=data, **options),
        "select",
        options,
        shapes,
    )


def _validate(method: str, *shapes: int, **options: object) -> Feature:
    return Feature(
        f"Validate, {method}",
        lambda data, model: core.validate(model, data, method, **options),
        "validate",
        {"method": method, **options},
        shapes,
    )


FEATURES = [
    _fit("Fit"),
    _fit("Weighted fit", weights="w"),
    _fit("Splines and interactions", SPLINES),
    _fit("HC3", covariance="HC3"),
    _fit("Clustered", covariance="cluster", group="f0"),
    _select("forward", "bic", 0, 1, 2, 3, 4),
    _select("backward", "aic", 0, 1),
    _select("stepwise", "cv", 0, 1),
    _select("best_subset", "bic", 0, 1, 2),
    _select("all_subsets", "aic", 0, 1),
    _validate("holdout", 0, 1, 2, 3, 4),
    _validate("kfold", 0, 1, 2, 3, 4),
    _validate("loo", 0, 1, 2, 3, 4),
    _validate("time", 0, 1, time_column="w", folds=3),
    _validate("bootstrap", 0, 1),
    Feature(
        "Automatic model", lambda data, _: core.fit_automatic("y", data), "fit", {"target": "y"}, (0, 1, 3, 4)
    ),
    Feature("Evaluate", lambda data, model: core.evaluate(model, data), "evaluate", {"dataset": "data"}),
]
PATHS = {
    "fit": "models",
    "select": "selections",
    "validate": "validations",
    "evaluate": "models/base/evaluations",
}


def run() -> Iterator[Row]:
    for index, (shape, make) in enumerate(SHAPES.items()):
        data = make()
        data["w"] = np.random.default_rng(2).uniform(0.5, 2, len(data))
        with (
            olserve() as server,
            Client(server.url) as client,
            httpx.Client(base_url=server.url, timeout=600) as http,
        ):
            client.fit(client.upload(data, name="data"), "y ~ . - w", name="base")
            model = core.fit("y ~ . - w", data)
            for feature in FEATURES:
                if index in feature.shapes:
                    yield _through_each(feature, shape, data, model, client, http)
            yield from _server_only(shape, data, model, client, http)


def _through_each(
    feature: Feature, shape: str, data: pd.DataFrame, model: core.Model, client: Client, http: httpx.Client
) -> Row:
    on_model, options = feature.method in ("validate", "evaluate"), feature.options
    subject = "base" if on_model else "data"
    body = options | ({} if feature.method == "evaluate" else {"model" if on_model else "dataset": subject})
    flags = [
        [value] if name in ("formula", "dataset") else [f"--{name.replace('_', '-')}", str(value)]
        for name, value in options.items()
    ]
    command = [
        sys.executable,
        "-m",
        "olserve",
        feature.method,
        subject,
        *chain(*flags),
        "--url",
        str(http.base_url),
    ]
    first, _ = best_of(1, lambda: feature.in_core(data, model))
    times = 5 if first < 0.3 else 2 if first < 3 else 1
    own, by_http, by_client, by_command = (
        best_of(times, work)[0]
        for work in (
            lambda: feature.in_core(data, model),
            lambda: http.post(
                f"/v1/{PATHS[feature.method]}", json=body, headers={"Prefer": "wait=600"}
            ).raise_for_status(),
            lambda: getattr(client, feature.method)(subject, **options),
            lambda: subprocess.run(command, check=True, capture_output=True),
        )
    )
    allowed = 1.5 * own + 0.02 + 0.2 * (own > 0.1)
    others = f"HTTP {duration(by_http)}; client {duration(by_client)}; command {duration(by_command)}"
    met = max(by_http, by_client, by_command - 0.5) <= allowed
    return Row(
        f"{feature.title}: {shape}", duration(own), others, target=f"{duration(allowed)} at most", met=met
    )


def _server_only(
    shape: str, data: pd.DataFrame, model: core.Model, client: Client, http: httpx.Client
) -> Iterator[Row]:
    """Each is timed once, on a model that nothing has asked about yet."""
    rows = data.drop(columns="y")[:1000]
    steps = [
        {"op": "filter", "where": "x0 > 0"},
        {"op": "aggregate", "by": ["f0"], "columns": {"y": "median(y)"}},
    ]
    works: dict[str, Callable[[str], object]] = {
        "Diagnostics": client.diagnostics,
        "Report": client.report,
        "Score": lambda ref: client.score(ref, "data", interval="prediction"),
        "Derive": lambda _: client.derive("data", steps),
        f"Predict {len(rows):,} rows": lambda ref: client.predict(ref, rows, interval="prediction"),
        "The same, explained": lambda ref: client.predict(ref, rows, explain=True),
        "The same, reduced": lambda ref: client.predict(ref, rows.drop(columns="f0"), unknown="reduce"),
    }
    seconds = {}
    for title, work in works.items():
        ref = client.fit("data", "y ~ . - w").id
        seconds[title] = best_of(1, lambda work=work, ref=ref: work(ref))[0]
    yield Row(
        f"Through the client: {shape}",
        "",
        "; ".join(f"{title} {duration(s)}" for title, s in seconds.items()),
    )
