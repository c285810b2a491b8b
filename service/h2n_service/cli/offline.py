"""What `h2n simulate` and `h2n evaluate` read: files, and a server's log."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from h2n.errors import H2NError, InvalidInput
from h2n.evaluation.offpolicy import LoggedRound, Slot
from h2n.schema.contexts import join_context
from h2n.schema.items import Item
from h2n.schema.objectives import check_objective
from h2n.schema.records import Request
from h2n.schema.settings import EVENT_WEIGHTS
from h2n_service.cli.report import BAD_ROWS_SHOWN, say
from h2n_service.client import Round
from h2n_service.domain.placements import stored_rules
from h2n_service.files import BadRow, Dialect, ItemColumns, ItemReader, LogColumns, LogReader, LogRow
from h2n_service.files.events import EventReader, EventRow, events_in_log
from h2n_service.files.export import request_of
from h2n_service.files.interactions import open_log
from h2n_service.files.kinds import read_structure
from h2n_service.files.log import DESCRIPTIVE, item_from
from h2n_service.files.numbers import read_boolean
from h2n_service.files.reader import Reader
from h2n_service.files.rows import Doubt, counted
from h2n_service.files.variants import ItemRow

T = TypeVar("T")
_REQUEST_FIELDS = (
    "k",
    "only",
    "exclude",
    "categories",
    "seed_items",
    "relation",
    "base_scores",
    "placement",
    "earlier",
    "strategy",
)


def good_rows(path: Path, entries: Iterable[T | BadRow], skip_bad_rows: bool) -> Iterator[T]:
    bad = 0
    for entry in entries:
        if not isinstance(entry, BadRow):
            yield entry
            continue
        bad += 1
        if skip_bad_rows or bad <= BAD_ROWS_SHOWN:
            say(f"{path.name}, {entry}", problem=True)
    if bad and not skip_bad_rows:
        raise H2NError(f"{path} has {counted(bad, 'bad row')}. Correct the file, or pass --skip-bad-rows.")


def show_columns(path: Path, reader: Reader) -> None:
    say(f"{path.name}: {reader.table.description}", problem=True)
    for column, reading in reader.readings.items():
        say(f"  {column}: {reading}", problem=True)


def read_items(path: Path, columns: ItemColumns, skip_bad_rows: bool, names: str | None = None) -> list[Item]:
    try:
        reader = ItemReader(path, columns, Dialect(columns=names))
    except Doubt as doubt:
        if not doubt.takes_several:
            raise
        # These commands have no --active, and replay a past in which today's shelves play no part.
        reader = ItemReader(path, replace(columns, active=["none"]), Dialect(columns=names))
    show_columns(path, reader)
    rows: dict[str, ItemRow] = {}
    entries: list[ItemRow | BadRow] = [*reader.rows(), *reader.db.bad_rows()]
    for row in good_rows(path, entries, skip_bad_rows):
        try:
            rows[row.item.id] = reader.variants.merged(rows[row.item.id], row) if row.item.id in rows else row
        except InvalidInput:
            say(f"{path.name}, {reader.table.unit} {row.line}: it replaces an earlier row with its id.", problem=True)
            rows[row.item.id] = row
    return [row.item for row in rows.values()]


@dataclass(frozen=True)
class SimulatedFiles:
    """A team's log and catalogue, and how to read them."""

    log: Path
    log_columns: LogColumns
    items: Path | None
    item_columns: ItemColumns
    skip_bad_rows: bool
    log_names: str | None = None
    item_names: str | None = None
    type_map: Mapping[str, str] = field(default_factory=dict)

    def read_items(self) -> list[Item]:
        """The log replays the past, so what is sold out today still takes part."""
        items = read_items(self.items, self.item_columns, self.skip_bad_rows, self.item_names) if self.items else []
        return [replace(item, active=None, blocked=None) for item in items]

    def open_log(self) -> tuple[Reader, Iterable[LogRow | BadRow]]:
        """As `h2n import log` reads it. An event's reward is its type's weight, and 0 for a dislike or a return."""
        columns = open_log(self.log, Dialect(columns=self.log_names), self.log_columns.named)
        if (stated := events_in_log(columns, self.log_columns)) is None:
            log = LogReader(columns, self.log_columns)
            return log, log
        events = EventReader(columns, replace(stated, type_map=self.type_map))
        return events, map(_as_log_row, events)


def _as_log_row(row: EventRow | BadRow) -> LogRow | BadRow:
    if isinstance(row, BadRow):
        return row
    reward = max(EVENT_WEIGHTS.get(row.type, 0), 0)
    return LogRow(row.line, row.user_id, None, row.item_id, None, reward, row.time, None, None, None)


