"""The `olserve` command. Heavy imports are lazy, so that it starts quickly."""

import atexit
import gc
import io
import sys

import typer

from olserve.cli import fitting, inference, pricing, server, stored
from olserve.cli.command import fail

app = typer.Typer(
    help="Fit, select, validate and serve linear regression models.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (server, stored, fitting, inference, pricing):
    app.add_typer(module.commands)


def main() -> None:
    atexit.register(gc.freeze)  # a last collection of everything imported is a third of a short command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a column's letters
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="olserve", standalone_mode=False))
    except typer.TyperException as error:
        fail(f"Error: {' '.join(error.format_message().split())} (see --help)", error.exit_code)
