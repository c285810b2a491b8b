"""A mailing, step by step: gather its users, try the request once, and then stream the answers to a file."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from h2n.errors import H2NError
from h2n_service.cli.report import BAD_ROWS_SHOWN, say, tracked
from h2n_service.client import Client, ClientError, Recommendation, Refused
from h2n_service.files.export import is_csv, write_rows
from h2n_service.files.mailing import FAILURE_COLUMNS, Recipients, mail_columns, mail_row
from h2n_service.files.rows import BadRow, counted

USERS_AT_ONCE = 256


@dataclass(frozen=True)
class Mailing:
    name: str
    request: dict[str, Any]
    out: Path
    dry_run: bool
    skip_bad_rows: bool

    def request_for(self, user_id: str) -> dict[str, Any]:
        if self.dry_run:
            return self.request | {"user_id": user_id, "preview": True}
        # The round's id goes into the mail's links, where a user's id, which may be an address, should not.
        digest = hashlib.blake2b(f"{self.name}\0{user_id}".encode(), digest_size=10).hexdigest()
        return self.request | {"user_id": user_id, "defer": True, "round_id": f"{self.name}-{digest}"}

    @property
    def again(self) -> str:
        return "" if self.dry_run else f" with --name {shlex.quote(self.name)}, which opens no second rounds"

    @property
    def failures_file(self) -> Path:
        return self.out.with_name(f"{self.out.name}.failed.csv")


def write_mailing(client: Client, mailing: Mailing, users: Iterable[str | BadRow]) -> None:
    recipients = Recipients(users)
    _check_recipients(recipients, mailing.skip_bad_rows)
    # A mistake in the options would otherwise fail once for every user.
    for warning in client.recommend(**mailing.request, user_id=next(iter(recipients)), preview=True).warnings:
        say(f"Warning: {warning}", problem=True)
    if not mailing.dry_run:
        say(f"Mailing {mailing.name}, for {counted(recipients.count, 'user')}.")
    tally: Counter[str] = Counter()
    columns = mail_columns(mailing.request["k"])
    answers = _answers(client, mailing, recipients, tally)
    rows = (mail_row(*answer, columns if is_csv(mailing.out) else None) for answer in answers)
    try:
        written = write_rows(mailing.out, columns, rows)
        mailing.failures_file.unlink(missing_ok=True)
        if recipients.failed:
            write_rows(mailing.failures_file, FAILURE_COLUMNS, recipients.failures())
    except OSError as error:
        raise H2NError(f"Cannot write {mailing.out}: {error.strerror}. Run it again{mailing.again}.") from error
    except (ClientError, KeyboardInterrupt):
        say(f"The mailing stopped part way, and wrote no file. Run it again{mailing.again}.", problem=True)
        raise
    _report(mailing, recipients, written, tally)


def _check_recipients(recipients: Recipients, skip_bad_rows: bool) -> None:
    for row in islice(recipients.db.bad_rows(), None if skip_bad_rows else BAD_ROWS_SHOWN):
        say(str(row), problem=True)
    if recipients.db.bad_count and not skip_bad_rows:
        raise H2NError(
            f"--users has {counted(recipients.db.bad_count, 'bad row')}. Correct it, or pass --skip-bad-rows."
        )
    if not recipients.count:
        raise H2NError("There are no users to recommend for. Import their events, or list them in --users FILE.")


def _answers(
    client: Client, mailing: Mailing, recipients: Recipients, tally: Counter[str]
) -> Iterator[tuple[str, Recommendation]]:
    for user_id, answer in _ask(client, mailing, tracked("Recommending", recipients, recipients.count)):
        if isinstance(answer, Refused):
            recipients.fail(user_id, answer)
        elif not answer.items:
            tally["Left out, as no item is eligible for them"] += 1
        else:
            tally[f"With fewer than {mailing.request['k']} items"] += len(answer.items) < mailing.request["k"]
            tally["Served as strangers, with no history"] += answer.variant == "bandit" and not answer.history_items
            yield user_id, answer


def _ask(client: Client, mailing: Mailing, users: Iterator[str]) -> Iterator[tuple[str, Recommendation | Refused]]:
    """Two batches are under way, so that the server scores one while the other is logged and written."""
    with ThreadPool(2) as pool:  # unlike an executor, it does not hold up Ctrl-C until its calls end
        batches = iter(lambda: list(islice(users, USERS_AT_ONCE)), [])
        asked = ((each, pool.apply_async(client.recommend_batch, [map(mailing.request_for, each)])) for each in batches)
        under_way = list(islice(asked, 1))
        while under_way:
            under_way += islice(asked, 1)
            batch, answers = under_way.pop(0)
            yield from zip(batch, answers.get(), strict=True)


def _report(mailing: Mailing, recipients: Recipients, written: int, tally: Counter[str]) -> None:
    dry_run = " Dry run: no rounds were opened." if mailing.dry_run else ""
    say(f"Wrote recommendations for {counted(written, 'user')} to {mailing.out}.{dry_run}")
    for remark, users in (+tally).items():
        say(f"{remark}: {counted(users, 'user')}.")
    for code, users, detail in recipients.failures_by_code():
        say(f"Failed with {code}, {counted(users, 'user')}: {detail}", problem=True)
    if recipients.failed:
        raise H2NError(
            f"{mailing.out} lacks {counted(recipients.failed, 'user')}, listed in {mailing.failures_file}. To complete "
            f"it, pass --force and run it again{mailing.again}."
        )
