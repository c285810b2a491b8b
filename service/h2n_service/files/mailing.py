"""A mailing: who gets it, and the rows of its file."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from typing import Any

from h2n.errors import InvalidInput
from h2n.schema.checks import check_id
from h2n_common.roles import USER, fold
from h2n_service.client import Recommendation, Refused
from h2n_service.files.columns import Columns
from h2n_service.files.dialect import Dialect
from h2n_service.files.formats.source import Source
from h2n_service.files.ids import names_an_id
from h2n_service.files.rows import BadRow
from h2n_service.files.spreadsheet import restore
from h2n_service.files.staging import Staged
from h2n_service.files.workspace import Workspace

FAILURE_COLUMNS = ("user_id", "code", "detail")
_USER = USER._replace(tiers=(*USER.tiers, "id", "email emailaddress"))
_TABLE_MARK = re.compile(rb'^PAR1|[,;\t|"{\[]')


def read_users(path: str, column: str | None) -> Iterator[str | BadRow]:
    """The ids in a table's column of users, or in a list with one on each line."""
    source = Source(path)
    if column is None and not source.is_sheet and not _TABLE_MARK.search(source.head):
        yield from _listed(source)
        return
    columns = Columns(source, Dialect(), [*_USER.tiers, column or "user"])
    found = columns.reserve(column, "--user") or columns.detect(_USER)
    if found is None:
        raise columns.missing(_USER)
    users = columns.cast({"user_id": columns.id_field(found, _USER.noun, "the row has no user")})
    yield from columns.db.bad_rows()
    for line, user_id, problem in columns.db.rows(f"SELECT line, user_id, problem FROM ({users}) ORDER BY n"):
        yield BadRow(line, problem, columns.table.unit) if problem else user_id


def _listed(source: Source) -> Iterator[str | BadRow]:
    with source.text() as text:
        lines = ((number, line.strip()) for number, line in enumerate(text, 1) if line.strip())
        for place, (number, line) in enumerate(lines):
            if place or not (fold(line) in _USER.names or names_an_id(line)):
                try:
                    yield check_id(restore(line) if line[0] == "'" else line, "the id")
                except InvalidInput as error:
                    yield BadRow(number, f"{error.field} {error.problem}")


class Recipients(Staged):
    """Each user once, in the order given, and then those whose request failed."""

    def __init__(self, users: Iterable[str | BadRow]) -> None:
        super().__init__(db := Workspace())
        db.run("CREATE TABLE users (id TEXT); CREATE TABLE failures (user_id TEXT, code TEXT, detail TEXT)")
        self.failed = 0
        for is_bad, some in groupby(users, lambda user: isinstance(user, BadRow)):
            if is_bad:
                db.reject(map(self._noted, some))
            else:
                db.append("users", zip(some))
        self.count = db.one("SELECT count(DISTINCT id) FROM users")

    def _noted(self, row: Any) -> tuple[int, str]:
        self.db.unit = row.unit
        return row.line, row.problem

    def __iter__(self) -> Iterator[str]:
        return (user_id for (user_id,) in self.db.rows("SELECT id FROM users GROUP BY 1 ORDER BY min(rowid)"))

    def fail(self, user_id: str, refused: Refused) -> None:
        self.failed += 1
        self.db.run("INSERT INTO failures VALUES (?, ?, ?)", user_id, refused.code, refused.detail)

    def failures(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(FAILURE_COLUMNS, row, strict=True)) for row in self.db.rows("FROM failures"))

    def failures_by_code(self) -> list[tuple[str, int, str]]:
        """Each code, how often it came, and one of its messages."""
        return self.db.run("SELECT code, count(*), min(detail) FROM failures GROUP BY 1 ORDER BY 1")


def mail_columns(k: int) -> list[str]:
    return ["user_id", "round_id", "variant", *(f"item_{slot}" for slot in range(1, k + 1))]


def mail_row(user_id: str, answer: Recommendation, columns: list[str] | None) -> dict[str, Any]:
    """With `columns`, an item to a cell, as a mail merge takes them. Otherwise the items are a list."""
    if columns is None:
        items = [{"id": item.id, "score": item.score} for item in answer.items]
        return {"user_id": user_id, "round_id": answer.round_id, "variant": answer.variant, "items": items}
    return dict(zip_longest(columns, [user_id, answer.round_id, answer.variant, *answer.ids]))
