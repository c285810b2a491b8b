"""An import, step by step: check the whole file, say how it was read, and only then change the server."""

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass

from h2n.errors import H2NError
from h2n.schema.items import DESCRIPTIVE_FIELDS
from h2n.schema.settings import EVENT_WEIGHTS
from h2n_service.cli import remote
from h2n_service.cli.bulk_client import BulkClient, ColumnBatch
from h2n_service.cli.report import describe, progress, say, settle_bad_rows, skipped, tracked
from h2n_service.cli.waiting import wait_until_ready
from h2n_service.client import BanditInfo, Client, ClientError, NoAnswer
from h2n_service.files import ItemReader, LogReader
from h2n_service.files.columns import Columns
from h2n_service.files.events import EventColumns, EventReader
from h2n_service.files.rows import Doubt, counted, shown
from h2n_service.files.staged_events import StagedEvents
from h2n_service.files.staged_interactions import StagedInteractions
from h2n_service.files.staged_log import LogOptions, Range, StagedLog
from h2n_service.files.staging import Comparison, Staged, StagedItems
from h2n_service.files.variants import GROUPED

MAX_SYNC_SHARE = 0.2
DRY_RUN = "Dry run: nothing was changed."


@dataclass(frozen=True)
class ImportPlan:
    file: str
    url: str
    bandit: str
    admin_key: str | None
    dry_run: bool
    skip_bad_rows: bool
    wait: bool = False

    def connect(self) -> AbstractContextManager[BulkClient]:
        return remote.connect(self.url, self.bandit, self.admin_key)


def import_items(plan: ImportPlan, reader: ItemReader, *, sync: bool, force: bool, replace: bool) -> None:
    with plan.connect() as client:
        if not plan.dry_run:
            client.info()  # a wrong address, key or name should not wait for a long file
        with progress("Reading") as advance:
            staged = StagedItems(reader, advance)
        describe(plan.file, reader, staged)
        settle_bad_rows(staged, plan.skip_bad_rows)
        compared = staged.compare(client.items() if sync or (staged.has_aliases and not plan.dry_run) else ())
        gone = _unlisted(compared, staged, force) if sync else []
        items, removed = counted(staged.count, "item"), counted(len(gone), "item")
        if plan.dry_run:
            say(f"Would import {items}{f' and remove {removed}' if sync else ''}.{skipped(staged)} {DRY_RUN}")
            return
        with _resumable():
            cleared = DESCRIPTIVE_FIELDS if replace else reader.covered
            _make_way_for_aliases(client, compared, gone, sync)
            reactivated = client.merge_items(tracked("Sending", staged, staged.count), cleared)
            client.remove(gone)
        done = f"Imported {items} into {shown(plan.bandit)}{f' and removed {removed}' if sync else ''}."
        back = f" Reactivated {counted(reactivated, 'item')}." if reactivated else ""
        say(f"{done}{back}{skipped(staged)}")


def _make_way_for_aliases(client: Client, compared: Comparison, gone: list[str], is_whole: bool) -> None:
    """Frees the ids that the file gives to another item. A stored item's own id stays its own, unless it is to go."""
    if not is_whole and (variants := compared.now_aliases(GROUPED)):
        question = (
            f"The file groups variants into items, but the catalogue has {counted(len(variants), 'variant')} as items, "
            f"such as {shown(variants[0])}. Recommendations give a group's id once it is the item."
        )
        keep = ("keep each variant as an item", ["--ignore", "item_group_id"])
        raise Doubt(
            question, [("replace them, and remove all that the file does not list", ["--sync", "--force"]), keep]
        )
    taken = compared.now_aliases()
    if kept := sorted(set(taken).difference(gone)):
        say(f"Note: {counted(len(kept), 'id')}, such as {shown(kept[0])}, cannot be aliases while items have them.")
        compared.keep_as_items(kept)
    client.patch(compared.freeing_aliases(is_whole))
    client.remove(set(taken).difference(kept))


def _unlisted(compared: Comparison, staged: StagedItems, force: bool) -> list[str]:
    if staged.db.bad_count:
        raise H2NError("--sync needs a file without bad rows, since it would remove their items. Nothing was changed.")
    gone, stored = compared.unlisted(), compared.stored
    if len(gone) > max(1, MAX_SYNC_SHARE * stored) and not force:
        raise H2NError(
            f"--sync would remove {len(gone):,} of the {stored:,} stored items ({len(gone) / stored:.0%}), such as "
            f"{', '.join(map(shown, gone[:3]))}. A file that was cut short, or the wrong id column, looks like this. "
            "Nothing was changed. Pass --force if it is right."
        )
    return gone


