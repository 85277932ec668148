"""The `olserve` command. Commands import what they need when they run, so that it starts quickly."""

import typer

from olserve.cli import server

app = typer.Typer(
    help="Fit, select, validate and serve linear regression models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(server.commands)


def main() -> None:
    app()
