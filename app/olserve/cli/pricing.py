"""The commands that serve prices."""

import csv
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from olserve import Client
from olserve.cli import views
from olserve.cli.command import ModelRef, Output, command, progress_bar
from olserve.cli.text import defused, harmless, shortened, table
from olserve.client.options import Interval, Unknown
from olserve.client.predictions import NUMBERS, Predictions
from olserve.client.problems import Problem
from olserve.client.records import Json
from olserve.client.results import Dataset

commands = typer.Typer()


@command(commands)
def predict(
    client: Client,
    model: ModelRef,
    rows: Annotated[
        list[str],
        typer.Argument(help="One row, as in area=60 zone=a; or JSON; or a file; or - for JSON on stdin."),
    ],
    interval: Interval = "none",
    level: float = 0.95,
    unknown: Annotated[Unknown | None, typer.Option(help="For a missing field or an unseen level.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each column's part in the value.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the rows and their predictions as CSV.")
    ] = None,
) -> Output:
    """Price a row or a file. Exits with 1 if any row fails."""
    records = _records(client, rows)
    with progress_bar("Pricing") as progress:
        result = client.predict(
            model,
            records,
            interval=interval,
            level=level,
            unknown=unknown,
            explain=explain,
            progress=progress,
        )
    if output is None:
        return Output(result.json, views.predictions(result), result.problem)
    _write_csv(output, records, result)
    line = f"Wrote {len(result):,} rows, priced by {result.model.ref}, to {output}."
    return Output(result.json, [line], result.problem)


def _records(client: Client, arguments: list[str]) -> Sequence[Json]:
    first, *others = arguments
    if not others:
        if first == "-":
            return _from_json(sys.stdin.buffer.read())
        if first.lstrip().startswith(("{", "[")):
            return _from_json(first)
        if "=" not in first or os.path.isfile(first):
            path = Path(first)
            return _from_json(path.read_bytes()) if path.suffix == ".json" else _from_file(client, path)
    row = {}
    for argument in arguments:
        field, equals, value = argument.partition("=")
        if not equals or field in row:
            raise Problem("invalid_request", f"Give each field once, as FIELD=VALUE. {argument!r} is not.")
        row[field] = value
    return [row]


def _from_json(text: str | bytes) -> Sequence[Json]:
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Problem("invalid_json", f"The rows are not JSON: {error}.") from None
    rows = rows if isinstance(rows, list) else [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise Problem("invalid_request", "The JSON must be an object, or a list of objects.")
    return rows


def _from_file(client: Client, path: Path) -> Sequence[Json]:
    """The server reads it, so that it means what it would as training data."""
    with progress_bar("Reading") as progress:
        dataset = client.upload(path, progress=progress)
    try:
        for warning in dataset.warnings:
            if warning.code != "codes_kept_as_text":  # the model reads them as its own column did
                print(harmless(f"Warning: {warning.message}"), file=sys.stderr)
        return client.records(dataset)
    finally:
        client.delete(Dataset, dataset)


def _write_csv(path: Path, records: Sequence[Json], result: Predictions) -> None:
    rows = result.json["predictions"]
    fields = list(dict.fromkeys(field for record in records for field in record))
    shown = [name for name in NUMBERS if any(name in row for row in rows)]
    added = [f"predicted_{name}" for name in (*shown, "warnings", "error")]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(defused, fields + added))
        for record, row in zip(records, result):
            notes = " ".join(warning.message for warning in row.warnings), row.error and row.error.message
            writer.writerow(map(defused, (*map(record.get, fields), *map(row.json.get, shown), *notes)))


@command(commands)
def comparables(
    client: Client,
    model: ModelRef,
    row: Annotated[list[str], typer.Argument(help="As in area=60 zone=a, or JSON. It may lack fields.")],
    limit: Annotated[int | None, typer.Option(help="Default: 5.")] = None,
    column: Annotated[list[str] | None, typer.Option(help="One to show. Default: the row's own.")] = None,
) -> Output:
    """List the training rows most like a row, with their prices adjusted to it."""
    records = _records(client, row)
    if len(records) != 1:
        raise Problem("invalid_request", f"Give one row, not {len(records):,}.")
    found = client.comparables(model, records[0], limit=limit, columns=column or None)
    return Output(found.json, views.comparables(found, column or [*records[0]]))


@command(commands)
def schema(client: Client, model: ModelRef) -> Output:
    """List the fields that a model reads, from the one that matters most."""
    found = client.schema(model)
    fields = found["properties"]
    columns = [
        ("<Field", fields),
        ("<Required", ["yes" if name in found["required"] else "" for name in fields]),
        ("<Example", [json.dumps(field["examples"][0], ensure_ascii=False) for field in fields.values()]),
        ("<Values", map(_allowed, fields.values())),
    ]
    return Output(found, table(columns))


def _allowed(field: Json) -> str:
    if "enum" in field:
        return shortened(", ".join(str(level) for level in field["enum"] if level is not None), 80)
    if "minimum" in field:
        return f"{field['minimum']} to {field['maximum']}"
    return field.get("description", "")


@command(commands)
def promote(
    client: Client,
    model: Annotated[str, typer.Argument(help="The version to serve, as in price@3 or price@latest.")],
    alias: str = "live",
) -> Output:
    """Make a version the one that its name serves."""
    pointed = client.promote(model, alias)
    return Output(pointed.json, [f"{pointed.name}@{pointed.alias} is {pointed.ref}."])
