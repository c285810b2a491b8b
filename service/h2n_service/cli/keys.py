"""`h2n keys`."""

from __future__ import annotations

from typing import Annotated

import typer

from h2n_service.cli import remote
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, Url

app = typer.Typer(help="Create, list and delete the keys of a running server.", no_args_is_help=True)
_Several = list[str] | None


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    scope: Annotated[list[str], typer.Option(help="serve, items, read, admin or browser. Repeat it for several.")],
    bandit: Annotated[_Several, typer.Option(help="A bandit that it opens. Default: all.", show_default=False)] = None,
    origin: Annotated[_Several, typer.Option(help="A site that may use a browser key.", show_default=False)] = None,
    url: Url = DEFAULT_URL,
    admin_key: AdminKey = None,
) -> None:
    """Store a key and print it. It is never shown again."""
    with remote.connect(url, "default", admin_key) as client:
        key = client.create_key(name, scope, bandits=bandit or None, origins=origin or ())
    typer.echo(f"Created the key with the id {key.id}. It is shown only this once.", err=True)
    typer.echo(key.key)


@app.command("list")
def list_keys(url: Url = DEFAULT_URL, admin_key: AdminKey = None) -> None:
    """List the stored keys, without their text."""
    with remote.connect(url, "default", admin_key) as client:
        keys = client.keys()
    for key in keys:
        origins = f", from {', '.join(key.origins)}" if key.origins else ""
        typer.echo(
            f"{key.id}  {key.name!r}: {', '.join(key.scopes)} on {', '.join(key.bandits or ['all bandits'])}{origins}"
        )
    if not keys:
        typer.echo("No key is stored.")


@app.command()
def delete(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `h2n keys list` shows it.")],
    url: Url = DEFAULT_URL,
    admin_key: AdminKey = None,
) -> None:
    """Delete a key. It and its tokens stop working within a second."""
    with remote.connect(url, "default", admin_key) as client:
        client.delete_key(key_id)
    typer.echo(f"Deleted the key {key_id}.")
