"""Faults in plain words. One is reported only if it is both large and very unlikely to be chance.

A p-value alone would report trifles on a million rows, and a size alone would report noise on twenty.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from olserve_core.metrics import defined

CHANCE = 2e-4
"""How often each check may cry wolf at a model that is right."""
MOST_LISTED = 10


@dataclass(frozen=True)
class Finding:
    """`terms` and `rows` hold the worst offenders, where the fault has any."""

    code: str
    severity: Literal["high", "moderate"]
    message: str
    evidence: dict[str, float | None]
    next_step: str
    terms: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()


def finding(
    code: str,
    serious: bool,
    message: str,
    evidence: dict[str, float | None],
    steps: Sequence[str],
    terms: Sequence[str] = (),
    rows: Sequence[int] = (),
) -> Finding:
    """The steps are alternatives, the best first."""
    advice = "; or ".join(steps)
    return Finding(
        code,
        "high" if serious else "moderate",
        message,
        {name: None if value is None else defined(value) for name, value in evidence.items()},
        advice and f"{advice[0].upper()}{advice[1:]}.",
        tuple(terms[:MOST_LISTED]),
        tuple(map(int, rows[:MOST_LISTED])),
    )


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The serious ones first. A fault whose every remedy the model already has is left out."""
    return tuple(sorted((f for f in findings if f.next_step), key=lambda f: f.severity != "high"))
