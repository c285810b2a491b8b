"""`h2n export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from h2n.errors import H2NError
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, BanditName, Url, connect, read_time


def export(
    folder: Annotated[Path, typer.Argument(help="Where to write items, log and events.")] = Path("h2n-export"),
    file_format: Annotated[
        Literal["jsonl", "csv", "jsonl.gz", "csv.gz"], typer.Option("--format", help="csv opens in a spreadsheet.")
    ] = "jsonl",
    only: Annotated[Literal["items", "log", "events"] | None, typer.Option(help="Write only this one.")] = None,
    since: Annotated[str | None, typer.Option(help="Rows from this time on: ISO 8601 or Unix seconds.")] = None,
    until: Annotated[str | None, typer.Option(help="Rows before this time.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Write the catalogue, the log and the events as files that `h2n import` reads back."""
    from h2n_common.tables import EVENT_FIELDS
    from h2n_service.cli.report import say, tracked
    from h2n_service.files.export import (
        ITEM_COLUMNS,
        event_rows,
        item_rows,
        log_rows,
        without_outdated_vectors,
        write_rows,
    )
    from h2n_service.files.log import EXPORTED
    from h2n_service.files.rows import counted

    start, end = read_time(since, "--since"), read_time(until, "--until")
    paths = {name: folder / f"{name}.{file_format}" for name in ([only] if only else ["items", "log", "events"])}
    if not force and (existing := [str(path) for path in paths.values() if path.exists()]):
        raise H2NError(f"{' and '.join(existing)} would be replaced. Choose another folder, or pass --force.")
    with connect(url, bandit, admin_key) as client:
        stats, lengths = client.stats(), client.info().vector_lengths
        events = tracked("Events", client.events(), stats.events)
        rounds = tracked("Log", client.log(since=start, until=end), stats.rounds + stats.imported)
        contents = {
            "items": (ITEM_COLUMNS, item_rows(tracked("Items", client.items(), stats.items)), "item"),
            "log": (EXPORTED, log_rows(rounds), "row"),
            "events": (tuple(EVENT_FIELDS), event_rows(events, start, end), "event"),
        }
        for name, path in paths.items():
            columns, rows, noun = contents[name]
            try:
                folder.mkdir(parents=True, exist_ok=True)
                count = write_rows(path, columns, (without_outdated_vectors(row, lengths) for row in rows))
            except OSError as error:
                raise H2NError(f"Cannot write {path}: {error.strerror}.") from error
            say(f"Wrote {counted(count, noun)} to {path}.")