def import_log(
    plan: ImportPlan, reader: LogReader, *, reward_scale: Range | None, positives: bool | None, source: str
) -> None:
    if positives is False and not reader.reward_column:
        raise H2NError("--no-positives needs a column of rewards. Name it with --reward COLUMN.")
    with plan.connect() as client:
        info = _settings(plan, client, "reward_range of [0, 1]")
        reward_range = info.reward_range if info else (0.0, 1.0)
        with progress("Reading") as advance:
            staged = StagedLog(reader, advance, LogOptions(reward_range, reward_scale, positives, source))
        describe(plan.file, reader, staged)
        settle_bad_rows(staged, plan.skip_bad_rows)
        if info and not reader.exported:
            advice = "Import the catalogue first to learn from categories and features too"
            _warn_of_unknown_items(client, staged, "row", f"only their ids are learned. {advice}")
        if plan.dry_run:
            say(f"Would import {counted(staged.count, 'row')}, less those imported before.{skipped(staged)} {DRY_RUN}")
            return
        with _resumable(), closing(_sent(staged)) as batches:
            result = client.fit_columns(batches)
        is_told_apart = bool(reader.time_column or reader.key_column or source)
        _say_imported(plan, staged, "row", result.imported, result.duplicates, is_told_apart)
        if plan.wait:
            wait_until_ready(client)
        elif result.imported:
            say("The trainer learns them in the background: `unlearned` in GET /stats falls to 0.")


def import_events(
    plan: ImportPlan, columns: Columns, stated: EventColumns, source: str, add_items: bool = False
) -> None:
    with plan.connect() as client:
        info = _settings(plan, client, "event_weights")
        reader = EventReader(columns, stated, EVENT_WEIGHTS | (info.event_weights if info else {}))
        staged = StagedEvents(reader, source)
        describe(plan.file, reader, staged)
        settle_bad_rows(staged, plan.skip_bad_rows)
        if info:
            consequence = "they are added" if add_items else "they count only once it has them. --add-items adds them"
            _warn_of_unknown_items(client, staged, "event", consequence)
        if plan.dry_run:
            events = counted(staged.count, "event")
            say(f"Would import {events}, less those imported before.{skipped(staged)} {DRY_RUN}")
            return
        with _resumable(), closing(_sent(staged)) as batches:
            if add_items:
                client.merge_items(staged.unknown_items(), ())
            result = client.record_columns(batches)
        is_told_apart = bool(reader.time_column or reader.key_column or source)
        _say_imported(plan, staged, "event", result.imported, result.duplicates, is_told_apart)
        if plan.wait:
            wait_until_ready(client)


def _sent(staged: StagedInteractions) -> Generator[ColumnBatch, None, None]:
    done = 0
    with progress("Sending") as advance:
        for batch in staged.batches():
            yield batch
            advance((done := done + len(batch["item_id"])) / staged.count)


def _settings(plan: ImportPlan, client: Client, needed: str) -> BanditInfo | None:
    """None in a dry run without a server, which should work."""
    if not plan.dry_run:
        return client.info()
    with remote.connect(plan.url, plan.bandit, plan.admin_key, retries=0) as impatient:
        try:
            return impatient.info()
        except NoAnswer:
            say(f"Note: No server answered, so the default {needed} is assumed, and items are not looked up.")
            return None


def _say_imported(plan: ImportPlan, staged: Staged, noun: str, new: int, known: int, is_told_apart: bool) -> None:
    before = f" {counted(known, noun)} had been imported before." if known else ""
    say(f"Imported {counted(new, noun)} into {shown(plan.bandit)}.{before}{skipped(staged)}")
    if known and not is_told_apart:
        say("Note: Without times, equal rows of two files look alike. If these are new, pass --source NAME.")


def _warn_of_unknown_items(client: Client, staged: StagedInteractions, noun: str, consequence: str) -> None:
    """Ids that were spelled another way in the catalogue would otherwise train nothing that is ever recommended."""
    unknown, example = staged.rows_outside(each for item in client.items() for each in (item.id, *(item.aliases or ())))
    if unknown:
        say(
            f"Note: The items of {counted(unknown, noun)}, such as {shown(example)}, are not in the catalogue, so "
            f"{consequence}."
        )
    else:
        say(f"Note: Every {noun} names an item of the catalogue.")


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except (ClientError, KeyboardInterrupt):
        say("The import stopped part way. Running it again is safe, and completes it.", problem=True)
        raise
