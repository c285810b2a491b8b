"""A file of events, checked and held on disk, each with an id by which it is known when imported again."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from h2n.schema.checks import DEFAULT_LIMITS
from h2n_service.files.events import EventReader
from h2n_service.files.rows import counted, shown
from h2n_service.files.staged_interactions import Columns, StagedInteractions, as_json
from h2n_service.files.staging import Advance

_HELD = ("event_id", "type", "basket_id", "value")


class StagedEvents(StagedInteractions):
    """Gives the events of `POST /events`, user by user, so that a batch changes few users' histories."""

    def load(self, reader: EventReader, advance: Advance, source: str = "") -> None:
        """`source` keeps the ids of this file's events apart from those of equal events in other files."""

        def with_source(event_id: str | None) -> str | None:
            return f"{source}/{event_id}" if source and event_id else event_id

        types: Counter[str] = Counter()
        untimed = 0
        for batch in self._each(reader.batches(), reader.table, advance):
            self._take_out(batch, [position for position, kind in enumerate(batch.cells["type"]) if not kind])
            if source:
                batch.reject(_judge_length, list(map(with_source, batch.cells["event_id"])))
                self._take_out(batch)
            batch.cells = {**batch.cells, "digest": _digests(batch.cells, source)}
            self._drop_known_keys(batch, "event_id", scope=("user_id", "item_id", "type"))
            cells = batch.cells
            self._hold(batch, map(with_source, cells["event_id"]), *(cells[name] for name in _HELD[1:]))
            types.update(cells["type"])
            untimed += cells["time"].count(None)
        if types:
            self.notes.append(f"By type: {', '.join(f'{count:,} {kind}' for kind, count in types.most_common())}.")
        if untimed:
            self.notes.append(f"Without a time, and so counted as happening now: {counted(untimed, 'event')}.")
        self._note_repeats()

    def batches(self) -> Iterator[Columns]:
        return self._held("digest", _HELD, "event_id")


def _judge_length(event_id: str | None) -> str | None:
    if event_id and len(event_id) > DEFAULT_LIMITS.id_length:
        return f"with --source, the id {shown(event_id)} has over {DEFAULT_LIMITS.id_length} characters"
    return None


def _digests(cells: Mapping[str, Sequence[Any]], source: str) -> list[str]:
    """What makes a row the same event in any spelling of the file. Servers store it, so it must never change.

    The basket counts only where there is no time, so that a later export with more columns is still recognised.
    The user's part is in front, so that events sent in this order come user by user and append to the server's index.
    The rest is a hash of the text of `json.dumps([source, user, item, type, second or basket])`.
    """
    start = json.dumps(source)
    users = {user: blake2b(user.encode(), digest_size=4).hexdigest() for user in set(cells["user_id"])}
    texts = (as_json(cells[name]) for name in ("user_id", "item_id", "type", "basket_id"))
    identities = (
        f"[{start}, {user}, {item}, {kind}, {basket if time is None else math.floor(time)}]"
        for user, item, kind, basket, time in zip(*texts, cells["time"], strict=True)
    )
    return [
        users[user] + blake2b(identity.encode(), digest_size=10).hexdigest()
        for user, identity in zip(cells["user_id"], identities, strict=True)
    ]
