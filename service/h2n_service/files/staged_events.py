"""A file of events, checked and held on disk, each with an id by which it is known when imported again."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import orjson

from h2n.checks import DEFAULT_LIMITS
from h2n.tables import EVENT_FIELDS
from h2n_service.files.events import EventReader, EventRow
from h2n_service.files.rows import BadRow, counted, shown
from h2n_service.files.staging import Advance, StagedInteractions


class StagedEvents(StagedInteractions):
    """Iterating gives the events of `POST /events`, user by user, so that a batch changes few users' histories."""

    def load(self, reader: EventReader, advance: Advance, source: str = "") -> None:
        """`source` keeps the ids of this file's events apart from those of equal events in other files."""
        types: Counter[str] = Counter()
        untimed, unit = 0, reader.table.unit
        for row in self._good(reader, advance):
            digest = _digest(row, source)
            event_id = f"{source}/{row.event_id}" if source and row.event_id else row.event_id
            if event_id and len(event_id) > DEFAULT_LIMITS.id_length:
                problem = f"with --source, the id {shown(event_id)} has over {DEFAULT_LIMITS.id_length} characters"
                self._reject(BadRow(row.line, problem, unit))
            elif row.event_id is None or self._is_first(row.event_id, row.line, digest, unit):
                body = orjson.dumps([row.user_id, row.type, event_id, row.basket_id])
                self._hold(row.time, digest, row.item_id, body)
                types[row.type] += 1
                untimed += row.time is None
        if types:
            self.notes.append(f"By type: {', '.join(f'{count:,} {kind}' for kind, count in types.most_common())}.")
        if untimed:
            self.notes.append(f"Without a time, and so counted as happening now: {counted(untimed, 'event')}.")
        self._note_repeats()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        previous, nth = "", 0
        for time, digest, item_id, body in self._db.execute("SELECT * FROM log ORDER BY digest, rowid"):
            previous, nth = digest, nth + 1 if digest == previous else 1
            user_id, kind, event_id, basket_id = orjson.loads(body)
            fields = user_id, item_id, kind, time, event_id or f"{digest}-{nth}", basket_id
            yield dict(zip(EVENT_FIELDS, fields, strict=True))


def _digest(row: EventRow, source: str) -> str:
    """What makes a row the same event in any spelling of the file. Servers store it, so it must never change.

    The basket counts only where there is no time, so that a later export with more columns is still recognised.
    The user's part is in front, so that events sent in this order come user by user and append to the server's index.
    """
    when = row.basket_id if row.time is None else math.floor(row.time)
    identity = json.dumps([source, row.user_id, row.item_id, row.type, when]).encode()
    user = hashlib.blake2b(row.user_id.encode(), digest_size=4).hexdigest()
    return user + hashlib.blake2b(identity, digest_size=10).hexdigest()
