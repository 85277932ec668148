"""What a selection shows its reader: the path that it took, or the table of subsets that it ranked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from olserve_core.design import Design
from olserve_core.errors import Notice
from olserve_core.metrics import defined
from olserve_core.model.summary import information
from olserve_core.selection.exact.rounds import Ranking
from olserve_core.selection.moves import STAY
from olserve_core.selection.stepwise import Position
from olserve_core.strategy import Criterion

MOST_CANDIDATES = 250_000
FEWEST_CANDIDATES = 10
"""How many of a step's candidates are listed once the trace holds `MOST_CANDIDATES`."""
_SHORTENED = Notice(
    "trace_shortened",
    f"The trace is very long, so later steps list only their {FEWEST_CANDIDATES} best candidates.",
)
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
    names = np.array(labels, object)
    steps: list[Step] = []
    warnings = []
    n_listed = 0
    action: Literal["start", "add", "drop"] = "start"
    term = None
    for at in positions:
        moves = at.allowed.nonzero()[0]
        moves = moves[at.scores[moves].argsort(kind="stable")]
        if n_listed > MOST_CANDIDATES and len(moves) > FEWEST_CANDIDATES:
            moves = moves[:FEWEST_CANDIDATES]
            warnings = [_SHORTENED]
        n_listed += len(moves)
        candidates = _candidates(at, moves, names, criterion)
        steps.append(Step(action, term, at.size, shown(criterion, at.score), at.rss, candidates))
        if at.chosen != STAY:
            action = "drop" if at.inside[at.chosen] else "add"
            term = labels[at.chosen]
    return tuple(steps), at, warnings


def _candidates(
    at: Position, moves: np.ndarray, names: np.ndarray, criterion: Criterion
) -> tuple[Candidate, ...]:
    rss = at.rss_after[moves]
    scores = at.scores[moves] * _sign(criterion)
    if not np.isfinite(scores).all():
        scores = np.where(np.isfinite(scores), scores, np.array(None))
    actions = _ACTIONS.take(at.inside[moves])
    fields = (actions, names[moves], np.abs(at.df[moves]), np.abs(rss - at.rss), rss, scores)
    return tuple(map(Candidate, *(field.tolist() for field in fields)))


def subset_table(
    ranking: Ranking, design: Design, criterion: Criterion, scores: np.ndarray, cv: np.ndarray
) -> tuple[Subset, ...]:
    full = ranking.space.full
    scoring = ranking.scoring
    n = scoring.n
    total = ranking.space.regress(()).rss
    rss = np.array([entry.rss if entry.rss > scoring.floor else 0.0 for entry in ranking.entries])
    p = np.array([entry.size for entry in ranking.entries]) + scoring.intercept
    with np.errstate(all="ignore"):
        sigma2 = rss / (n - p)
        cp = rss / (full.sigma**2 if full.rss > scoring.floor else np.nan) - n + 2 * p
        r_squared = 1 - rss / total
        adjusted = 1 - sigma2 / total * (n - scoring.intercept)
        _, aic, bic = information(design, rss, p)
    return tuple(
        Subset(
            size=entry.size,
            terms=tuple(design.layout.terms[term].label for term in entry.terms),
            rss=float(rss[row]),
            sigma2=defined(sigma2[row]),
            r_squared=defined(r_squared[row]),
            adj_r_squared=defined(adjusted[row]),
            cp=defined(cp[row]),
            aic=defined(aic[row]),
            bic=defined(bic[row]),
            cv=defined(cv[row]),
            score=shown(criterion, scores[row]),
        )
        for row, entry in enumerate(ranking.entries)
    )
