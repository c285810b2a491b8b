"""The dashboard's figures beyond /stats."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, exists, func, select

from h2n_service import clock
from h2n_service.codec import loads
from h2n_service.domain import stats
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import NO_USER, Weighing
from h2n_service.domain.packing import unpack_record
from h2n_service.domain.stats import EVERYWHERE, ITEM, Tally
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bulk, history, log, placements, summaries
from h2n_service.storage.tables import events, items, rounds, tallies, tasks

MOST_OPEN_ROUNDS = 5000
_LATEST_ROUNDS = 300


def read_event_types(connection: Connection, state: BanditState, window: float) -> dict[str, int]:
    return stats.event_types(summaries.read_window(connection, state.id, window, EVERYWHERE))


def count_uncounted_events(connection: Connection, bandit_id: int) -> int:
    own = tasks.c.bandit_id == bandit_id, tasks.c.kind == Kind.RECORDED.value
    return int(connection.scalar(select(func.sum(tasks.c.size)).where(*own)) or 0)


def read_latest_rounds(connection: Connection, bandit_id: int) -> list[dict[str, Any]]:
    """What the site has been asking for, newest first."""
    query = select(rounds.c.id, rounds.c.item_ids, rounds.c.record).where(rounds.c.bandit_id == bandit_id)
    found = connection.execute(query.order_by(rounds.c.logged_at.desc(), rounds.c.id.desc()).limit(_LATEST_ROUNDS))
    return [
        {"round_id": round_id, "item_ids": loads(ids)} | {key: record.get(key) for key in ("placement", "k", "context")}
        for round_id, ids, packed in found
        for record in [unpack_record(packed)]
    ]


def read_users_of(connection: Connection, state: BanditState, item_ids: Sequence[str]) -> dict[str, int]:
    """How many have one of these in their history, and how many of them dislike it. It scans the bandit's events."""
    own = (
        events.c.bandit_id == state.id,
        events.c.user_id != NO_USER,
        bulk.is_among(connection, events.c.item_id, item_ids),
    )
    query = select(events.c.user_id, events.c.type, events.c.reward, history.IS_IMPORTED).where(*own)
    weighing, against = Weighing.of(state), defaultdict[str, bool](bool)
    for user_id, kind, reward, is_imported in connection.execute(query.distinct()):
        against[user_id] |= weighing.weight(kind, reward, is_imported) < 0
    return {"all": len(against), "against": sum(against.values())}


def read_coverage(connection: Connection, bandit_id: int) -> dict[str, int]:
    """How many stored items have been shown, and how few of them have had half of those slots."""
    is_stored = exists().where(
        items.c.bandit_id == bandit_id, items.c.id == tallies.c.name, items.c.deleted_at.is_(None)
    )
    own = tallies.c.bandit_id == bandit_id, tallies.c.kind == ITEM, tallies.c.shown > 0, is_stored
    query = select(tallies.c.shown, func.count()).where(*own).group_by(tallies.c.shown)
    return stats.coverage(dict(connection.execute(query).all()))


def read_awaited(connection: Connection, bandit_id: int) -> dict[str, Any]:
    """The rounds whose labels wait for a window to end, and the rewards of the first `MOST_OPEN_ROUNDS` of them."""
    closing = tasks.c.bandit_id == bandit_id, tasks.c.kind == Kind.CLOSING.value, tasks.c.due_at > clock.now()
    totals = select(func.sum(tasks.c.size), func.min(tasks.c.due_at), func.max(tasks.c.due_at)).where(*closing)
    count, first, last = connection.execute(totals).one()
    earliest = select(tasks.c.entries).where(*closing).order_by(tasks.c.due_at).limit(MOST_OPEN_ROUNDS)
    ids: list[str] = []
    for entries in connection.scalars(earliest).all():
        ids += (entry[0] for entry in loads(entries))
        if len(ids) >= MOST_OPEN_ROUNDS:
            break
    rewards = sum(map(len, log.read_rewards(connection, bandit_id, ids).values()))
    count = int(count or 0)
    return {"rounds": count, "rewards": rewards, "has_more": len(ids) < count, "first": first, "last": last}


def read_traffic(connection: Connection, bandit_id: int, item_id: str) -> list[tuple[str, Tally]]:
    """By placement, the whole bandit's first."""
    names = [EVERYWHERE, *(each.name for each in summaries.read_placements(connection, bandit_id))]
    return [(name, each) for name in names for each in summaries.read_items(connection, bandit_id, [item_id], name)]


def read_placements(connection: Connection, state: BanditState, window: float) -> Sequence[dict[str, Any]]:
    """Those that are saved or have figures, the most shown first."""
    saved = placements.read_all(connection, state.id)
    names = dict.fromkeys([*(each.name for each in summaries.read_placements(connection, state.id)), *saved])
    return [
        {"name": name, "saved": saved.get(name)}
        | stats.earnings(state, summaries.read_window(connection, state.id, window, name))
        for name in names
    ]
