"""Stepwise selection beside R's leaps, the exact searches beside lmSubsets, and their reach on Ames.

Both sides start from a data frame. Ours also builds its report and fits the winner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.harness import SHARED, Row, best_of, draw, duration, in_r, installed, race
from olserve_core import select, warm_up

SEEDS = 5
SCRIPT = """
library({package})
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 10) {{
  seconds <- c(seconds, system.time(found <- {call})[["elapsed"]])
}}
answer <- c(min(seconds), {answer})
"""


@dataclass(frozen=True)
class Work:
    """Each side's answer is a list of residual sums of squares."""

    title: str
    ours: Callable[[pd.DataFrame], list[float]]
    package: str
    call: str
    answer: str
    target: float


def path(data: pd.DataFrame) -> list[float]:
    """Stepwise follows the forward path up to its first drop."""
    steps = select("y ~ .", data, "stepwise").steps
    first_drop = next((i for i, step in enumerate(steps) if step.action == "drop"), None)
    return [step.rss for step in steps[:first_drop]]


def every_size(data: pd.DataFrame) -> list[float]:
    return [row.rss for row in select("y ~ .", data, "all_subsets").subsets]


def best_by_bic(data: pd.DataFrame) -> list[float]:
    return [select("y ~ .", data, "best_subset", "bic").model.fit.rss]


FORWARD = "regsubsets(y ~ ., data, nvmax = 60, method = 'forward')"
STEPWISE = Work("Stepwise", path, "leaps", FORWARD, "found$ress", 5)
EVERY_SIZE = Work(
    "Best of every size", every_size, "lmSubsets", "lmSubsets(y ~ ., data)", "na.omit(found$submodel$RSS)", 2
)
BY_BIC = Work("Best by BIC", best_by_bic, "lmSubsets", "lmSelect(y ~ ., data)", "deviance(found)", 100)


def beside_r(work: Work, n: int, p: int, k: int) -> Row:
    """The geometric mean over seeds. A peer that has run for 10 s on a draw is not run on it again."""
    ours, theirs, has_peer = [], [], installed(f"R:{work.package}")
    for seed in range(SEEDS):
        data = draw(n, p, k, seed)
        seconds, answer = best_of(5, partial(work.ours, data))
        ours.append(seconds)
        if has_peer:
            seconds, *expected = in_r(SCRIPT.format(**vars(work)), data)
            np.testing.assert_allclose(answer, expected[: len(answer)], rtol=1e-9)
            theirs.append(seconds)
    peers = {work.package: geometric_mean(theirs)} if has_peer else {}
    return race(f"{work.title}, {n:,} × {p}", geometric_mean(ours), peers, work.target)


def on_ames(criterion: str) -> Row:
    """A missing category means that the house lacks the feature. Often-missing numbers are left out."""
    data = pd.read_csv(SHARED / "textbook/ames.csv").drop(columns=["Order", "PID"])
    data = data.fillna(dict.fromkeys(data.select_dtypes(exclude="number"), "none"))
    data = data.loc[:, data.isna().mean() < 0.01]
    seconds, found = best_of(1, partial(select, "log(price) ~ .", data, "best_subset", criterion))
    outcome = "proven" if found.optimal else f"gap {found.gap:.1f}"
    return Row(
        f"Best by {criterion.upper()}, Ames, {data.shape[1] - 1} whole terms",
        f"{duration(seconds)}, {outcome}",
    )


def run() -> Iterator[Row]:
    warm_up()
    yield beside_r(STEPWISE, 20_000, 60, 20)
    yield beside_r(EVERY_SIZE, 1000, 40, 20)
    yield beside_r(EVERY_SIZE, 1000, 50, 25)
    yield beside_r(BY_BIC, 1000, 80, 40)
    if SHARED.is_dir():
        yield from map(on_ames, ("aic", "bic"))
