"""`h2n import items`, `events` and `log`: their options. The work is in `transfer`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import typer

from h2n_service.cli.asking import FILES, ImportGroup
from h2n_service.cli.first_import import import_files
from h2n_service.cli.remote import DEFAULT_URL, AdminKey, BanditName, Url

T = TypeVar("T")
_FORM = "How the file is written (detected if left out)"

app = typer.Typer(
    cls=ImportGroup,
    help="Load a catalogue, events or an old log into a running server. `h2n import FILE...` runs the command `files`.",
    no_args_is_help=True,
)
app.command(FILES)(import_files)


def _column(help_text: str, *flag: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(*flag, help=help_text, metavar=metavar, rich_help_panel="Columns (detected if left out)")


def _spelling(help_text: str, **more: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel=_FORM, **more)


def _rewards(help_text: str, *flag: str, **more: Any) -> Any:
    return typer.Option(*flag, help=help_text, rich_help_panel="Rewards", **more)


_WAIT = "Wait until recommendations use the file."

File = Annotated[
    str, typer.Argument(help="CSV, TSV, Excel, JSON, an XML feed or Parquet, packed or not. - is standard input.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Read and check the whole file, and change nothing.")]
SkipBadRows = Annotated[bool, typer.Option("--skip-bad-rows", help="List the bad rows and import the others.")]
Source = Annotated[str, typer.Option(help="A name that keeps these rows apart from equal rows of other files.")]
ItemColumn = Annotated[str | None, _column("The item's id.")]
UserColumn = Annotated[str | None, _column("The user's id.")]
TimeColumn = Annotated[str | None, _column("When it happened, or none.")]
KeyColumn = Annotated[str | None, _column("An id of each row, by which it is known when imported again.")]
TypeMap = Annotated[list[str] | None, _column("The type of event for each word.", metavar="read=view,star=like")]
SkipTypes = Annotated[list[str] | None, _column("Types of event to leave out.", metavar="TYPES")]
Ignore = Annotated[list[str] | None, _column("Columns to leave out.", metavar="COLUMNS")]
Text = Annotated[
    list[str] | None, _column("Columns to read as text, though they look like numbers.", metavar="COLUMNS")
]
Number = Annotated[list[str] | None, _column("Columns to read as numbers.", metavar="COLUMNS")]
Encoding = Annotated[str | None, _spelling("Such as utf-8, cp1251 or shift_jis.")]
Delimiter = Annotated[str | None, _spelling("The character between cells, ::, or the word tab.")]
HeaderLine = Annotated[int | None, _spelling("The line that names the columns.", min=1)]
ColumnNames = Annotated[
    str | None,
    typer.Option("--columns", help="Names for a file without a header.", metavar="A,B,C", rich_help_panel=_FORM),
]
DecimalMark = Annotated[Literal["point", "comma"] | None, _spelling("The decimal mark.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, _spelling("How to read 01/02/2031.")]
Sheet = Annotated[str | None, _spelling("The sheet of a workbook.")]
Timezone = Annotated[str, _spelling("The zone of times that name none, such as Europe/Berlin.")]


@app.command()
def items(
    file: File,
    dry_run: DryRun = False,
    skip_bad_rows: SkipBadRows = False,
    sync: Annotated[bool, typer.Option("--sync", help="Also remove the items that the file does not list.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --sync remove over a fifth of the catalogue.")] = False,
    replace_items: Annotated[
        bool, typer.Option("--replace", help="Also clear the fields and keys that the file has no column for.")
    ] = False,
    id_column: Annotated[str | None, _column("The item's id.", "--id")] = None,
    category: Annotated[list[str] | None, _column("Columns that each hold categories.", metavar="COLUMNS")] = None,
    path: Annotated[list[str] | None, _column("Columns that form a path, top level first.", metavar="A,B,C")] = None,
    separator: Annotated[str | None, _column("What separates several categories in a cell.", metavar="TEXT")] = None,
    level_separator: Annotated[
        str | None, _column("What separates levels in a cell, if not >.", metavar="TEXT")
    ] = None,
    active: Annotated[
        list[str] | None, _column("The only columns that say whether an item is on offer, or none.", metavar="COLUMNS")
    ] = None,
    active_map: Annotated[
        list[str] | None, _column("Whether each word of a status means active.", metavar="new=yes,review=no")
    ] = None,
    expires_at: Annotated[str | None, _column("When the item stops being recommended.")] = None,
    features: Annotated[list[str] | None, _column("The only columns to use as features.", metavar="COLUMNS")] = None,
    attributes: Annotated[
        list[str] | None, _column("Columns for rules and display, which are not learned.", metavar="COLUMNS")
    ] = None,
    vector: Annotated[str | None, _column("An embedding to keep beside the features.")] = None,
    ignore: Ignore = None,
    text: Text = None,
    number: Number = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    header_line: HeaderLine = None,
    names: ColumnNames = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    timezone: Timezone = "UTC",
    sheet: Sheet = None,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Add or update the items of a catalogue file. Columns with no other role become features."""
    from h2n_service.cli import transfer
    from h2n_service.files import Dialect, ItemColumns, ItemReader

    if force and not sync:
        raise typer.BadParameter("it applies only to --sync", param_hint="--force")
    columns = ItemColumns(
        id=id_column,
        category=category or (),
        path=path or (),
        separator=separator,
        level_separator=level_separator,
        active=active or (),
        expires_at=expires_at,
        features=features or (),
        ignore=ignore or (),
        text=text or (),
        number=number or (),
        vector=vector,
        attributes=attributes or (),
        active_map=read_mapping(active_map, _yes_or_no, "--active-map", "new=yes,review=no"),
    )
    reader = ItemReader(
        file, columns, Dialect(encoding, delimiter, header_line, decimal, dates, timezone, names, sheet)
    )
    plan = transfer.ImportPlan(file, url, bandit, admin_key, dry_run, skip_bad_rows)
    transfer.import_items(plan, reader, sync=sync, force=force, replace=replace_items)


