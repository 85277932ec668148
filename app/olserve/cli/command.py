"""What the client's commands share: `--url`, `--key`, `--json`, progress bars and one-line errors."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

import olserve
from olserve.cli.text import harmless
from olserve.client.problems import Problem

INTERRUPTED = 130

DatasetRef = Annotated[str, typer.Argument(help="A dataset's name, name@3 or id.")]
ModelRef = Annotated[
    str, typer.Argument(help="A model's name (its live version), name@3, name@latest or id.")
]
Name = Annotated[str | None, typer.Option(help="Reusing a name makes its next version.")]


@dataclass(frozen=True)
class Output:
    """What a command prints with `--json` and without, and the problem that it then ends with, if any."""

    json: object
    lines: Iterable[str]
    failure: Problem | None = None


def _shared(
    url: Annotated[
        str | None, typer.Option(help="The server. Default: $OLSERVE_URL, or http://127.0.0.1:8000.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Default: $OLSERVE_KEY, which others cannot see.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """The options that every command gains."""


def command(group: typer.Typer, name: str | None = None) -> Callable[[Callable[..., Output]], None]:
    """Register a function that takes a client, and then its own arguments."""
    shared = inspect.signature(_shared).parameters

    def register(work: Callable[..., Output]) -> None:
        def run(**arguments: Any) -> None:
            url, key, as_json = (arguments.pop(name) for name in shared)
            with _plain_errors(), olserve.Client(url, key) as client:
                output = work(client, **arguments)
                lines = [json.dumps(output.json)] if as_json else map(harmless, output.lines)
                sys.stdout.writelines(f"{line}\n" for line in lines)
                sys.stdout.flush()
                if output.failure:
                    raise output.failure

        _, *own = inspect.signature(work).parameters.values()
        run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
        group.command(name or work.__name__, help=work.__doc__)(run)

    return register


def fail(message: str, status: int = 1) -> NoReturn:
    print(harmless(message), file=sys.stderr)
    raise SystemExit(status)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interruption:
        fail(" ".join(["Interrupted.", *getattr(interruption, "__notes__", ())]), INTERRUPTED)
    except BrokenPipeError:
        raise  # as after `| head`, which Typer ends quietly
    except Problem as problem:
        remedy = " Set OLSERVE_KEY, or pass --key." if problem.status == 401 else ""
        fail(f"Error: {problem}{remedy}")
    except OSError as error:
        fail(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except UnicodeError as error:
        fail(f"Error: {error}.")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], Any] | None]:
    """A hook that draws on a terminal, and elsewhere none. The bar pulses while the share is unknown."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.add_task(label, total=None)
        (task,) = bar.tasks

        def show(share: float) -> None:
            task.completed, task.total = share, 1 if 0 < share < 1 else None

        yield show
