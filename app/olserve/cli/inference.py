"""The commands that ask the next question after a fit."""

from collections.abc import Sequence
from typing import Annotated

import typer

from olserve import Client
from olserve.cli.command import ModelRef, Output, command
from olserve.cli.text import Lines, number, numbers, p_value, table
from olserve.cli.views import warnings
from olserve.client.records import Json

commands = typer.Typer()

Level = Annotated[float | None, typer.Option(help="Of the intervals. Default: the model's.")]
Limit = Annotated[int, typer.Option(min=1, help="The most rows to list.")]

_ESTIMATES = {"estimate": "Estimate", "std_error": "Std. Error", "conf_low": "Low", "conf_high": "High"}


@command(commands)
def hypotheses(
    client: Client,
    model: ModelRef,
    equations: Annotated[list[str], typer.Argument(help="As in 'area = 60' or 'zone[b] = zone[c]'.")],
    level: Level = None,
) -> Output:
    """Test linear hypotheses about a model's coefficients."""
    found = client.hypotheses(model, equations, level=level)
    rows, joint = found.json["rows"], found.joint

    def lines() -> Lines:
        p_values = "p-value", [p_value(row["p_value"]) for row in rows]
        yield from table([_labels(rows, "hypothesis"), *_numbers(rows, _ESTIMATES), p_values])
        yield ""
        degrees = f"{joint.df} and {number(joint.df_residual)} DF"
        yield f"Joint F: {number(joint.statistic)} on {degrees}, p-value: {p_value(joint.p_value)}"
        yield from warnings(found.warnings)

    return Output(found.json, lines())


@command(commands)
def covariance(
    client: Client,
    model: ModelRef,
    term: Annotated[list[str] | None, typer.Option(help="Only this term. Repeat for more.")] = None,
) -> Output:
    """Show the covariance matrix of a model's coefficients."""
    found = client.covariance(model, term or ())
    columns = [(f" {name}", numbers(values)) for name, values in zip(found.names, found.json["matrix"])]
    return Output(found.json, [*table([("<", found.names), *columns]), *warnings(found.warnings)])


@command(commands)
def margins(
    client: Client,
    model: ModelRef,
    by: Annotated[str | None, typer.Option(help="A column to set to each of its levels.")] = None,
    slope: Annotated[str | None, typer.Option(help="In place of --by: a numeric column.")] = None,
    level: Level = None,
) -> Output:
    """Show adjusted means, or an average marginal effect."""
    found = client.margins(model, by=by, slope=slope, level=level)
    rows = found.json["rows"]
    extra = {name: name.title() for name in ("index", "elasticity") if any(row[name] for row in rows)}
    labels = f"<{by or 'Slope'}", [slope or row["level"] for row in rows]
    lines = table([labels, *_numbers(rows, _ESTIMATES | extra)])
    return Output(found.json, [f"On the scale of {found.response}.", *lines, *warnings(found.warnings)])


@command(commands)
def levels(
    client: Client,
    model: ModelRef,
    column: Annotated[str | None, typer.Argument(help="The factor, if there are several.")] = None,
    limit: Limit = 100,
) -> Output:
    """List the effect of each level of a random or absorbed factor."""
    rows = client.level_records(model, column, limit=limit)
    counts = "Rows", [row["n_obs"] for row in rows]
    estimates = _numbers(rows, {"estimate": "Estimate", "std_error": "Std. Error"})
    return Output(rows, table([_labels(rows, "level"), counts, *estimates]))


@command(commands)
def design(client: Client, model: ModelRef, limit: Limit = 20) -> Output:
    """List the first rows of a model's design matrix."""
    rows = client.design_records(model, limit=limit)
    return Output(rows, table([(f" {name}", [number(row[name], 7) for row in rows]) for name in rows[0]]))


def _labels(rows: Sequence[Json], field: str) -> tuple[str, list[str]]:
    return f"<{field.title()}", [row[field] for row in rows]


def _numbers(rows: Sequence[Json], headings: dict[str, str]) -> list[tuple[str, list[str]]]:
    return [(heading, numbers(row[field] for row in rows)) for field, heading in headings.items()]
