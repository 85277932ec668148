"""The commands that run the service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
lazy from pydantic import ValidationError

lazy from olserve.feature import warm_up_stages
lazy from olserve.logs import configure_logging
lazy from olserve.processes.api import run_api
lazy from olserve.processes.supervision import die_with
lazy from olserve.processes.worker import run_worker
lazy from olserve.registry import FEATURES
lazy from olserve.settings import Settings
lazy from olserve.storage import migrate as schema
lazy from olserve.storage.database import Database
lazy from olserve.warming import warm_up
lazy from olserve_core.errors import OlserveError

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Clients on other machines also need keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    jobs: Annotated[bool, typer.Option(help="Also run a job worker.")] = True,
    demo: Annotated[bool, typer.Option("--demo", help="Load synthetic listings and fit a model.")] = False,
) -> None:
    """Migrate the database, then run the API and a job worker."""
    with _plain_errors():
        run_api(host, port, workers, jobs, demo)


@commands.command()
def worker(parent: Annotated[int | None, typer.Option(hidden=True)] = None) -> None:
    """Run one more job worker."""
    with _plain_errors():
        run_worker(parent)


@commands.command()
def migrate() -> None:
    """Create or upgrade the database's schema."""
    with _plain_errors():
        settings = Settings()
        configure_logging(settings.log_level)
        schema.migrate(Database(settings.database_url))
    typer.echo("The database is up to date.")


@commands.command("compile")
def compile_kernels(parent: Annotated[int | None, typer.Option(hidden=True)] = None) -> None:
    """Compile the numerical kernels now, so that the first start does not."""
    first, later = warm_up_stages(FEATURES)
    if parent is None:
        warm_up(first, later)
        typer.echo("The kernels are compiled.")
    else:  # a server has started this, and takes the first stage itself
        die_with(parent)
        os.nice(19)
        warm_up(later)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = [f"OLSERVE_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors()]
        raise SystemExit(f"Error: {' '.join(faults)}") from None
    except (OlserveError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
