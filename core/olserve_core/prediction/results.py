"""What a prediction is asked for, and what it returns."""

from dataclasses import dataclass, field
from itertools import repeat
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from olserve_core.errors import InputError, Notice

if TYPE_CHECKING:
    import pandas as pd

Interval = Literal["none", "confidence", "prediction", "calibrated"]
Unknown = Literal["error", "reduce"]


class Options(Struct, frozen=True, kw_only=True, gc=False):
    """`unknown` defaults to `reduce` for an automatic model, and to `error` for the rest."""

    interval: Interval = "none"
    level: float = 0.95
    unknown: Unknown | None = None
    explain: bool = False


@dataclass(frozen=True)
class Reduced(Notice):
    """The warning for a row priced without some fields: those `absent` or null, and `unseen` levels."""

    absent: tuple[str, ...]
    unseen: tuple[str, ...]


_REDUCED_FIELDS = Meta(description="A `reduced` warning also lists the `absent` and `unseen` columns.")


class Contribution(Struct, gc=False):
    """One input column's part: a `multiplier` in a log model, else an `amount` to add."""

    column: str
    amount: float | UnsetType = UNSET
    multiplier: float | UnsetType = UNSET


class Explanation(Struct, gc=False):
    """`base`, the value of an average training row, and the contributions (largest first) give `value`."""

    base: float
    combine: Literal["add", "multiply"]
    contributions: list[Contribution]


class Prediction(Struct, gc=False):
    """One row's result. `value` is null exactly when there is an `error`."""

    value: float | None
    lower: float | UnsetType | None = UNSET
    upper: float | UnsetType | None = UNSET
    mean: float | UnsetType | None = UNSET
    linear: float | UnsetType = UNSET
    explanation: Explanation | UnsetType = UNSET
    warnings: Annotated[list[Notice], _REDUCED_FIELDS] | UnsetType = UNSET
    error: Notice | UnsetType = UNSET


def none_priced(first: Notice) -> InputError:
    return InputError(first.code, f"No row could be priced. The first: {first.message}")


@dataclass(slots=True)
class Predictions:
    """Results by column, NaN where a row failed. The rest is keyed by the row's index, from 0."""

    value: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    mean: np.ndarray | None = None
    linear: np.ndarray | None = None
    explanations: dict[int, Explanation] = field(default_factory=dict)
    warnings: dict[int, list[Notice]] = field(default_factory=dict)
    errors: dict[int, Notice] = field(default_factory=dict)

    def records(self) -> list[Prediction]:
        """By row. An undefined bound stays NaN or infinite, which msgspec writes as null."""
        columns = [self.value, self.lower, self.upper, self.mean, self.linear]
        while columns[-1] is None:
            columns.pop()
        rows = list(map(Prediction, *[repeat(UNSET) if c is None else c.tolist() for c in columns]))
        for row, explanation in self.explanations.items():
            rows[row].explanation = explanation
        for row, warnings in self.warnings.items():
            rows[row].warnings = warnings
        for row, error in self.errors.items():
            rows[row] = Prediction(None, error=error)
        return rows

    def scored_mean(self) -> np.ndarray:
        """What squared errors are of: `mean`, or `value` in a row that has none."""
        return self.value if self.mean is None else np.where(np.isnan(self.mean), self.value, self.mean)

    def numbers(self) -> dict[str, np.ndarray]:
        names = ("value", "lower", "upper", "mean", "linear")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def notes(self) -> dict[str, dict[int, str]]:
        """Warnings and errors as text, for the rows that have them."""
        warnings = {
            row: " ".join(f"{notice.code}: {notice.message}" for notice in notices)
            for row, notices in self.warnings.items()
            if row not in self.errors
        }
        return {
            "warnings": warnings,
            "error": {row: f"{e.code}: {e.message}" for row, e in self.errors.items()},
        }

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        notes: dict[str, dict] = {
            "explanation": self.explanations,
            "warnings": self.warnings,
            "error": self.errors,
        }
        rows = range(len(self.value))
        return pd.DataFrame(
            self.numbers() | {name: list(map(by_row.get, rows)) for name, by_row in notes.items() if by_row}
        )
