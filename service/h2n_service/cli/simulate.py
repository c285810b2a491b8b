"""`h2n simulate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from h2n.errors import H2NError

if TYPE_CHECKING:
    from h2n.evaluation import Dataset
    from h2n_service.files import ItemColumns, LogColumns

FILES = "Your own files (columns are detected if left out)"


def column(help_text: str, *flag: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(*flag, help=help_text, metavar=metavar, rich_help_panel=FILES)


ItemsFile = Annotated[Path | None, column("The catalogue, read as `h2n import items` does.", "--items", metavar="FILE")]
UserColumn = Annotated[str | None, column("The user's id.")]
ItemColumn = Annotated[str | None, column("The item's id.")]
RewardColumn = Annotated[str | None, column("The rating or reward.")]
IdColumn = Annotated[str | None, column("In --items: the item's id.", "--id")]
CategoryColumns = Annotated[list[str] | None, column("In --items: columns that hold categories.", metavar="COLUMNS")]
PathColumns = Annotated[list[str] | None, column("In --items: columns that form a path.", metavar="A,B,C")]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="List the bad rows and use the others.", rich_help_panel=FILES)
]


def simulate(
    data: Annotated[
        Path,
        typer.Argument(help="A ratings or purchases file, or a folder of MovieLens, groceries, Yelp or Amazon data."),
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it to compare: h2n, h2n:alpha=0.3, vowpal-wabbit, most-popular, ... or all."),
    ] = None,
    variant: Annotated[
        Literal["plain", "rotated", "raw"], typer.Option(help="SVD vectors, the same rotated, or raw JSON and ids.")
    ] = "plain",
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in each run.")] = 10_000,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each policy.")] = 3,
    first_seed: Annotated[int, typer.Option(min=0, help="Tune on other seeds than those you report.")] = 0,
    candidates: Annotated[int | None, typer.Option(min=2, help="Items offered in a round. Usually 1,000.")] = None,
    delay: Annotated[int, typer.Option(min=0, help="Rounds that pass before a reward arrives.")] = 0,
    click_scale: Annotated[
        float | None, typer.Option(help="Turn a reward into a click, with chance reward times this.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for results.md, results.json and regret.png.")] = Path(
        "results"
    ),
    items_file: ItemsFile = None,
    max_items: Annotated[
        int, typer.Option(min=2, help="Keep this many of the most-rated items.", rich_help_panel=FILES)
    ] = 2000,
    user: UserColumn = None,
    item: ItemColumn = None,
    reward: RewardColumn = None,
    positives: Annotated[
        bool, typer.Option("--positives", help="Every row is a success, such as a purchase.", rich_help_panel=FILES)
    ] = False,
    id_column: IdColumn = None,
    category: CategoryColumns = None,
    path: PathColumns = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Play policies side by side on real ratings or purchases, and write a table, JSON and plots."""
    from h2n import evaluation
    from h2n_service.cli.report import progress, say
    from h2n_service.files import ItemColumns, LogColumns

    log_columns = LogColumns(item, user, reward, positives=positives)
    item_columns = ItemColumns(id_column, category or (), path or ())
    if not data.is_dir():
        dataset = _read_files(data, log_columns, items_file, item_columns, max_items, skip_bad_rows)
    elif items_file or max_items != 2000 or (log_columns, item_columns) != (LogColumns(), ItemColumns()):
        raise H2NError(f"{data} is a folder, but --items, --max-items and the column options are for a ratings file.")
    else:
        dataset = evaluation.read_dataset(data)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise H2NError(f"Cannot write to {out}: {error.strerror}.") from error
    say(str(dataset), problem=True)
    with progress("Simulating") as advance:
        results = evaluation.simulate(
            replace(dataset, candidates=candidates) if candidates else dataset,
            policy,
            variant=variant,
            rounds=rounds,
            seeds=range(first_seed, first_seed + seeds),
            delay=delay,
            click_scale=click_scale,
            progress=lambda _, played, total: advance(played / total),
        )
    for line in results.table().splitlines():
        say(line)
    written = results.save(out)
    say(f"Wrote {', '.join(map(str, written))}.", problem=True)
    if not any(file.suffix == ".png" for file in written):
        say("For plots: pip install 'h2n-bandit[plot]'", problem=True)


def _read_files(
    file: Path,
    columns: "LogColumns",
    items_file: Path | None,
    item_columns: "ItemColumns",
    max_items: int,
    skip_bad_rows: bool,
) -> "Dataset":
    from h2n.evaluation import Dataset
    from h2n_service.cli.offline import good_rows, read_items, show_columns
    from h2n_service.cli.report import say
    from h2n_service.files import BadRow, LogReader, LogRow

    def checked(row: LogRow | BadRow) -> LogRow | BadRow:
        if isinstance(row, LogRow) and row.user_id is None:
            return BadRow(row.line, "the row has no user; name the column with --user", reader.table.unit)
        if isinstance(row, LogRow) and (row.reward or 0) < 0:
            return BadRow(row.line, "a rating must be 0 or more, since an unrated item earns 0", reader.table.unit)
        return row

    reader = LogReader(file, columns)
    items = read_items(items_file, item_columns, skip_bad_rows) if items_file else []
    rows = (
        (row.user_id, row.item_id, row.reward or 0 if reader.reward_column else 1)
        for row in good_rows(file, map(checked, reader), skip_bad_rows)
    )
    show_columns(file, reader)
    say("A simulation uses only the user, the item and the rating.", problem=True)
    dataset = Dataset.from_rows(rows, items, name=file.name, max_items=max_items)
    listed = {item.id for item in items}
    if items_file and (missing := sum(item.id not in listed for item in dataset.items)):
        say(f"{missing:,} of the {len(dataset.items):,} items are not in {items_file.name}.", problem=True)
    return dataset