def say_unlisted(played: Sequence[Item], items: Iterable[Item], items_file: Path | None) -> None:
    listed = {item.id for item in items}
    if items_file and (missing := sum(item.id not in listed for item in played)):
        say(f"{missing:,} of the {len(played):,} items are not in {items_file.name}.", problem=True)


def served_round(served: Round) -> LoggedRound:
    slots = [
        Slot(Item(i.id, tuple(i.categories), i.features, vector=i.vector), i.probability, i.label, i.seen)
        for i in served.items
    ]
    request = _request(join_context(served.context, served.context_vector), served.user_id, request_of(served))
    holdout = served.variant == "holdout"
    return LoggedRound(
        request, slots, served.created_at, served.eligible, holdout, served.implicit, served.history_items
    )


def exported_file(folder: Path | None, name: str) -> Path | None:
    """The newest file of that name that `h2n export` wrote there."""
    files = folder.glob(f"{name}.*") if folder is not None and folder.is_dir() else ()
    return max(files, key=lambda file: file.stat().st_mtime, default=None)


def read_log(source: Path, columns: LogColumns, items: Iterable[Item], skip_bad_rows: bool) -> list[LoggedRound]:
    """Oldest first. The rows of an export join into their rounds; in any other log each row is a round."""
    path = exported_file(source, "log") or source
    if path.is_dir():
        raise H2NError(f"{path} holds no log from `h2n export`. Name the log file itself.")
    reader, catalogue = LogReader(path, columns), {item.id: item for item in items}
    if not reader.exported:
        show_columns(path, reader)

    def paired() -> Iterator[tuple[LogRow, Mapping[str, Any]] | BadRow]:
        if not reader.exported:
            yield from (entry if isinstance(entry, BadRow) else (entry, {}) for entry in reader)
            return
        described = [name for name in DESCRIPTIVE if name in reader.table.columns]
        cells = {
            line: dict(zip(described, row, strict=True))
            for batch in reader.table.batches(described)
            for line, *row in zip(batch.lines, *batch.cells.values(), strict=True)
        }
        yield from (entry if isinstance(entry, BadRow) else (entry, cells[entry.line]) for entry in reader)

    rows = good_rows(path, paired(), skip_bad_rows)
    groups = groupby(rows, key=lambda pair: pair[1].get("round_id") or object())
    rounds = [_file_round(list(group), catalogue) for _, group in groups]
    if all(logged.time is not None for logged in rounds):
        rounds.sort(key=lambda logged: logged.time or 0.0)
    return rounds


def between(log: list[LoggedRound], since: float | None, until: float | None) -> list[LoggedRound]:
    if since is None and until is None:
        return log
    if any(logged.time is None for logged in log):
        raise H2NError("--since and --until need a time on every row of the log.")
    start, end = -math.inf if since is None else since, math.inf if until is None else until
    return [logged for logged in log if start <= (logged.time or 0.0) < end]


def _file_round(rows: list[tuple[LogRow, Mapping[str, Any]]], catalogue: Mapping[str, Item]) -> LoggedRound:
    first, first_cells = rows[0]
    try:
        asked = {"k": len(rows), **(read_structure(first_cells.get("request")) or {})}
        request = _request(join_context(first.context, first.context_vector), first.user_id, asked)
        slots = [
            Slot(
                row.item or catalogue.get(row.item_id) or Item(row.item_id),
                row.probability,
                row.reward,
                read_boolean(cells.get("seen")) is not False,
            )
            for row, cells in rows
        ]
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidInput(f"line {first.line}", f"is not as `h2n export` wrote it: {error}") from error
    holdout = first_cells.get("variant") == "holdout"
    eligible, history_items = asked.get("eligible"), asked.get("history_items")
    return LoggedRound(request, slots, first.time, eligible, holdout, bool(first.implicit), history_items)


def _request(context: Any, user_id: str | None, asked: Mapping[str, Any]) -> Request:
    """Without its `baseline`: a round that was served one is the holdout's, and in any other it played no part."""
    listed = asked.get("candidates")
    candidates = None if listed is None else [item_from(item, "candidates") for item in listed]
    fields = {name: asked[name] for name in _REQUEST_FIELDS if asked.get(name) is not None}
    rules = stored_rules(asked)
    return Request(
        context,
        user_id,
        candidates=candidates,
        rules=rules,
        objective=check_objective(asked.get("objective")),
        **fields,
    )
