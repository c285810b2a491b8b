"""A file of events, checked and held, each with an id by which it is known when imported again."""

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

from h2n.schema.checks import DEFAULT_LIMITS
from h2n.schema.items import Item
from h2n_service.files.events import EventReader
from h2n_service.files.kinds import read_label
from h2n_service.files.rows import counted, shown
from h2n_service.files.staged_interactions import Columns, StagedInteractions, as_json

_SENT = "user_id", "item_id", "type", "time", "event_id", "basket_id", "value"


class StagedEvents(StagedInteractions):
    """Gives the events of `POST /events`, user by user, so that a batch changes few users' histories."""

    def __init__(self, reader: EventReader, source: str = "") -> None:
        """`source` keeps the ids of this file's events apart from those of equal events in other files."""
        super().__init__(reader.db)
        self._reader, self._source, db = reader, source, reader.db
        reader.load()
        if reader.key_column:
            longest = DEFAULT_LIMITS.id_length - len(source) - bool(source)
            too_long = "FROM judged WHERE length(event_id) > ?"
            problem = f"with --source, the id {{}} has over {DEFAULT_LIMITS.id_length} characters"
            db.reject(
                (line, problem.format(shown(key)))
                for line, key in db.rows(f"SELECT line, event_id {too_long}", longest)
            )
            db.run(f"DELETE {too_long}", longest)
            self._drop_known_keys("judged", "event_id", ", user_id, item_id, type", _moment("time"))
        types = db.run("SELECT type, count(*), count(time) FROM rows GROUP BY 1 ORDER BY 2 DESC, 1")
        self.count = sum(rows for _, rows, _ in types)
        if types:
            self.notes.append(f"By type: {', '.join(f'{rows:,} {kind}' for kind, rows, _ in types)}.")
        if untimed := self.count - sum(timed for *_, timed in types):
            self.notes.append(f"Without a time, and so counted as happening now: {counted(untimed, 'event')}.")

    def unknown_items(self) -> Iterator[Item]:
        """Those that `rows_outside` counted, each with the title that most of its rows give."""
        table, column = self._reader.table, self._reader.title_column
        titles = f"SELECT rowid n, {table.sql[column] if column else 'NULL'} title FROM cells"
        named = f"rows JOIN ({titles}) USING (n) ANTI JOIN catalogue USING (item_id)"
        for item_id, cell in self.db.rows(f"SELECT item_id, mode(title) FROM {named} GROUP BY 1 ORDER BY 1"):
            title = read_label(table.value_of(cell))
            yield Item(item_id, features={"title": title} if isinstance(title, str) else None)

    def _batches(self) -> Iterator[Columns]:
        """`former` has the id, the user and the type under which an earlier release would have stored a row."""
        now, former = {"user_id": "user_id", "type": "type", "time": "time"}, self._reader.former
        columns = {name: name for name in _SENT} | _parts_of_id("", now, "n")
        if former:
            then = now | former
            # Rows that are read as before take the first numbers, so that no other is taken for one of them.
            columns |= _parts_of_id("former_", then, f"type != {then['type']}, n")
        # Servers hold made-up ids that were numbered without the further rows of a shared key.
        is_further = (
            "event_id NOT NULL AND n > min(n) OVER (PARTITION BY event_id)" if self._reader.key_column else "false"
        )
        for batch in self._fetch(columns, f"(SELECT *, {is_further} is_further FROM rows) ORDER BY user_id, n"):
            sent = {name: batch[name] for name in _SENT} | {"event_id": self._ids(batch, "")}
            if former:
                rows = zip(self._ids(batch, "former_"), batch["former_user"], batch["former_type"], strict=True)
                sent["former"] = [row if row[1] else None for row in rows]
            yield sent

    def _ids(self, batch: Columns, prefix: str) -> list[str]:
        users, kinds, seconds, nths = (batch[prefix + name] for name in ("user", "type", "second", "nth"))
        digests = _digests(users, batch["item_id"], kinds, batch["basket_id"], seconds, self._source)
        start = self._source and f"{self._source}/"
        return [
            start + own if own else f"{digest}-{nth}"
            for own, digest, nth in zip(batch["event_id"], digests, nths, strict=True)
        ]


def _moment(time: str) -> str:
    return f"floor({time}), if({time} IS NULL, basket_id, NULL)"


def _parts_of_id(prefix: str, sql: dict[str, str], order: str) -> dict[str, str]:
    """Equal rows are told apart by their number among equals."""
    user, kind, time = sql.values()
    nth = f"row_number() OVER (PARTITION BY {user}, item_id, {kind}, {_moment(time)}, is_further ORDER BY {order})"
    return {
        f"{prefix}user": user,
        f"{prefix}type": kind,
        f"{prefix}second": f"floor({time})::BIGINT",
        f"{prefix}nth": nth,
    }


def _digests(
    users: Sequence[Any],
    items: Sequence[str],
    kinds: Sequence[str],
    baskets: Sequence[Any],
    seconds: Sequence[Any],
    source: str,
) -> list[str]:
    """What makes a row the same event in any spelling of the file. Servers store it, so it must never change.

    The basket counts only where there is no time, so that a later export with more columns is still recognised.
    The user's part is in front, so that a user's events lie together in the server's index.
    The rest is a hash of the text of `json.dumps([source, user, item, type, second or basket])`.
    """
    start = json.dumps(source)
    of_user = {user: blake2b((user or "").encode(), digest_size=4).hexdigest() for user in set(users)}
    identities = (
        f"[{start}, {user}, {item}, {kind}, {basket if second is None else second}]"
        for user, item, kind, basket, second in zip(*map(as_json, (users, items, kinds, baskets)), seconds, strict=True)
    )
    return [
        of_user[user] + blake2b(identity.encode(), digest_size=10).hexdigest()
        for user, identity in zip(users, identities, strict=True)
    ]
