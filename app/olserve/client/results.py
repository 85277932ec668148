"""What the client returns. A test holds these fields to the server's OpenAPI schema."""

from typing import Literal

lazy import pandas as pd

from olserve.client.records import Record, Table

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Notice(Record):
    code: str
    message: str


class Reference(Record):
    id: str
    name: str | None
    version: int | None

    @property
    def ref(self) -> str:
        """The most readable reference that will always mean this version."""
        return f"{self.name}@{self.version}" if self.version else self.id


class Alias(Reference):
    alias: str


class Job(Reference):
    """A resource at any stage of its work."""

    status: Status
    progress: float
    created_at: str


class Resource(Job):
    """A resource whose work has succeeded."""

    warnings: list[Notice]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.ref}>"

    @classmethod
    def collection(cls) -> str:
        return f"/v1/{cls.__name__.lower()}s"


class Dataset(Resource):
    n_rows: int
    source: Reference | None
    columns = Table("name")
    steps = Table()


class Fit(Record):
    n_obs: int
    n_dropped: int
    dropped_by_column: dict[str, int]
    df_model: float
    df_residual: float
    rss: float
    ess: float
    tss: float
    sigma: float | None
    r_squared: float | None
    adj_r_squared: float | None
    f_statistic: float | None
    f_p_value: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    edf: float | None


class Metrics(Record):
    """In the units of the response column. `mape` and `mdape` are percentages."""

    mse: float | None
    rmse: float | None
    mae: float | None
    mape: float | None
    mdape: float | None
    bias: float | None
    r_squared: float | None
    median_ratio: float | None
    cod: float | None
    prd: float | None
    prb: float | None


class Penalty(Record):
    """The lambda that was used is `json["lambda"]`."""

    alpha: float
    path = Table()


class Model(Resource):
    """An automatic model has `excluded` columns. It and a calibrated one have cross-validated `metrics`."""

    dataset: Reference | None
    formula: str
    terms: list[str]
    covariance: str
    cluster: list[str]
    monotone: dict[str, str]
    loss: str
    penalty: Penalty | None
    calibrated: bool
    fit: Fit
    metrics: Metrics | None
    coefficients = Table("name")
    importance = Table("column")
    variance_components = Table("term")
    excluded = Table("column")


class Selected(Record):
    formula: str
    terms: list[str]
    score: float | None


class Selection(Resource):
    """Stepwise methods fill `steps`, and exact searches fill `subsets`."""

    model: Reference
    method: str
    criterion: str
    selected: Selected
    optimal: bool
    gap: float | None
    steps = Table()
    subsets = Table()


class Validation(Resource):
    model: Reference
    method: str
    n_held_out: int
    n_reduced: int
    metrics: Metrics
    apparent: Metrics
    optimism: Metrics
    term_frequency: dict[str, float]
    folds = Table()
    segments = Table()


class Tested(Record):
    model: Reference
    metrics: Metrics


class Comparison(Resource):
    """`test` is the winner on the test part of a three-way split."""

    metric: str
    n_held_out: int
    test: Tested | None
    ranking = Table("rank")


class Simulation(Resource):
    model: Reference
    runs: int
    strategies = Table()


class Evaluation(Resource):
    model: Reference
    dataset: Reference
    n_obs: int
    n_failed: int
    metrics: Metrics
    level: float
    coverage: float
    segments = Table()
    drift = Table("column")


class Score(Resource):
    """`dataset` holds the rows with their predictions."""

    model: Reference
    dataset: Reference
    n_rows: int
    n_failed: int


class Comparables(Record):
    """`value` is the given row's own price. `items` has a column such as `values.area` for each shown."""

    model: Reference
    value: float | None
    warnings: list[Notice]
    items = Table("row")


class Finding(Record):
    code: str
    severity: str
    message: str
    next_step: str


class Diagnostics(Record):
    findings: list[Finding]
    tests: dict[str, dict[str, float | None] | None]
    condition_number: float | None
    press: float | None
    warnings: list[Notice]
    vif = Table("term")


class Terms(Record):
    """An analysis of variance, or a model's effects."""

    warnings: list[Notice]
    rows = Table("term")


class JointTest(Record):
    statistic: float | None
    df: int
    df_residual: float | None
    p_value: float | None


class Hypotheses(Record):
    joint: JointTest
    warnings: list[Notice]
    rows = Table("hypothesis")


class Covariance(Record):
    names: list[str]
    warnings: list[Notice]

    @property
    def matrix(self) -> pd.DataFrame:
        return pd.DataFrame(self.json["matrix"], self.names, self.names, float)


class Margins(Record):
    """The estimates are on the scale of `response`."""

    response: str
    warnings: list[Notice]
    rows = Table("level")
