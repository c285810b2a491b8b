"""`h2n simulate`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from h2n.errors import H2NError
from h2n_service.cli.imports import read_type_map

if TYPE_CHECKING:
    from h2n.evaluation import Dataset, Simulation
    from h2n.evaluation.event_log import EventLog
    from h2n.evaluation.own_log.comparison import Comparison as OwnLogComparison
    from h2n.evaluation.replay.comparison import Comparison as ReplayComparison
    from h2n.evaluation.standings import Standings
    from h2n_service.cli.offline import SimulatedFiles

FILES = "Your own files (columns are detected if left out)"
OWN_LOG = "With --protocol replay or own-log (what is left out follows from the log)"
Protocol = Literal["replay", "own-log", "paper"]
PAPER_OPTIONS = ("rounds", "candidates", "delay", "click_scale", "max_items")
EVENT_OPTIONS = ("future_share", "future_days", "repeats", "time")
VARIANTS = {"paper": ("plain", "rotated", "raw"), "own-log": ("plain", "shuffled", "shifted"), "replay": ("plain",)}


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
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Argument(help="A ratings or purchases file, or a folder of MovieLens, groceries, Yelp or Amazon data."),
    ],
    protocol: Annotated[
        Protocol | None,
        typer.Option(
            help="Replay the log in time; learn from each user's past and find their future; or start cold with SVD "
            "vectors. Default: replay if the log has times, and otherwise paper."
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="Repeat it to compare: h2n, h2n:alpha=0.3, trending, most-popular, ... or all."),
    ] = None,
    variant: Annotated[
        Literal["plain", "rotated", "raw", "shuffled", "shifted"],
        typer.Option(
            help="SVD vectors, the same rotated, or raw JSON and ids. "
            "For own-log: plain, times shuffled, or half of the categories shifted to never pay."
        ),
    ] = "plain",
    rounds: Annotated[int, typer.Option(min=1, help="Rounds in each run.")] = 10_000,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each policy.")] = 3,
    first_seed: Annotated[int, typer.Option(min=0, help="Tune on other seeds than those you report.")] = 0,
    candidates: Annotated[int | None, typer.Option(min=2, help="Items offered in a round. Usually 1,000.")] = None,
    delay: Annotated[int, typer.Option(min=0, help="Rounds that pass before a reward arrives.")] = 0,
    click_scale: Annotated[
        float | None, typer.Option(help="Turn a reward into a click, with chance reward times this.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for results.md, results.json and the plot.")] = Path("results"),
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
    names: Annotated[str | None, column("Names for a log without a header.", "--columns", metavar="A,B,C")] = None,
    items_columns: Annotated[str | None, column("Names for --items without a header.", metavar="A,B,C")] = None,
    type_map: Annotated[str | None, column("The type of event for each word.", metavar="read=view,star=like")] = None,
    time: Annotated[
        str | None, typer.Option(help="The event's time.", metavar="COLUMN", rich_help_panel=OWN_LOG)
    ] = None,
    future_share: Annotated[
        float | None,
        typer.Option(help="The future is this last share of the log, or of each user.", rich_help_panel=OWN_LOG),
    ] = None,
    future_days: Annotated[
        float | None, typer.Option(help="The future is this many last days of the log.", rich_help_panel=OWN_LOG)
    ] = None,
    repeats: Annotated[
        bool | None,
        typer.Option("--repeats/--no-repeats", help="Whether taking an item again counts.", rich_help_panel=OWN_LOG),
    ] = None,
) -> None:
    """Play policies side by side on real ratings or purchases, and write a table, JSON and plots."""
    from h2n import evaluation
    from h2n_service.cli.offline import SimulatedFiles
    from h2n_service.cli.report import progress, say
    from h2n_service.files import ItemColumns, LogColumns

    log_columns = LogColumns(item, user, reward, time, positives=positives)
    item_columns = ItemColumns(id_column, category or (), path or ())
    files = SimulatedFiles(
        data,
        log_columns,
        items_file,
        item_columns,
        skip_bad_rows,
        names,
        items_columns,
        read_type_map([type_map] if type_map else ()),
    )
    plain = SimulatedFiles(data, LogColumns(), None, ItemColumns(), skip_bad_rows)
    if data.is_dir() and (max_items != 2000 or files != plain):
        raise H2NError(f"{data} is a folder, but --items, --max-items and the column options are for a ratings file.")
    protocol = protocol or _usual_protocol(context, files, policy or (), variant)
    _refuse_other_protocols(context, protocol, variant)
    if protocol != "paper":
        from h2n.evaluation.event_folders import read_folder
        from h2n_service.cli.event_log import read_events

        is_replay = protocol == "replay"
        log = read_folder(data, keeps_rare=is_replay) if data.is_dir() else read_events(files, keeps_rare=is_replay)
        future, chosen_seeds = (future_share, future_days, repeats), range(first_seed, first_seed + seeds)
        comparison = _comparison(log, is_replay, future, variant, policy, chosen_seeds)
        _make_folder(out)
        for note in comparison.notes:
            say(note, problem=True)
        with progress("Simulating") as advance:
            standings = comparison.run(advance)
        _report(standings, out)
        return
    dataset = evaluation.read_dataset(data) if data.is_dir() else _read_files(files, max_items)
    _make_folder(out)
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
    _report(results, out)


def _given(context: typer.Context, names: Iterable[str]) -> list[str]:
    return [name for name in names if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"]


def _usual_protocol(context: typer.Context, files: "SimulatedFiles", policies: Sequence[str], variant: str) -> Protocol:
    """The replay for a log with times, unless the command asks for something that only the paper's protocol has."""
    from h2n.evaluation.event_folders import has_events
    from h2n.evaluation.replay.comparison import POLICIES
    from h2n.evaluation.specs import parse_policy
    from h2n_service.cli.event_log import has_times

    is_other = any(parse_policy(spec)[0] not in (*POLICIES, "all") for spec in policies)
    if is_other or variant != "plain" or _given(context, PAPER_OPTIONS):
        return "paper"
    is_timed = has_events(files.log) if files.log.is_dir() else has_times(files)
    return "replay" if is_timed or _given(context, EVENT_OPTIONS) else "paper"


