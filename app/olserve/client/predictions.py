"""What `predict` returns. A row that failed never passes for a number."""

from collections.abc import Iterator

lazy import pandas as pd

from olserve.client.problems import Problem
from olserve.client.records import Json, Record
from olserve.client.results import Notice, Reference

NUMBERS = ("value", "lower", "upper", "mean", "linear")


class Contribution(Record):
    """A `multiplier` in a log model, and otherwise an `amount` to add."""

    column: str
    amount: float | None
    multiplier: float | None


class Explanation(Record):
    base: float
    contributions: list[Contribution]


class Prediction(Record):
    lower: float | None
    upper: float | None
    mean: float | None
    linear: float | None
    explanation: Explanation | None
    warnings: list[Notice]
    error: Notice | None

    @property
    def value(self) -> float:
        """Raises the row's `Problem` if it failed."""
        if error := self.json.get("error"):
            raise Problem(error["code"], error["message"])
        return self.json["value"]

    def __repr__(self) -> str:
        return f"Prediction({', '.join(f'{name}={value!r}' for name, value in self.json.items())})"


class Predictions(Record):
    """One `Prediction` for each row, in order."""

    model: Reference
    n_failed: int

    def __init__(self, json: Json, index: object = None) -> None:
        super().__init__(json)
        self._rows = json["predictions"]
        self._index = index

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Prediction:
        return Prediction(self._rows[row])

    def __iter__(self) -> Iterator[Prediction]:
        return map(Prediction, self._rows)

    @property
    def problem(self) -> Problem | None:
        """What went wrong, if any row failed."""
        if not self.n_failed:
            return None
        row, error = next((row, each.error) for row, each in enumerate(self, 1) if each.error)
        return Problem(
            error.code, f"{self.n_failed:,} of {len(self):,} rows failed. Row {row}: {error.message}"
        )

    @property
    def values(self) -> list[float]:
        """Raises the `problem`, if there is one."""
        if problem := self.problem:
            raise problem
        return [row["value"] for row in self._rows]

    @property
    def table(self) -> pd.DataFrame:
        """On the index of the rows. A row that failed has NaN for its numbers, and an `error`."""
        frame = pd.DataFrame(self._rows or {"value": []}, index=self._index)
        numbers = frame[[name for name in NUMBERS if name in frame]].astype(float)
        for name in ("explanation", "warnings", "error"):
            if name in frame or name != "explanation":
                numbers[name] = [row.get(name) for row in self._rows]
        return numbers
