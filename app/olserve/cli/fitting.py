"""The commands that make and check models."""

from shlex import quote
from typing import Annotated, cast

import typer

from olserve import Client
from olserve.cli import views
from olserve.cli.command import DatasetRef, ModelRef, Name, Output, command, progress_bar
from olserve.cli.text import Lines
from olserve.client.options import (
    Covariance,
    Criterion,
    Direction,
    Loss,
    Metric,
    Penalty,
    SelectionMethod,
    ValidationMethod,
)
from olserve.client.results import Model

commands = typer.Typer()

Where = Annotated[str | None, typer.Option(help="Only these rows, as in 'price > 0'.")]
Weights = Annotated[str | None, typer.Option(help="A column of weights, or an expression such as 1/inc.")]
Group = Annotated[str | None, typer.Option(help="A column whose rows belong together, such as a host's id.")]
Errors = Annotated[Covariance | None, typer.Option(help="The kind of standard errors.")]
Cluster = Annotated[list[str] | None, typer.Option(help="A column to cluster errors by. Up to two.")]
Calibrate = Annotated[bool, typer.Option("--calibrate", help="Also learn calibrated intervals.")]
Folds = Annotated[int | None, typer.Option(help="For kfold and time. Default: 10.")]
Repeats = Annotated[int | None, typer.Option(help="For kfold and holdout. Default: 1.")]
By = Annotated[list[str] | None, typer.Option(help="A column to break the errors down by. Repeat for more.")]
TimeColumn = Annotated[str | None, typer.Option(help="For time: the column that orders the rows.")]


