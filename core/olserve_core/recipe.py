"""How a model was made from its dataset, as plain data. Validation follows it again in every resample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from olserve_core.design import Design, Dropped, prepare
from olserve_core.design.blueprint import Learned
from olserve_core.errors import InputError
from olserve_core.formula import Formula, parse_formula
from olserve_core.partitions import PartitionedTable, needs_sample, prepare_partitions
from olserve_core.progress import Progress, silent
from olserve_core.strategy import Strategy
from olserve_core.table import Data, Table, as_table

CovarianceKind = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
Direction = Literal["increasing", "decreasing"]
Loss = Literal["squared", "huber"]
StrengthRule = Literal["min", "1se"]


@dataclass(frozen=True)
class Penalty:
    """The elastic net, from ridge at an `alpha` of 0 to the lasso at 1. `strength` is λ, or a rule for it."""

    alpha: float = 1.0
    strength: float | StrengthRule = "1se"

    def __post_init__(self) -> None:
        is_rule = self.strength in ("min", "1se")
        if not (0 <= self.alpha <= 1 and (is_rule or 0 <= float(self.strength) < 1e100)):
            message = 'A penalty has an alpha from 0 to 1, and a lambda of 0 or more, "min" or "1se".'
            raise InputError("invalid_request", message)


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
    cluster: tuple[str, ...] = ()
    penalty: Penalty | None = None
    monotone: dict[str, Direction] = field(default_factory=dict)
    loss: Loss = "squared"

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError("invalid_request", "level must be between 0 and 1, such as 0.95.")
        if self.loss not in get_args(Loss):
            raise InputError("invalid_request", f"loss must be one of {', '.join(get_args(Loss))}.")
        if self.cluster and self.covariance == "classical":
            object.__setattr__(self, "covariance", "cluster")
        if self.cluster and (self.covariance != "cluster" or len(set(self.cluster)) > 2):
            message = 'cluster names one or two columns, and goes with "covariance": "cluster".'
            raise InputError("invalid_request", message)
        if self.covariance == "cluster" and not self.clusters:
            message = "Clustered errors need cluster or group, the column that names the clusters."
            raise InputError("invalid_request", message)

    @property
    def clusters(self) -> tuple[str, ...]:
        """The columns that errors would be clustered by."""
        return tuple(dict.fromkeys(self.cluster or ([] if self.group is None else [self.group])))

    def parse(self, table: Table) -> Formula:
        """`.` stands for the columns that have no other part to play."""
        return parse_formula(
            self.formula, table.names, (self.weights, self.group, *self.cluster, *table.index)
        )

    def prepare(
        self, data: Data, known: Learned | None = None, progress: Progress = silent, also: Sequence[str] = ()
    ) -> tuple[Design, Dropped]:
        """`also` names more columns that will be asked for, which a partitioned table must be told."""
        table = as_table(data)
        formula = self.parse(table)
        if not isinstance(table, PartitionedTable):
            return prepare(formula, table, self.where, self.weights, self.group, known, progress)
        if self.loss != "squared":
            raise needs_sample("Huber's loss")
        carried = (*self.cluster, *filter(None, [self.group]), *also)
        return prepare_partitions(formula, table, self.where, self.weights, carried, known, progress)


def recipe_of(formula: str, **options: Any) -> Recipe:
    """As a request would spell them: `penalty` may be a dict, and `cluster` a list or one column."""
    if isinstance(penalty := options.get("penalty"), dict):
        options["penalty"] = Penalty(penalty.get("alpha", 1.0), penalty.get("lambda", "1se"))
    cluster = options.get("cluster") or ()
    options["cluster"] = (cluster,) if isinstance(cluster, str) else tuple(cluster)
    options["monotone"] = dict(options.get("monotone") or {})
    return Recipe(formula, **options)
