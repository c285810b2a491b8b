"""The options of every command that talks to a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from h2n.errors import H2NError
from h2n.schema.checks import check_time

if TYPE_CHECKING:
    from h2n_service.cli.bulk_client import BulkClient

DEFAULT_URL = "http://127.0.0.1:8000"
# A bulk transfer would rather wait out a busy or restarting server than start again.
PATIENCE_SECONDS = 120.0
RETRIES = 6

_PANEL = "Server"
Url = Annotated[str, typer.Option("--url", envvar="H2N_URL", help="The server.", rich_help_panel=_PANEL)]
BanditName = Annotated[str, typer.Option("--bandit", help="The bandit's name.", rich_help_panel=_PANEL)]
AdminKey = Annotated[
    str | None,
    typer.Option(
        "--admin-key",
        envvar="H2N_ADMIN_KEY",
        help="A key that opens this, if the server has keys. The variable keeps it out of the list of processes.",
        rich_help_panel=_PANEL,
    ),
]


@contextmanager
def connect(url: str, bandit: str, admin_key: str | None, retries: int = RETRIES) -> Iterator["BulkClient"]:
    """A patient client whose errors say what to do on the command line."""
    from h2n_service.cli.bulk_client import BulkClient
    from h2n_service.client import NoAnswer, Refused

    try:
        with BulkClient(
            url, api_key=admin_key, bandit=bandit, timeout=PATIENCE_SECONDS, retries=retries, max_wait=PATIENCE_SECONDS
        ) as client:
            yield client
    except NoAnswer as error:
        raise H2NError(f"{error}. Start a server with `h2n serve`, or name one with --url.") from error
    except Refused as error:
        if error.status in (401, 403):
            raise H2NError(f"{error}. Set H2N_ADMIN_KEY to the server's admin key.") from error
        raise


def read_time(text: str | None, flag: str) -> float | None:
    """A flag's time, given in ISO 8601 or as Unix seconds."""
    if text is None:
        return None
    return check_time(float(text) if text.replace(".", "", 1).isdecimal() else text, flag)