@command(commands)
def fit(
    client: Client,
    dataset: DatasetRef,
    formula: Annotated[str | None, typer.Argument(help="As in 'log(price) ~ area + zone'.")] = None,
    target: Annotated[str | None, typer.Option(help="In place of a formula: the column to predict.")] = None,
    predictor: Annotated[list[str] | None, typer.Option(help="With --target: use only these.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="With --target: never use these.")] = None,
    time: Annotated[str | None, typer.Option(help="With --target: the date that each price is for.")] = None,
    additive: Annotated[
        bool, typer.Option("--no-interactions", help="With --target: stay additive.")
    ] = False,
    name: Name = None,
    where: Where = None,
    weights: Weights = None,
    group: Group = None,
    covariance: Errors = None,
    cluster: Cluster = None,
    alpha: Annotated[float | None, typer.Option(help="A penalty: 1 is the lasso, and 0 is ridge.")] = None,
    strength: Annotated[
        str | None, typer.Option("--lambda", help="The penalty's: a number, min or 1se.")
    ] = None,
    increasing: Annotated[list[str] | None, typer.Option(help="The value never falls as this rises.")] = None,
    decreasing: Annotated[list[str] | None, typer.Option(help="The value never rises as this rises.")] = None,
    loss: Annotated[Loss | None, typer.Option(help="With huber, odd rows count for less.")] = None,
    level: Annotated[float | None, typer.Option(help="Of confidence intervals. Default: 0.95.")] = None,
    calibrate: Calibrate = False,
    seed: int | None = None,
) -> Output:
    """Fit a formula, or an automatic model of a target."""
    if (formula is None) == (target is None):
        raise typer.BadParameter("give either a formula, as in 'price ~ area', or --target price.")
    monotone: dict[str, Direction] = dict.fromkeys(increasing or (), "increasing")
    monotone |= dict.fromkeys(decreasing or (), "decreasing")
    with progress_bar("Fitting") as progress:
        model = client.fit(
            dataset,
            formula,
            target=target,
            predictors=predictor or None,
            exclude=exclude or None,
            time=time,
            interactions=False if additive else None,
            name=name,
            where=where,
            weights=weights,
            group=group,
            covariance=covariance,
            cluster=cluster or None,
            penalty=_penalty(alpha, strength),
            monotone=monotone or None,
            loss=loss,
            level=level,
            calibrate=calibrate or None,
            seed=seed,
            progress=progress,
        )

    def lines() -> Lines:
        yield from views.model(model)
        yield from _serving(client, model)

    return Output(model.json, lines())


@command(commands)
def select(
    client: Client,
    dataset: DatasetRef,
    formula: Annotated[str, typer.Argument(help="The terms to choose among, as in 'price ~ .'.")],
    method: SelectionMethod = "stepwise",
    criterion: Criterion = "aic",
    keep: Annotated[list[str] | None, typer.Option(help="A term that must stay. Repeat for more.")] = None,
    max_size: Annotated[int | None, typer.Option(help="The most coefficients, less the intercept.")] = None,
    top: Annotated[int | None, typer.Option(help="How many subsets to list.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds for a subset search. Default: 60.")
    ] = None,
    name: Name = None,
    where: Where = None,
    weights: Weights = None,
    group: Group = None,
    covariance: Errors = None,
    cluster: Cluster = None,
    calibrate: Calibrate = False,
    seed: int | None = None,
) -> Output:
    """Choose a formula's best terms, and store that model."""
    with progress_bar("Selecting") as progress:
        selection = client.select(
            dataset,
            formula,
            method,
            criterion=criterion,
            keep=keep or None,
            max_size=max_size,
            top=top,
            time_limit=time_limit,
            name=name,
            where=where,
            weights=weights,
            group=group,
            covariance=covariance,
            cluster=cluster or None,
            calibrate=calibrate or None,
            seed=seed,
            progress=progress,
        )

    def lines() -> Lines:
        model = client.get(Model, selection.model)
        yield from views.selection(selection, model)
        yield from _serving(client, model)

    return Output(selection.json, lines())


def _serving(client: Client, model: Model) -> Lines:
    """Lest the user take a new version for the one that its name serves."""
    if (model.version or 0) > 1 and not any(
        a.alias == "live" and a.id == model.id for a in client.aliases(model)
    ):
        yield f"It is not live. To serve it: olserve promote {quote(model.ref)}"


@command(commands)
def validate(
    client: Client,
    model: ModelRef,
    method: ValidationMethod = "kfold",
    folds: Folds = None,
    repeats: Repeats = None,
    fold_column: Annotated[str | None, typer.Option(help="For kfold: each row's fold.")] = None,
    group: Group = None,
    stratify: Annotated[str | None, typer.Option(help="For kfold and holdout: a column to balance.")] = None,
    time_column: TimeColumn = None,
    test_fraction: Annotated[float | None, typer.Option(help="For holdout. Default: 0.3.")] = None,
    resamples: Annotated[int | None, typer.Option(help="For bootstrap. Default: 200.")] = None,
    by: By = None,
    name: Name = None,
    seed: int | None = None,
) -> Output:
    """Measure a model's errors on rows that it did not see."""
    with progress_bar("Validating") as progress:
        validation = client.validate(
            model,
            method,
            folds=folds,
            repeats=repeats,
            fold_column=fold_column,
            group=group,
            stratify=stratify,
            time_column=time_column,
            test_fraction=test_fraction,
            resamples=resamples,
            by=by or None,
            name=name,
            seed=seed,
            progress=progress,
        )
    return Output(validation.json, views.validation(validation))


@command(commands)
def compare(
    client: Client,
    models: Annotated[list[str], typer.Argument(help="Two or more models of one column.")],
    method: Annotated[ValidationMethod | None, typer.Option(help="Default: kfold.")] = None,
    dataset: Annotated[str | None, typer.Option(help="In place of a method: new data to predict.")] = None,
    metric: Annotated[Metric | None, typer.Option(help="What to rank by. Default: mse.")] = None,
    folds: Folds = None,
    repeats: Repeats = None,
    group: Group = None,
    time_column: TimeColumn = None,
    seed: int | None = None,
) -> Output:
    """Rank models on the same held-out rows."""
    with progress_bar("Comparing") as progress:
        comparison = client.compare(
            models,
            method,
            dataset=dataset,
            metric=metric,
            folds=folds,
            repeats=repeats,
            group=group,
            time_column=time_column,
            seed=seed,
            progress=progress,
        )
    return Output(comparison.json, views.comparison(comparison))


@command(commands)
def diagnose(client: Client, model: ModelRef) -> Output:
    """Check a model's assumptions, and say what to do next."""
    with progress_bar("Diagnosing"):
        diagnostics = client.diagnostics(model)
    return Output(diagnostics.json, views.diagnostics(diagnostics))


@command(commands)
def evaluate(
    client: Client, model: ModelRef, dataset: DatasetRef, where: Where = None, by: By = None
) -> Output:
    """Measure a model's errors and drift on other data."""
    with progress_bar("Evaluating") as progress:
        evaluation = client.evaluate(model, dataset, where=where, by=by or None, progress=progress)
    return Output(evaluation.json, views.evaluation(evaluation))


def _penalty(alpha: float | None, strength: str | None) -> Penalty | None:
    """The server reads a number that is written as text."""
    given = {name: value for name, value in (("alpha", alpha), ("lambda", strength)) if value is not None}
    return cast(Penalty, given) or None
