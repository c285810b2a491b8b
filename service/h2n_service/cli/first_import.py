"""`h2n import FILE...`: tells which file is which, imports each, and shows what a customer and a product now get."""

import io
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from h2n.errors import H2NError
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, BanditName, Url, connect

if TYPE_CHECKING:
    from h2n_service.client import Client

_SHOWN, _USERS_LOOKED_AT = 5, 1000


def import_files(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="A catalogue, and what users did.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read and check them, and change nothing.")] = False,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Import the other rows.")] = False,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Import a catalogue and what users did, in any order. For a flag about one file, import that file alone."""
    shared = ["--url", url] * (url != DEFAULT_URL) + ["--bandit", bandit] * (bandit != "default")
    shared += ["--skip-bad-rows"] * skip_bad_rows + (["--admin-key", admin_key] if admin_key else [])
    commands = sorted(([_kind_of(file), str(file), *shared] for file in files), key=lambda each: each[0] != "items")
    if commands[0][0] == "events" and not dry_run:
        with connect(url, bandit, admin_key) as client:
            if not client.stats().items:  # with no catalogue at all, nothing could be recommended
                commands = [[*each, *["--add-items"] * (each[0] == "events")] for each in commands]
    group: Any = context.parent and context.parent.command
    # The later files are checked first, so that a bad one leaves nothing stored.
    with redirect_stdout(io.StringIO()):
        commands[1:] = [each if dry_run else group.run(context.parent, each, ["--dry-run"]) for each in commands[1:]]
    for command in commands:
        last = ["--wait" if command is commands[-1] else "--no-wait"] * (command[0] != "items")
        group.run(context.parent, command, ["--dry-run"] if dry_run else last)
        typer.echo()
    if not dry_run:
        with connect(url, bandit, admin_key) as client:
            _show_examples(client)


def _kind_of(file: Path) -> str:
    """A catalogue has no users."""
    from h2n_common.roles import BASKET, EMAIL, ITEM, REWARD, USER, VISITOR
    from h2n_service.files import Dialect, UnreadableFile
    from h2n_service.files.columns import Columns
    from h2n_service.files.items import USUAL_NAMES

    try:
        columns = Columns(file, Dialect(), [*USUAL_NAMES, *ITEM.tiers, *USER.tiers])
    except UnreadableFile as error:
        raise H2NError(f"{file}: {error} For a flag, use `h2n import items` or `h2n import events`.") from error
    users = columns.named(*USER.tiers, *VISITOR.tiers, *BASKET.tiers, "lineitemsku")
    items = columns.named(*ITEM.tiers, "id")
    # A listing may name its seller, but then has each item once, with a title or a category.
    is_listing = any(map(columns.is_unique, items)) and columns.named("title name category categories")
    is_of_orders = columns.named(*BASKET.tiers, "lineitemsku eventtype event eventname")
    if not (users or columns.named(*EMAIL.tiers)) or (is_listing and not is_of_orders):
        return "items"
    return "log" if columns.named(*REWARD.tiers) else "events"


def _show_examples(client: "Client") -> None:
    from h2n_service.cli.report import say

    def named(item_id: str, attributes: Any) -> str:
        title = (attributes or {}).get("title")
        return f"{title} ({item_id})" if title else item_id

    def show(heading: str, **request: Any) -> list[tuple[str, str]]:
        items = client.recommend(k=_SHOWN, preview=True, return_attributes=["title"], **request).items
        found = [(item.id, named(item.id, item.attributes)) for item in items]
        for line in [heading, *(f"  {name}" for _, name in found)] if found and heading else ():
            say(line)
        return found

    if not client.stats().items:
        return
    # One like most: the busiest is often a reseller or a crawler.
    users = sorted(islice(client.users(), _USERS_LOOKED_AT), key=lambda user: user.events)
    if users:
        user = users[len(users) * 3 // 4].id
        took = [entry.item_id for entry in client.user(user).history if entry.weight > 0]
        show(f"The user {user} took, among others:", only=took[:_SHOWN])
        show("They now get:", user_id=user)
    for item_id, name in show("", strategy="trending")[:1]:
        show(f"Beside {name} go:", seed_items=[item_id])
