"""An import, step by step: check the whole file, say how it was read, and only then change the server."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from h2n.errors import H2NError
from h2n_service.cli import remote
from h2n_service.cli.report import describe, progress, say, settle_bad_rows, skipped, tracked
from h2n_service.client import Client, ClientError, NoAnswer
from h2n_service.files import ItemReader, LogReader
from h2n_service.files.rows import counted, shown
from h2n_service.files.staging import LogOptions, Range, StagedItems, StagedLog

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

    def connect(self) -> AbstractContextManager[Client]:
        return remote.connect(self.url, self.bandit, self.admin_key)


def import_items(plan: ImportPlan, reader: ItemReader, *, sync: bool, force: bool) -> None:
    with StagedItems() as staged, plan.connect() as client:
        if not plan.dry_run:
            client.info()  # a wrong address, key or name should not wait for a long file
        with progress("Reading") as advance:
            staged.load(reader, advance)
        describe(plan.file, reader, staged)
        settle_bad_rows(staged, plan.skip_bad_rows)
        gone = _unlisted(client, staged, force) if sync else []
        items, removed = counted(staged.count, "item"), counted(len(gone), "item")
        if plan.dry_run:
            say(f"Would import {items}{f' and remove {removed}' if sync else ''}.{skipped(staged)} {DRY_RUN}")
            return
        with _resumable():
            client.upsert(tracked("Sending", staged, staged.count))
            client.remove(gone)
        say(f"Imported {items} into {shown(plan.bandit)}{f' and removed {removed}' if sync else ''}.{skipped(staged)}")


def _unlisted(client: Client, staged: StagedItems, force: bool) -> list[str]:
    if staged.bad_count:
        raise H2NError("--sync needs a file without bad rows, since it would remove their items. Nothing was changed.")
    gone, stored = [], 0
    for item in client.items():
        stored += 1
        if item.id not in staged:
            gone.append(item.id)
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
    with StagedLog() as staged, plan.connect() as client:
        reward_range = _assumed_range(plan, staged) if plan.dry_run else client.info().reward_range
        with progress("Reading") as advance:
            staged.load(reader, advance, LogOptions(reward_range, reward_scale, positives, source))
        describe(plan.file, reader, staged)
        settle_bad_rows(staged, plan.skip_bad_rows)
        if plan.dry_run:
            say(f"Would import {counted(staged.count, 'row')}, less those imported before.{skipped(staged)} {DRY_RUN}")
            return
        if not reader.exported:
            _warn_of_unknown_items(client, staged)
        with _resumable():
            result = client.fit(tracked("Sending", staged, staged.count))
        known = f" {counted(result.duplicates, 'row')} had been imported before." if result.duplicates else ""
        say(f"Imported {counted(result.imported, 'row')} into {shown(plan.bandit)}.{known}{skipped(staged)}")
        if result.duplicates and not (reader.time_column or reader.key_column or source):
            say("Note: Without times, equal rows of two files look alike. If these are new, pass --source NAME.")
        if result.imported:
            say("The trainer learns them in the background: `unlearned` in GET /stats falls to 0.")


def _assumed_range(plan: ImportPlan, staged: StagedLog) -> Range:
    """A dry run should work before there is a server."""
    with remote.connect(plan.url, plan.bandit, plan.admin_key, retries=0) as client:
        try:
            return client.info().reward_range
        except NoAnswer:
            staged.notes.append("No server answered, so the default reward_range of [0, 1] is assumed.")
            return 0.0, 1.0


def _warn_of_unknown_items(client: Client, staged: StagedLog) -> None:
    """Ids that were spelled another way in the catalogue would otherwise train nothing that is ever recommended."""
    unknown, example = staged.rows_outside(item.id for item in client.items())
    if unknown:
        say(
            f"Note: The items of {counted(unknown, 'row')}, such as {shown(example)}, are not in the catalogue, so "
            "only their ids are learned. Import the catalogue first to learn from categories and features too."
        )


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except (ClientError, KeyboardInterrupt):
        say("The import stopped part way. Running it again is safe, and completes it.", problem=True)
        raise
