"""`h2n recommend`: its options. The work is in `mailing`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any
from uuid import uuid4

import typer

from h2n.errors import H2NError
from h2n.schema.pages import STRATEGIES, check_strategy
from h2n.schema.rules import check_rules
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, BanditName, Url

ENDINGS = (".csv", ".jsonl", ".csv.gz", ".jsonl.gz")
MOST_NAME_CHARACTERS = 100


def recommend(
    all_users: Annotated[
        bool, typer.Option("--all-users", help="For every user with a history, but no guest.")
    ] = False,
    users: Annotated[
        str | None, typer.Option(metavar="FILE", help="For these: an id on each line, or a table. - is standard input.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of ids in --users.")] = None,
    out: Annotated[Path, typer.Option(help=f"The file to write: {', '.join(ENDINGS)}.")] = Path("recommendations.csv"),
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="Items for each user.")] = 10,
    placement: Annotated[str, typer.Option(help="The name under which it is learned and reported.")] = "mail",
    exclude_history: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EVENT[:DAYS]",
            help="Leave out what a user was `offered`, or has an event such as `purchase` for. May be repeated.",
        ),
    ] = None,
    where: Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as {"price": {"$lt": 20}}.')] = None,
    strategy: Annotated[str | None, typer.Option(help=f"One of {', '.join(STRATEGIES)}.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Names this mailing. Run again under its name, it opens no second rounds.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the file, and open no rounds.")] = False,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Pass over bad rows of --users.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Write recommendations for a mailing. Its rounds are deferred, so an unopened mail teaches nothing."""
    from h2n_service.cli.mailing import Mailing, write_mailing
    from h2n_service.cli.remote import connect
    from h2n_service.files.events import GUEST_PREFIX
    from h2n_service.files.mailing import read_users

    if all_users == (users is not None):
        raise H2NError("Say who gets it, with either --all-users or --users FILE.")
    if not out.name.endswith(ENDINGS):
        raise typer.BadParameter(f"end the name with one of {', '.join(ENDINGS)}", param_hint="--out")
    if name is not None and not (0 < len(name) <= MOST_NAME_CHARACTERS and name.isprintable()):
        raise typer.BadParameter(f"give 1 to {MOST_NAME_CHARACTERS} printable characters", param_hint="--name")
    if out.exists() and not force:
        raise H2NError(f"{out} would be replaced. Choose another name with --out, or pass --force.")
    request: dict[str, Any] = {
        "k": k,
        "placement": placement,
        "exclude_history": list(map(_rule, exclude_history or ())) or None,
    }
    request |= {"where": where and _filter(where), "strategy": strategy and check_strategy(strategy)}
    mailing = Mailing(name or f"mail-{uuid4().hex[:10]}", request, out, dry_run, skip_bad_rows)
    listed = None if users is None else read_users(users, user)
    with connect(url, bandit, admin_key) as client:
        known = (each.id for each in client.users() if not each.id.startswith(GUEST_PREFIX))
        write_mailing(client, mailing, known if listed is None else listed)


def _filter(text: str) -> Any:
    try:
        where = json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"give JSON, in single quotes for the shell ({error})", param_hint="--where") from None
    check_rules(where)
    return where


def _rule(text: str) -> dict[str, Any]:
    event, colon, span = text.rpartition(":")
    if not colon:
        return {"event": text}
    try:
        days = float(span)
    except ValueError:
        days = math.nan
    if not 0 < days < math.inf:
        raise typer.BadParameter("give an event, or one with days, such as offered:30", param_hint="--exclude-history")
    return {"event": event, "within_seconds": days * 86_400}
