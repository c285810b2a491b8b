"""The `h2n` command. Each command imports what is heavy inside its body, so that `--help` is instant."""

from __future__ import annotations

import gc

import typer

from h2n.errors import H2NError
from h2n_service.cli import demo, evaluate, export, imports, keys, operate, recommend, simulate

app = typer.Typer(
    help="H2N: a self-hosted online recommender that learns while it serves.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # rich tracebacks can print local variables, and so keys
)
app.command()(operate.serve)
app.command()(operate.trainer)
app.command()(operate.migrate)
app.command()(operate.backup)
app.command()(operate.restore)
app.command()(operate.move)
app.add_typer(keys.app, name="keys")
app.command()(demo.demo)
app.add_typer(imports.app, name="import")
app.command()(export.export)
app.command()(recommend.recommend)
app.command()(simulate.simulate)
app.command()(evaluate.evaluate)


def main() -> None:
    """Runs the command line. Any H2NError ends it with its message and status 1."""
    gc.set_threshold(50_000)  # at the default, collecting takes a fifth of the time that imports do
    try:
        app(prog_name="h2n")
    except H2NError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
