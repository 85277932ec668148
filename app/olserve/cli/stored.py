"""The commands that store, list, fetch and delete things."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

import typer

from olserve import Client
from olserve.cli import views
from olserve.cli.command import DatasetRef, ModelRef, Name, Output, command, progress_bar
from olserve.cli.text import Columns, Lines, number, shortened, table
from olserve.client import results
from olserve.client.options import ColumnType
from olserve.client.problems import Problem
from olserve.client.results import Dataset, Model, Resource

commands = typer.Typer()

Kind = Literal[
    "dataset", "model", "selection", "validation", "comparison", "simulation", "evaluation", "score"
]
AnyRef = Annotated[str, typer.Argument(help="A name, name@3 or id.")]
Target = Annotated[Path | None, typer.Option("--output", "-o", help="Default: a file named after it.")]
Only = Annotated[str | None, typer.Argument(help="Only the versions of this name.")]

_KINDS: dict[str, type[Resource]] = {kind.__name__.lower(): kind for kind in Resource.__subclasses__()}
_VIEWS: dict[type, Callable[[Any], Lines]] = {
    Dataset: views.dataset,
    Model: views.model,
    results.Selection: views.selection,
    results.Validation: views.validation,
    results.Comparison: views.comparison,
    results.Evaluation: views.evaluation,
}


@command(commands)
def upload(
    client: Client,
    file: Annotated[Path, typer.Argument(help="CSV, a workbook, Parquet or JSON; or - for stdin.")],
    name: Name = None,
    type: Annotated[list[str] | None, typer.Option(help="As in zipcode:text. Repeat for more.")] = None,
    keep_na: Annotated[list[str] | None, typer.Option(help="A column in which NA is a level.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="One character, or tab.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1250.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="Settles 1,234.")] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="Settles 03/04.")
    ] = None,
    year_first: Annotated[bool, typer.Option("--year-first", help="Settles 24-03-25.")] = False,
    sheet: str | None = None,
    skip: Annotated[int | None, typer.Option(help="Lines above the header.")] = None,
    na: Annotated[list[str] | None, typer.Option(help="A value that means missing.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
) -> Output:
    """Store a file as a dataset."""
    types = _types(type)
    with progress_bar("Uploading") as progress:
        dataset = client.upload(
            sys.stdin.buffer if file == Path("-") else file,
            name,
            types=types,
            keep_na=keep_na or (),
            delimiter=delimiter,
            encoding=encoding,
            decimal=decimal,
            day_first=day_first,
            year_first=year_first or None,
            sheet=sheet,
            skip=skip,
            na=na,
            exclude=exclude,
            progress=progress,
        )
    return Output(dataset.json, views.dataset(dataset))


@command(commands)
def link(
    client: Client,
    source: Annotated[str, typer.Argument(help="One of the server's OLSERVE_SOURCES.")],
    path: Annotated[str, typer.Argument(help="A file, a folder or a quoted pattern, within the source.")],
    name: Name = None,
    type: Annotated[list[str] | None, typer.Option(help="As in zipcode:text. Repeat for more.")] = None,
    na: Annotated[list[str] | None, typer.Option(help="A value that means missing.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
) -> Output:
    """Make a dataset of Parquet files that stay where they are."""
    dataset = client.link(source, path, name, types=_types(type), na=na, exclude=exclude)
    return Output(dataset.json, views.dataset(dataset))


def _types(given: list[str] | None) -> dict[str, ColumnType]:
    types = {column: cast(ColumnType, kind) for column, _, kind in (t.rpartition(":") for t in given or ())}
    if "" in types or not set(types.values()) <= set(get_args(ColumnType)):
        raise typer.BadParameter(f"--type takes COLUMN:{'|'.join(get_args(ColumnType))}.")
    return types


@command(commands)
def derive(
    client: Client,
    dataset: DatasetRef,
    steps: Annotated[list[str], typer.Argument(help='Each as JSON, such as \'{"op": "distinct"}\'.')],
    name: Name = None,
) -> Output:
    """Make a dataset from another, by steps."""
    try:
        decoded = [json.loads(step) for step in steps]
    except ValueError as error:
        raise typer.BadParameter(f"A step is not valid JSON: {error}.") from None
    derived = client.derive(dataset, decoded, name)
    return Output(derived.json, views.dataset(derived))


@command(commands)
def datasets(client: Client, name: Only = None) -> Output:
    """List the datasets, newest first."""
    found = client.list(Dataset, name)
    columns: Columns = [
        ("<Dataset", [each.ref for each in found]),
        ("Rows", [f"{each.n_rows:,}" for each in found]),
        ("Columns", [len(each.json["columns"]) for each in found]),
        ("<Created", [each.created_at for each in found]),
    ]
    lines = table(columns) if found else ["No datasets. Store one with: olserve upload FILE --name NAME"]
    return Output([each.json for each in found], lines)


@command(commands)
def models(client: Client, name: Only = None) -> Output:
    """List the models, newest first, and which are live."""
    found = client.list(Model, name)
    aliases: dict[str, list[str]] = {each.id: [] for each in found}
    for alias in client.aliases():
        aliases.setdefault(alias.id, []).append(alias.alias)
    columns = [
        ("<Model", [each.ref for each in found]),
        ("<Aliases", [", ".join(aliases[each.id]) for each in found]),
        ("<Dataset", [each.dataset.ref if each.dataset else "" for each in found]),
        ("Rows", [f"{each.fit.n_obs:,}" for each in found]),
        ("R2", [number(each.fit.r_squared) for each in found]),
        ("<Formula", [shortened(each.formula, 48) for each in found]),
    ]
    lines = table(columns) if found else ["No models. Fit one with: olserve fit DATASET --target COLUMN"]
    return Output([{**each.json, "aliases": aliases[each.id]} for each in found], lines)


@command(commands)
def show(client: Client, kind: Kind, ref: AnyRef) -> Output:
    """Print a stored dataset, model or result again."""
    with progress_bar("Waiting") as progress:
        found = client.get(_KINDS[kind], ref, progress=progress)
    view = _VIEWS.get(_KINDS[kind])
    return Output(found.json, view(found) if view else json.dumps(found.json, indent=2).splitlines())


@command(commands)
def report(
    client: Client,
    ref: Annotated[str, typer.Argument(help="A model, or the id of anything that is stored.")],
    kind: Annotated[
        Kind | None,
        typer.Option(help="What a name refers to. Default: model."),
    ] = None,
    output: Target = None,
) -> Output:
    """Save a report as one HTML file."""
    by_id = re.fullmatch(r"([a-z]+)_[0-9a-f]{24}", ref)
    with progress_bar("Drawing"):
        found = client.get(_KINDS.get(kind or (by_id[1] if by_id else ""), Model), ref)
        return _saved(found, client.report(found).encode(), output, ".html")


@command(commands)
def download(
    client: Client,
    dataset: DatasetRef,
    output: Target = None,
    columns: Annotated[list[str] | None, typer.Option(help="Only this column. Repeat for more.")] = None,
) -> Output:
    """Save a dataset as CSV, or as Parquet if the file's name says so."""
    found = client.get(Dataset, dataset)
    with progress_bar("Downloading"):
        is_parquet = output is not None and output.suffix == ".parquet"
        content = client.download(found, "parquet" if is_parquet else "csv", columns=columns or ())
    return _saved(found, content, output, ".csv")