@app.command()
def events(
    file: File,
    dry_run: DryRun = False,
    skip_bad_rows: SkipBadRows = False,
    wait: Annotated[bool, typer.Option(help=_WAIT)] = True,
    add_items: Annotated[bool, typer.Option("--add-items", help="Add the items that the catalogue lacks.")] = False,
    source: Source = "",
    item: ItemColumn = None,
    user: UserColumn = None,
    time: TimeColumn = None,
    event_type: Annotated[
        str | None, _column("The type of every row, such as view, or the column of types.", "--type", metavar="NAME")
    ] = None,
    type_map: TypeMap = None,
    skip_types: SkipTypes = None,
    basket: Annotated[str | None, _column("The id of the order or basket.")] = None,
    value: Annotated[str | None, _column("What the line was worth.")] = None,
    key: KeyColumn = None,
    ignore: Ignore = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    header_line: HeaderLine = None,
    names: ColumnNames = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    timezone: Timezone = "UTC",
    sheet: Sheet = None,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Add what users did to their histories. An event counts once, however often it is imported."""
    from h2n_service.cli import transfer
    from h2n_service.files import Dialect
    from h2n_service.files.events import EventColumns
    from h2n_service.files.interactions import open_log

    renamed = read_type_map(type_map)
    stated = EventColumns(item, user, time, key, basket, event_type, renamed, ignore or (), value, _listed(skip_types))
    opened = open_log(
        file, Dialect(encoding, delimiter, header_line, decimal, dates, timezone, names, sheet), stated.named
    )
    plan = transfer.ImportPlan(file, url, bandit, admin_key, dry_run, skip_bad_rows, wait)
    transfer.import_events(plan, opened, stated, source, add_items)


@app.command()
def log(
    file: File,
    dry_run: DryRun = False,
    skip_bad_rows: SkipBadRows = False,
    wait: Annotated[
        bool | None, typer.Option(help=f"{_WAIT} By default it does for a file of events, and not for rewards.")
    ] = None,
    source: Source = "",
    item: ItemColumn = None,
    user: UserColumn = None,
    reward: Annotated[str | None, _column("The reward.")] = None,
    time: TimeColumn = None,
    probability: Annotated[str | None, _column("The chance that the item had of being shown.")] = None,
    key: KeyColumn = None,
    type_map: TypeMap = None,
    skip_types: SkipTypes = None,
    context: Annotated[list[str] | None, _column("The only columns to use as context.", metavar="COLUMNS")] = None,
    ignore: Ignore = None,
    text: Text = None,
    number: Number = None,
    positives: Annotated[
        bool | None, _rewards("The log lists only successes, such as purchases.", "--positives/--no-positives")
    ] = None,
    reward_scale: Annotated[
        str | None, _rewards("The file's range of rewards, which is mapped onto the bandit's.", metavar="LOW,HIGH")
    ] = None,
    reward_map: Annotated[str | None, _rewards("The reward for each word.", metavar="view=0,click=1")] = None,
    empty_reward: Annotated[float | None, _rewards("The reward that an empty cell stands for.")] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    header_line: HeaderLine = None,
    names: ColumnNames = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    timezone: Timezone = "UTC",
    sheet: Sheet = None,
    url: Url = DEFAULT_URL,
    bandit: BanditName = "default",
    admin_key: AdminKey = None,
) -> None:
    """Warm-start from past interactions, each learned once. A file with types and no rewards is read as events."""
    from h2n_service.cli import transfer
    from h2n_service.files import Dialect, LogColumns, LogReader
    from h2n_service.files.events import events_in_log
    from h2n_service.files.interactions import open_log

    scale = _range(reward_scale) if reward_scale else None
    columns = LogColumns(
        item=item,
        user=user,
        reward=reward,
        time=time,
        probability=probability,
        key=key,
        positives=bool(positives),
        reward_map=read_mapping([reward_map] if reward_map else (), float, "--reward-map", "view=0,click=0.2,buy=1"),
        empty_reward=empty_reward,
        context=context or (),
        ignore=ignore or (),
        text=text or (),
        number=number or (),
    )
    opened = open_log(
        file, Dialect(encoding, delimiter, header_line, decimal, dates, timezone, names, sheet), columns.named
    )
    as_events = None if scale or positives is False else events_in_log(opened, columns)
    waits = as_events is not None if wait is None else wait
    plan = transfer.ImportPlan(file, url, bandit, admin_key, dry_run, skip_bad_rows, waits)
    if as_events:
        opened.notes.append(
            "The file has events of several kinds and no rewards, so it is read as by `h2n import events`."
        )
        transfer.import_events(
            plan, opened, replace(as_events, type_map=read_type_map(type_map), skip_types=_listed(skip_types)), source
        )
    else:
        transfer.import_log(plan, LogReader(opened, columns), reward_scale=scale, positives=positives, source=source)


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = 0.0
    if not -math.inf < low < high < math.inf:
        raise typer.BadParameter("give the lowest and the highest reward, such as 0,5", param_hint="--reward-scale")
    return low, high


def _yes_or_no(text: str) -> bool:
    from h2n_service.files.numbers import read_boolean

    if (answer := {"active": True, "inactive": False}.get(text.strip().lower())) is None:
        answer = read_boolean(text)
    if answer is None:
        raise ValueError(text)
    return answer


def _listed(texts: Sequence[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",")]


def read_type_map(text: Sequence[str] | None) -> dict[str, str]:
    return read_mapping(text, str.strip, "--type-map", "read=view,star=like")


def read_mapping(text: Sequence[str] | None, read: Callable[[str], T], flag: str, example: str) -> dict[str, T]:
    pairs = (pair.rsplit("=", 1) for pair in _listed(text))
    try:
        return {name.strip(): read(value) for name, value in pairs}
    except ValueError:
        raise typer.BadParameter(f"give pairs such as {example}", param_hint=flag) from None
