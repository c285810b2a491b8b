"""The items that the rules of `exclude_history` find for a user."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from sqlalchemy import ColumnElement, Connection, func, select, true

from h2n.schema.history_rules import ANY, OFFERED, REWARDED, SHOWN, HistoryRule
from h2n_service import clock
from h2n_service.codec import loads
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.rounds import NOT_STARTED
from h2n_service.storage import aliases, history
from h2n_service.storage.tables import events, past_rounds, rounds

# A rule looks at this many of a user's latest entries or rounds, since one id may stand for all of a site's guests.
_LATEST = 10_000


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

    def entries(condition: ColumnElement[bool]) -> Iterator[str]:
        query = select(events.c.item_id).where(history.OF_USER, events.c.time >= since, condition)
        query = query.where(*history.counted(state.excluded)).order_by(*history.NEWEST_FIRST).limit(_LATEST)
        return iter(connection.scalars(query, history.values_for(state, user_id)).all())

    if event == OFFERED:
        return chain.from_iterable(ids for ids, _ in _slates(connection, state, user_id, since, seen=False))
    if event == SHOWN:
        slates = _slates(connection, state, user_id, since, seen=True)
        shown = (ids if slots is None else [ids[slot] for slot in loads(slots)] for ids, slots in slates)
        return chain(*shown, entries(history.IS_IMPORTED))
    if event == REWARDED:
        return entries(events.c.reward > state.settings.learning.silence)
    return entries(true() if event == ANY else events.c.type == event)


def _slates(
    connection: Connection, state: BanditState, user_id: str, since: float, *, seen: bool
) -> list[tuple[list[str], bytes | None]]:
    """The item ids and the slots seen of the user's latest rounds: those `seen` since then, or else those served."""
    own = rounds.c.bandit_id == state.id, rounds.c.user_id == user_id
    recent = select(rounds.c.item_ids, rounds.c.seen).where(*own, rounds.c.closes_at >= since)
    if seen:
        recent = recent.where(rounds.c.closes_at < NOT_STARTED, rounds.c.closes_at - rounds.c.window_seconds >= since)
    else:
        recent = recent.where(rounds.c.created_at >= since)
    rows = list(connection.execute(recent.order_by(rounds.c.closes_at.desc()).limit(_LATEST)).all())
    oldest = max(since, clock.now() - state.settings.history_seconds)
    # A bare test of the time would tempt Postgres to scan all users' rounds by age.
    is_kept = func.coalesce(past_rounds.c.time, 0) >= oldest
    past = select(past_rounds.c.item_ids, past_rounds.c.seen).where(
        past_rounds.c.bandit_id == state.id, past_rounds.c.user_id == user_id, is_kept
    )
    rows += connection.execute(past.order_by(past_rounds.c.time.desc()).limit(_LATEST - len(rows))).all()
    return [(loads(item_ids), slots) for item_ids, slots in rows]
