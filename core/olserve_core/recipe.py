"""How a model was made from its dataset. Validation follows it again in every resample."""

from dataclasses import dataclass
from typing import Literal

from olserve_core.design import Design, Dropped, prepare
from olserve_core.design.blueprint import Learned
from olserve_core.errors import InputError
from olserve_core.progress import Progress, silent
from olserve_core.selection import Strategy
from olserve_core.table import Data

CovarianceKind = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]


@dataclass(frozen=True)
class Recipe:
    """`formula` is the model's own or the scope of its selection. Its complete cases are the rows."""

    formula: str
    where: str | None = None
    weights: str | None = None
    group: str | None = None
    covariance: CovarianceKind = "classical"
    level: float = 0.95
    calibrate: bool = False
    seed: int = 0
    selection: Strategy | None = None
    automatic: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError("invalid_request", "level must be between 0 and 1, such as 0.95.")
        if self.covariance == "cluster" and self.group is None:
            raise InputError(
                "invalid_request", "Clustered errors need group, the column that names the clusters."
            )

    def prepare(
        self, data: Data, known: Learned | None = None, progress: Progress = silent
    ) -> tuple[Design, Dropped]:
        return prepare(self.formula, data, self.where, self.weights, self.group, known, progress)
