"""Storing calls of /events, with the rewards that they are credited, in one transaction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from operator import attrgetter

from sqlalchemy import Connection, bindparam, update

from h2n.history.events import PURCHASE, RETURN
from h2n_service.codec import digest
from h2n_service.domain.feedback import RECORDED, Receipt, Reward
from h2n_service.domain.history import EventCall, EventRow, Recorded
from h2n_service.domain.returns import Line
from h2n_service.storage import feedback, history, sales
from h2n_service.storage.tables import events

_OF_LINE = attrgetter(*Line._fields)
_MARK_CREDITED = update(events).where(
    history.OF_USER, events.c.time == bindparam("moment"), events.c.serial == bindparam("number")
)


def record(connection: Connection, calls: Sequence[EventCall]) -> list[Recorded]:
    fresh = iter(history.add(connection, [row for call in calls for row in call.rows]))
    new = [
        [row for row, is_new in zip(call.rows, islice(fresh, len(call.rows)), strict=True) if is_new] for call in calls
    ]
    sold = defaultdict[int, list[Line]](list)
    for row in chain.from_iterable(new):
        if row.type in (PURCHASE, RETURN):
            sold[row.bandit_id].append(Line(*_OF_LINE(row)))
    for bandit_id, lines in sold.items():
        sales.add(connection, bandit_id, lines)
    return [
        Recorded(len(rows), len(call.rows) - len(rows), _credit(connection, rows, call))
        for call, rows in zip(calls, new, strict=True)
    ]


def _credit(connection: Connection, rows: Sequence[EventRow], call: EventCall) -> int:
    """The event is the entry of history, so its reward makes no second one. A refusal is no fault of the call."""
    if not (owed := [(row, call.rewards[row.type]) for row in rows if row.type and row.type in call.rewards]):
        return 0
    rewards = [
        Reward(row.bandit_id, None, row.item_id, row.user_id, digest(row.event_id, row.type), value, is_event=True)
        for row, value in owed
    ]
    marks = [
        {"bandit": row.bandit_id, "user": row.user_id, "moment": row.time, "number": row.serial, "reward": value}
        for (row, value), result in zip(owed, feedback.apply(connection, rewards).results, strict=True)
        if isinstance(result, Receipt) and result.status == RECORDED
    ]
    if marks:
        connection.execute(_MARK_CREDITED, marks)
    return len(marks)