@command(commands)
def export(
    client: Client,
    model: ModelRef,
    output: Target = None,
    sql: Annotated[Literal["postgres", "duckdb", "sqlite"] | None, typer.Option(help="The dialect.")] = None,
    table: Annotated[str, typer.Option(help="The table that the SQL prices.")] = "listings",
) -> Output:
    """Save a model as JSON for another server, or as SQL for a database."""
    found = client.get(Model, model)
    if sql:
        return _saved(found, client.export_sql(found, sql, table).encode(), output, ".sql")
    return _saved(found, client.export_model(found), output, ".json")


def _saved(resource: Resource, content: bytes, path: Path | None, suffix: str) -> Output:
    """The default name holds the version, so that it cannot be that of the user's own file."""
    stem = f"{type(resource).__name__.lower()}-{resource.ref}" if resource.version else resource.id
    path = path or Path(re.sub(r"[^\w@.-]", "_", stem) + suffix)
    path.write_bytes(content)
    return Output({"id": resource.id, "path": str(path)}, [f"Wrote {path}"])


@command(commands, "import")
def import_model(client: Client, file: Path, name: Name = None) -> Output:
    """Store a model that was exported."""
    model = client.import_model(file, name)
    return Output(model.json, [f"Model {model.ref}"])


@command(commands)
def delete(
    client: Client,
    kind: Kind,
    ref: AnyRef,
    alias: Annotated[
        str | None, typer.Option(help="Remove only this alias of a model, such as live.")
    ] = None,
) -> Output:
    """Delete something that nothing else uses."""
    if alias is None:
        deleted = client.delete(_KINDS[kind], ref)
        return Output({"id": deleted.id}, [f"Deleted {kind} {deleted.ref}."])
    if kind != "model":
        raise Problem("invalid_request", "Only models have aliases.")
    client.remove_alias(ref, alias)
    return Output({"alias": alias}, [f"Removed the alias {alias}."])
