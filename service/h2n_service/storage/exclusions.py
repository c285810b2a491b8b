"""The items that the rules of `exclude_history` find for a user."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sqlalchemy import BigInteger, Connection, Double, Select, bindparam, func, select, true

from h2n.schema.history_rules import ANY, OFFERED, REWARDED, SHOWN, HistoryRule
from h2n_service import clock
from h2n_service.codec import loads
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.rounds import NOT_STARTED
from h2n_service.storage import aliases, history
from h2n_service.storage.tables import Key, events, past_rounds, rounds

# A rule looks at this many of a user's latest entries or rounds, since one id may stand for all of a site's guests.
_LATEST = 10_000
_BANDIT, _USER, _SINCE = (
    bindparam("bandit", type_=BigInteger),
    bindparam("user", type_=Key),
    bindparam("since", type_=Double),
)
_RECENT = (
    select(rounds.c.item_ids, rounds.c.seen)
    .where(rounds.c.bandit_id == _BANDIT, rounds.c.user_id == _USER, rounds.c.closes_at >= _SINCE)
    .order_by(rounds.c.closes_at.desc())
    .limit(_LATEST)
)
_SEEN = _RECENT.where(rounds.c.closes_at < NOT_STARTED, rounds.c.closes_at - rounds.c.window_seconds >= _SINCE)
_SERVED = _RECENT.where(rounds.c.created_at >= _SINCE)
_PAST = (
    select(past_rounds.c.item_ids, past_rounds.c.seen)
    .where(past_rounds.c.bandit_id == _BANDIT, past_rounds.c.user_id == _USER)
    # A bare test of the time would tempt Postgres to scan all users' rounds by age.
    .where(func.coalesce(past_rounds.c.time, 0) >= bindparam("oldest"))
    .order_by(past_rounds.c.time.desc())
    .limit(bindparam("most"))
)


def read(connection: Connection, state: BanditState, user_id: str, rules: Sequence[HistoryRule]) -> set[str]:
    excluded: set[str] = set()
    for rule in rules:
        since = -NOT_STARTED if rule.within_seconds is None else clock.now() - rule.within_seconds
        counts = Counter(_items(connection, state, user_id, rule.event, since))
        if rule.at_least > 1:  # an item's variants count together
            for alias, item_id in aliases.owners(connection, state.id, counts).items():
                counts[item_id] += counts.pop(alias)
        excluded.update(item_id for item_id, count in counts.items() if count >= rule.at_least)
    return excluded


def _items(connection: Connection, state: BanditState, user_id: str, event: str, since: float) -> Iterator[str]:
    """Each item, once for every time."""
    values = history.values_for(state, user_id) | {"since": since, "silence": state.settings.learning.silence}
    if event != OFFERED:
        yield from connection.scalars(_entries(event, tuple(state.excluded)), values).all()
    if event in (OFFERED, SHOWN):
        rows = list(connection.execute(_SEEN if event == SHOWN else _SERVED, values).all())
        rows += connection.execute(
            _PAST, values | {"oldest": max(since, values["oldest"]), "most": _LATEST - len(rows)}
        )
        for item_ids, slots in rows:
            ids = loads(item_ids)
            yield from ids if slots is None or event == OFFERED else map(ids.__getitem__, loads(slots))


@lru_cache(maxsize=256)
def _entries(event: str, excluded: Sequence[tuple[float, float]]) -> Select[str]:
    conditions = {SHOWN: history.IS_IMPORTED, REWARDED: events.c.reward > bindparam("silence"), ANY: true()}
    query = select(events.c.item_id).where(history.OF_USER, events.c.time >= _SINCE, *history.counted(excluded))
    return query.where(conditions.get(event, events.c.type == event)).order_by(*history.NEWEST_FIRST).limit(_LATEST)
