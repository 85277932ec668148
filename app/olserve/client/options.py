"""The keywords that the client passes on. One that is left out, or None, takes the server's default."""

from collections.abc import Mapping, Sequence
from typing import Literal, Required, TypedDict

ColumnType = Literal["number", "boolean", "date", "text"]
Covariance = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
SelectionMethod = Literal["forward", "backward", "stepwise", "best_subset", "all_subsets"]
Metric = Literal["mse", "mae", "mape"]
Criterion = Literal["aic", "bic", "cp", "adj_r2", "cv", "boot"]
ValidationMethod = Literal["holdout", "kfold", "loo", "time", "bootstrap"]
Interval = Literal["none", "confidence", "prediction", "calibrated"]
Unknown = Literal["error", "reduce"]
Direction = Literal["increasing", "decreasing"]
Loss = Literal["squared", "huber"]
Penalty = TypedDict("Penalty", {"alpha": float, "lambda": float | Literal["min", "1se"]}, total=False)


class Reading(TypedDict, total=False):
    delimiter: str | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    year_first: bool | None
    sheet: str | None
    skip: int | None
    na: Sequence[str | float] | None
    exclude: Sequence[str] | None


class Fitting(TypedDict, total=False):
    name: str | None
    where: str | None
    weights: str | None
    group: str | None
    covariance: Covariance | None
    cluster: Sequence[str] | None
    level: float | None
    calibrate: bool | None
    seed: int | None


class Automatic(Fitting, total=False):
    penalty: Penalty | None
    monotone: Mapping[str, Direction] | None
    loss: Loss | None
    target: str | None
    time: str | None
    interactions: bool | None
    predictors: Sequence[str] | None
    exclude: Sequence[str] | None


class Search(TypedDict, total=False):
    criterion: Criterion | None
    keep: Sequence[str] | None
    max_size: int | None
    top: int | None
    time_limit: float | None


class Selecting(Fitting, Search, total=False):
    pass


class Strategy(Search, total=False):
    method: Required[SelectionMethod]


class Study(TypedDict, total=False):
    name: str | None
    seed: int | None


class Simulating(Study, total=False):
    runs: int | None


class Splitting(Study, total=False):
    folds: int | None
    repeats: int | None
    fold_column: str | None
    group: str | None
    stratify: str | None
    time_column: str | None
    test_fraction: float | None
    resamples: int | None


class Validating(Splitting, total=False):
    by: Sequence[str] | None


class Comparing(Splitting, total=False):
    validation_fraction: float | None
    metric: Metric | None


class Pricing(TypedDict, total=False):
    interval: Interval | None
    level: float | None
    unknown: Unknown | None


class Predicting(Pricing, total=False):
    explain: bool | None


class Scoring(Pricing, total=False):
    name: str | None


class Evaluating(Scoring, total=False):
    by: Sequence[str] | None
    where: str | None
