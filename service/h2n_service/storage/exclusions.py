"""The items that the rules of `exclude_history` find for a user."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from sqlalchemy import BigInteger, Connection, Double, Select, bindparam, func, select, true

from h2n.history.exclusions import Sought, excluded
from h2n.schema.history_rules import OFFERED, SHOWN, HistoryRule
from h2n_service import clock
from h2n_service.codec import loads
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.rounds import NOT_STARTED
from h2n_service.storage import aliases, history
from h2n_service.storage.statements import fetch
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
    find, owners = partial(_find, connection, state, user_id), partial(aliases.owners, connection, state.id)
    return excluded(rules, clock.now(), find, owners)


def _find(connection: Connection, state: BanditState, user_id: str, sought: Sought, since: float) -> Iterator[str]:
    since = max(since, -NOT_STARTED)
    values = history.values_for(state, user_id) | {"since": since, "silence": state.settings.learning.silence}
    if sought.entries:
        yield from (row[0] for row in fetch(connection, _entries(sought, tuple(state.excluded)), values))
    if sought.rounds:
        rows = fetch(connection, _SEEN if sought.rounds == SHOWN else _SERVED, values)
        rows += fetch(connection, _PAST, values | {"oldest": max(since, values["oldest"]), "most": _LATEST - len(rows)})
        for item_ids, slots in rows:
            ids = loads(item_ids)
            yield from ids if slots is None or sought.rounds == OFFERED else map(ids.__getitem__, loads(slots))


@lru_cache(maxsize=256)
def _entries(sought: Sought, left_out: Sequence[tuple[float, float]]) -> Select[str]:
    is_taken = sought.takes(events.c.type.__eq__, events.c.reward > bindparam("silence"), history.IS_IMPORTED, true())
    query = select(events.c.item_id).where(history.OF_USER, events.c.time >= _SINCE, *history.counted(left_out))
    return query.where(is_taken).order_by(*history.NEWEST_FIRST).limit(_LATEST)
