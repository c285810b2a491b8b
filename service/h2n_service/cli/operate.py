"""The commands that run the service and look after its database."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from h2n_service.config import Config

Host = Annotated[str, typer.Option(help="The address to listen on.")]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The folder of the embedded database. Default: H2N_DATA_DIR, or ./h2n-data.", show_default=False),
]


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that answer requests, one a core.")] = 1,
    no_trainer: Annotated[bool, typer.Option("--no-trainer", help="Only serve; `h2n trainer` runs elsewhere.")] = False,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Allow any address and Host without keys.")] = False,
) -> None:
    """Migrate the database and serve the API. Embedded unless H2N_DATABASE_URL is set."""
    config = _configure(data_dir)
    from h2n_service.server import run_server

    run_server(config, host, port, workers, with_trainer=not no_trainer, no_auth=no_auth)


def trainer(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port of /metrics and /healthz.")] = 8001,
    data_dir: DataDir = None,
) -> None:
    """Learn from the rewards in the database. Several trainers share the bandits."""
    config = _configure(data_dir)
    from h2n_service.training.process import run_trainer

    run_trainer(config, host, port)


def migrate(data_dir: DataDir = None) -> None:
    """Bring the database's schema up to date."""
    from h2n_service.storage.database import open_database

    with open_database(_configure(data_dir)) as database:
        typer.echo(f"The schema of {database.name} is up to date.")


def backup(file: Annotated[Path, typer.Argument(help="Where to write the copy.")], data_dir: DataDir = None) -> None:
    """Copy the whole embedded database to a file, also while it is served."""
    config = _configure(data_dir)
    from h2n_service.storage.backup import back_up

    back_up(config, file)
    typer.echo(f"Backed up {config.data_dir} to {file} ({file.stat().st_size:,} bytes).")


def restore(file: Annotated[Path, typer.Argument(help="A backup.")], data_dir: DataDir = None) -> None:
    """Replace the embedded database with a backup. Stop the server and the trainer first."""
    config = _configure(data_dir)
    from h2n_service.storage import backup

    kept = backup.restore(config, file)
    typer.echo(f"Restored {file} to {config.data_dir}. Erase again any user, and delete any key, that went since.")
    if kept:
        typer.echo(f"What was there is now in {kept}. Delete that folder once you no longer need it.")


def move(
    bandit: Annotated[str, typer.Option(help="The bandit to move.")] = "default",
    data_dir: DataDir = None,
) -> None:
    """Copy a bandit, with its catalogue, log and models, from the embedded database to H2N_DATABASE_URL."""
    from h2n_service.storage.move import move_bandit

    copied = move_bandit(_configure(data_dir), bandit)
    counts = ", ".join(f"{copied[table]:,} {table}" for table in ("items", "rounds", "rewards", "models"))
    typer.echo(f"Copied the bandit {bandit!r}: {counts}. The embedded database is unchanged.")


def _configure(data_dir: Path | None) -> Config:
    from h2n_service.config import load_config

    # Read when numpy is imported. Its own default is a thread for each of the host's cores, whatever the quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return load_config(data_dir)
