"""What a selection shows its reader: the path that it took, or the table of subsets that it ranked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from olserve_core.design import Design
from olserve_core.errors import Notice
from olserve_core.fitting.summary import defined, information
from olserve_core.selection.search import Criterion
from olserve_core.selection.stepwise import Position
from olserve_core.selection.subsets import Ranking

MOST_CANDIDATES = 250_000
FEWEST_CANDIDATES = 10
"""How many of a step's candidates are listed once the trace holds `MOST_CANDIDATES`."""
_ACTIONS = np.array(["add", "drop"], object)


@dataclass(slots=True)  # a trace has thousands, and frozen ones take four times as long to make
class Candidate:
    """A move: the degrees of freedom and sum of squares that it shifts, and the RSS and score after it."""

    action: Literal["add", "drop"]
    term: str
    df: int
    sum_sq: float
    rss: float
    score: float | None


@dataclass(frozen=True)
class Step:
    """A model on the path, the move that led to it, and the moves open from it, best first."""

    action: Literal["start", "add", "drop"]
    term: str | None
    size: int
    score: float | None
    rss: float
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Subset:
    """`aic` and `bic` are those of a fitted model. `score` is the criterion that was asked for."""

    size: int
    terms: tuple[str, ...]
    rss: float
    sigma2: float | None
    r_squared: float | None
    adj_r_squared: float | None
    cp: float | None
    aic: float | None
    bic: float | None
    cv: float | None
    score: float | None


@dataclass(frozen=True)
class Selected:
    formula: str
    terms: tuple[str, ...]
    score: float | None


@dataclass(frozen=True)
class Report:
    """`gap` bounds, in the criterion's units, how far a subset not reached could beat a listed one."""

    selected: Selected
    steps: tuple[Step, ...]
    subsets: tuple[Subset, ...]
    optimal: bool
    gap: float | None
    warnings: tuple[Notice, ...]


def shown(criterion: Criterion, score: float) -> float | None:
    """A score as its name means it."""
    return defined(score * _sign(criterion))


def _sign(criterion: Criterion) -> int:
    """The search negates adjusted R², to minimise it."""
    return -1 if criterion == "adj_r2" else 1


def trace(
    positions: Iterable[Position], labels: list[str], criterion: Criterion
) -> tuple[tuple[Step, ...], Position, list[Notice]]:
    """The steps of a path, its end, and any warning."""
    steps, moved, listed, warnings, names = [], None, 0, [], np.array(labels, object)
    for at in positions:
        moves = at.allowed.nonzero()[0]
        moves = moves[at.scores[moves].argsort(kind="stable")]
        if listed > MOST_CANDIDATES and len(moves) > FEWEST_CANDIDATES:
            moves = moves[:FEWEST_CANDIDATES]
            message = (
                f"The trace is very long, so later steps list only their {FEWEST_CANDIDATES} best candidates."
            )
            warnings = [Notice("trace_shortened", message)]
        listed += len(moves)
        rss, scores = at.rss_after[moves], at.scores[moves] * _sign(criterion)
        columns = (
            _ACTIONS.take(at.inside[moves]),
            names[moves],
            np.abs(at.df[moves]),
            np.abs(rss - at.rss),
            rss,
            scores if np.isfinite(scores).all() else np.where(np.isfinite(scores), scores, np.array(None)),
        )
        candidates = tuple(map(Candidate, *(column.tolist() for column in columns)))
        facts = at.size, shown(criterion, at.score), at.rss, candidates
        if moved is None:
            steps.append(Step("start", None, *facts))
        else:
            steps.append(Step("add" if at.inside[moved] else "drop", labels[moved], *facts))
        moved = at.chosen
    return tuple(steps), at, warnings


def subset_table(
    ranking: Ranking, design: Design, criterion: Criterion, scores: np.ndarray, cv: np.ndarray
) -> tuple[Subset, ...]:
    full, stick, labels = ranking.space.full, ranking.stick, [term.label for term in design.layout.terms]
    n, total = stick.n, ranking.space.regress(()).rss
    rss = np.array([entry.rss if entry.rss > stick.floor else 0.0 for entry in ranking.entries])
    p = np.array([entry.size for entry in ranking.entries]) + stick.intercept
    with np.errstate(all="ignore"):
        sigma2 = rss / (n - p)
        cp = rss / (full.sigma**2 if full.rss > stick.floor else np.nan) - n + 2 * p
        adjusted = 1 - sigma2 / total * (n - stick.intercept)
        table = [sigma2, 1 - rss / total, adjusted, cp, *information(design, rss, p)[1:], cv]
    return tuple(
        Subset(
            entry.size,
            tuple(labels[t] for t in entry.terms),
            own,
            *map(defined, row),
            score=shown(criterion, score),
        )  # type: ignore[misc]
        for entry, own, row, score in zip(
            ranking.entries, rss.tolist(), np.column_stack(table).tolist(), scores
        )
    )