def _refuse_other_protocols(context: typer.Context, protocol: str, variant: str) -> None:
    if variant not in VARIANTS[protocol]:
        other = next(name for name, variants in VARIANTS.items() if variant in variants)
        raise H2NError(
            f"--variant {variant} is for --protocol {other}; {protocol} has {', '.join(VARIANTS[protocol])}."
        )
    other, options = ("own-log or replay", EVENT_OPTIONS) if protocol == "paper" else ("paper", PAPER_OPTIONS)
    for name in _given(context, options):
        flag = "no-repeats" if context.params[name] is False else name.replace("_", "-")
        raise H2NError(f"--{flag} is for --protocol {other}, and does not apply to {protocol}.")


def _comparison(
    log: "EventLog",
    is_replay: bool,
    future: tuple[float | None, float | None, bool | None],
    variant: str,
    policies: Sequence[str] | None,
    seeds: Sequence[int],
) -> "OwnLogComparison | ReplayComparison":
    from h2n.evaluation.own_log.comparison import Comparison as OwnLogComparison
    from h2n.evaluation.own_log.split import choose_rules
    from h2n.evaluation.own_log.study import Study
    from h2n.evaluation.replay.comparison import Comparison as ReplayComparison
    from h2n.evaluation.replay.steps import replay_of

    if is_replay:
        return ReplayComparison(replay_of(log, *future), policies, seeds)
    return OwnLogComparison(Study(log, choose_rules(log, *future), variant), policies, seeds)


def _make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise H2NError(f"Cannot write to {out}: {error.strerror}.") from error


def _report(results: "Simulation | Standings", out: Path) -> None:
    from h2n_service.cli.report import say

    for line in results.table().splitlines():
        say(line)
    written = results.save(out)
    say(f"Wrote {', '.join(map(str, written))}.", problem=True)
    if not any(file.suffix == ".png" for file in written):
        say("For plots: pip install 'h2n-bandit[plot]'", problem=True)


def _read_files(files: "SimulatedFiles", max_items: int) -> "Dataset":
    from h2n.evaluation import Dataset
    from h2n_service.cli.offline import good_rows, say_unlisted, show_columns
    from h2n_service.cli.report import say
    from h2n_service.files import BadRow, LogReader, LogRow

    def checked(row: LogRow | BadRow) -> LogRow | BadRow:
        if isinstance(row, LogRow) and row.user_id is None:
            return BadRow(row.line, "the row has no user; name the column with --user", reader.table.unit)
        if isinstance(row, LogRow) and (row.reward or 0) < 0:
            return BadRow(row.line, "a rating must be 0 or more, since an unrated item earns 0", reader.table.unit)
        return row

    (reader, read), items = files.open_log(), files.read_items()
    is_rated = not isinstance(reader, LogReader) or reader.reward_column
    rows = (
        (row.user_id, row.item_id, row.reward or 0 if is_rated else 1)
        for row in good_rows(files.log, map(checked, read), files.skip_bad_rows)
    )
    show_columns(files.log, reader)
    say("A simulation uses only the user, the item and the rating.", problem=True)
    dataset = Dataset.from_rows(rows, items, name=files.log.name, max_items=max_items)
    say_unlisted(dataset.items, items, files.items)
    return dataset
