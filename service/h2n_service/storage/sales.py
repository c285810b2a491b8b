"""New purchases and returns: what each is worth, and which recommendation it is owed to. The trainer adds them up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from sqlalchemy import Connection, bindparam, func, select, update

from h2n.history.events import PURCHASE, RETURN
from h2n_service import clock
from h2n_service.codec import digest, loads
from h2n_service.domain.packing import unpack_record
from h2n_service.domain.returns import Line, Part, parts_of_returns
from h2n_service.domain.rounds import BANDIT, NOT_STARTED
from h2n_service.domain.stats import COARSEST, EVERYWHERE, RESOLUTIONS
from h2n_service.domain.tasks import Kind, Sale
from h2n_service.storage import aliases, bandits, history, log, merges, tasks
from h2n_service.storage.tables import events, rounds

# Of a user's latest, since one id may stand for all of a site's guests.
_SCANNED_EVENTS, _SCANNED_ROUNDS, _MOST_IDS = 10_000, 2000, 100
_OWN = select(*events.c[Line._fields]).where(history.OF_USER, events.c.time <= bindparam("until"))
_LATEST = _OWN.order_by(*history.NEWEST_FIRST).limit(_SCANNED_EVENTS).subquery()
_TRADES = select(_LATEST).where(_LATEST.c.type.in_([PURCHASE, RETURN]))
_SET_VALUE = update(events).where(
    history.OF_USER, events.c.time == bindparam("moment"), events.c.serial == bindparam("number")
)
_SEEN_AT = rounds.c.closes_at - rounds.c.window_seconds
_SEEN = select(*rounds.c["id", "variant", "seen", "item_ids"], _SEEN_AT.label("seen_at"))
_SEEN = _SEEN.where(rounds.c.bandit_id == bindparam("bandit"), rounds.c.user_id == bindparam("user"))
_ROUNDS = (
    _SEEN.where(rounds.c.closes_at < NOT_STARTED).order_by(rounds.c.closes_at.desc()).limit(_SCANNED_ROUNDS).subquery()
)
_SHOWINGS = (
    select(_ROUNDS)
    .where(_ROUNDS.c.seen_at <= bindparam("until"), _ROUNDS.c.item_ids.contains(bindparam("pattern"), escape="\\"))
    .order_by(_ROUNDS.c.seen_at.desc())
    .limit(100)
)
_FIRST_ROUND = select(func.min(rounds.c.logged_at)).where(
    rounds.c.bandit_id == bindparam("bandit"), rounds.c.logged_at >= 0
)
_FINER_PERIODS = max(kept for seconds, kept in RESOLUTIONS.items() if seconds < COARSEST)
_Key = tuple[float, tuple[str, ...], float, str | None]  # the first fields of a `Sale`


def add(connection: Connection, bandit_id: int, lines: Sequence[Line]) -> None:
    """In the transaction that stores the events, so that each counts exactly once."""
    parts = [Part(each, each, 1, each.value or 0.0) for each in lines if each.type == PURCHASE]
    if not (parts := parts + list(_taken_back(connection, bandit_id, lines))):
        return
    state, now = bandits.read(connection, bandit_id), clock.now()
    first_round = connection.scalar(_FIRST_ROUND, {"bandit": bandit_id}) or NOT_STARTED
    owners = aliases.owners(connection, bandit_id, {each.purchase.item_id for each in parts if each.purchase})
    ids_of, sums = cache(partial(_ids_of, connection, bandit_id)), defaultdict[_Key, list[float]](lambda: [0, 0.0])
    for line, bought, purchases, revenue in parts:
        placement, moment = None, min(line.time, now)
        # What is from before any trial needs no user, so an import of past orders comes to a few sums.
        key: _Key = moment if moment > now - _FINER_PERIODS else moment - moment % COARSEST, (), 0.0, None
        if bought and bought.time >= state.created_at:
            if revenue and bought.time >= first_round:
                shown = bought._replace(item_id=owners.get(bought.item_id, bought.item_id))
                placement = _placement_owed(connection, bandit_id, shown, state.settings.attribution_seconds)
            key = moment, ids_of(bought.origin or bought.user_id), bought.time, placement
        sums[key][0] += purchases
        sums[key][1] += revenue
    tasks.count(connection, bandit_id, Kind.SOLD, 0, [tuple(Sale(*key, *own)) for key, own in sums.items()])


def take_out_of_total(connection: Connection, bandit_id: int, lines: Iterable[Line]) -> None:
    """For events that turn out to be copies of others."""
    signs = {PURCHASE: -1, RETURN: 1}
    found = (
        Sale(each.time, (), 0, None, 0, signs[each.type] * each.value)
        for each in lines
        if each.type in signs and each.value
    )
    tasks.count(connection, bandit_id, Kind.SOLD, 0, list(map(tuple, found)))


def _ids_of(connection: Connection, bandit_id: int, user_id: str) -> tuple[str, ...]:
    """A visitor who signs in at the checkout is in a trial under their former id."""
    former = merges.with_former_ids(connection, [bandit_id], [user_id]) - {user_id}
    return tuple(map(digest, [user_id, *sorted(former)[:_MOST_IDS]]))


def _taken_back(connection: Connection, bandit_id: int, lines: Sequence[Line]) -> Iterator[Part]:
    """A return without a value is given that of its purchase, so that the stored events add up to the total."""
    returns = defaultdict[str, dict[int, Line]](dict)
    for line in lines:
        if line.type == RETURN:
            returns[line.user_id][line.serial] = line
    for user_id, new in returns.items():
        own, until = {"bandit": bandit_id, "user": user_id}, max(each.time for each in new.values())
        stored = map(Line._make, connection.execute(_TRADES, own | {"until": until}))
        # An earlier return that is still without a value found no purchase.
        trades = {each.serial: each for each in stored if each.type == PURCHASE or each.value is not None} | new
        owners = aliases.owners(connection, bandit_id, {each.item_id for each in trades.values()})
        parts = [each for each in parts_of_returns(trades.values(), owners) if each.line.serial in new]
        unvalued = (each for each in parts if each.line.value is None)
        if marks := [
            own | {"moment": line.time, "number": line.serial, "value": abs(value)} for line, _, _, value in unvalued
        ]:
            connection.execute(_SET_VALUE, marks)
        yield from parts


def _placement_owed(connection: Connection, bandit_id: int, bought: Line, seconds: float) -> str | None:
    """That of the latest showing of the item that the user saw, or clicked, so long before. It is empty if unnamed."""
    asked = {
        "bandit": bandit_id,
        "user": bought.user_id,
        "until": bought.time,
        "pattern": log.pattern_of(bought.item_id),
    }
    slots: dict[tuple[str, int], float] = {}
    for row in connection.execute(_SHOWINGS, asked).all():
        if row.variant == BANDIT and bought.item_id in (ids := loads(row.item_ids)):
            slot = ids.index(bought.item_id)
            slots |= {(row.id, slot): row.seen_at} if row.seen is None or slot in loads(row.seen) else {}
    since = bought.time - seconds
    owed = next((round_id for (round_id, _), seen_at in slots.items() if seen_at >= since), None)
    if owed is None and slots:
        rewards = log.read_rewards(connection, bandit_id, [round_id for round_id, _ in slots])
        clicks = (
            each for round_id, slot in slots for each in rewards[round_id] if each.slot == slot and each.reward > 0
        )
        owed = next((each.round_id for each in clicks if since <= each.created_at < bought.time), None)
    if owed is None:
        return None
    record = connection.scalar(select(rounds.c.record).where(rounds.c.bandit_id == bandit_id, rounds.c.id == owed))
    placement: str = unpack_record(record or b"{}").get("placement", EVERYWHERE)
    return placement
