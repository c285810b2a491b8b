"""New purchases and returns: what each is worth, and which recommendation it is owed to. The trainer adds them up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from h2n.history.events import PURCHASE, RETURN
from h2n_service import clock
from h2n_service.codec import digest, loads
from h2n_service.domain.rounds import BANDIT, NOT_STARTED
from h2n_service.domain.stats import COARSEST, EVERYWHERE, RESOLUTIONS
from h2n_service.domain.tasks import Kind, Sale
from h2n_service.storage import aliases, bandits, history, log, tasks
from h2n_service.storage.tables import events, rounds

# Of a user's latest, since one id may stand for all of a site's guests.
_SCANNED = 10_000
_OWN = select(*events.c["item_id", "type", "time", "serial", "value"]).where(
    history.OF_USER, events.c.time <= bindparam("until")
)
_LATEST = _OWN.order_by(*history.NEWEST_FIRST).limit(_SCANNED).subquery()
_TRADES = select(_LATEST).where(_LATEST.c.item_id == bindparam("item"), _LATEST.c.type.in_([PURCHASE, RETURN]))
_SET_VALUE = update(events).where(
    history.OF_USER, events.c.time == bindparam("moment"), events.c.serial == bindparam("number")
)
_SEEN_AT = rounds.c.closes_at - rounds.c.window_seconds
_SEEN = select(*rounds.c["id", "variant", "seen", "item_ids"], _SEEN_AT.label("seen_at"))
_SEEN = _SEEN.where(rounds.c.bandit_id == bindparam("bandit"), rounds.c.user_id == bindparam("user"))
_ROUNDS = _SEEN.where(rounds.c.closes_at < NOT_STARTED).order_by(rounds.c.closes_at.desc()).limit(_SCANNED).subquery()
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
_Key = tuple[float, str | None, float, str | None]  # the first fields of a `Sale`


class Line(NamedTuple):
    """Columns of a new event."""

    user_id: str
    item_id: str
    type: str
    time: float
    serial: int
    value: float | None


def add(connection: Connection, bandit_id: int, lines: Sequence[Line]) -> None:
    """In the transaction that stores the events, so that each counts exactly once."""
    if not (lines := sorted((each for each in lines if each.type in (PURCHASE, RETURN)), key=lambda each: each.time)):
        return
    state, now = bandits.read(connection, bandit_id), clock.now()
    first_round = connection.scalar(_FIRST_ROUND, {"bandit": bandit_id}) or NOT_STARTED
    owners = aliases.owners(connection, bandit_id, {each.item_id for each in lines if each.time >= first_round})
    sums = defaultdict[_Key, list[float]](lambda: [0, 0.0])
    for line in lines:
        count, amount, bought_at = (
            (1, line.value or 0.0, line.time) if line.type == PURCHASE else _taken_back(connection, bandit_id, line)
        )
        placement, moment = None, min(line.time, now)
        if amount and bought_at >= first_round:
            bought = line._replace(item_id=owners.get(line.item_id, line.item_id), time=bought_at)
            placement = _placement_owed(connection, bandit_id, bought, state.settings.attribution_seconds)
        # What is from before any trial needs no user, so an import of past orders comes to a few sums.
        key: _Key
        if bought_at >= state.created_at:
            key = moment, digest(line.user_id), bought_at, placement
        else:
            key = moment if moment > now - _FINER_PERIODS else moment - moment % COARSEST, None, 0.0, None
        sums[key][0] += count
        sums[key][1] += amount
    tasks.count(connection, bandit_id, Kind.SOLD, 0, [tuple(Sale(*key, *own)) for key, own in sums.items()])


def _taken_back(connection: Connection, bandit_id: int, line: Line) -> tuple[int, float, float]:
    """The change in purchases and in revenue, and the time of the purchase, or 0 if none is known.

    A return without a value is given that of its purchase, so that the stored events add up to the total.
    """
    own = {"bandit": bandit_id, "user": line.user_id}
    trades = connection.execute(_TRADES, own | {"item": line.item_id, "until": line.time}).all()
    purchases = sorted((each for each in trades if each.type == PURCHASE), key=lambda each: each.time)
    returns = [each for each in trades if each.type == RETURN and each.serial != line.serial and each.value is not None]
    value = line.value
    if value is None and purchases:
        kept = sum(each.value or 0 for each in purchases) - sum(each.value for each in returns)
        value = max(0.0, min(kept, purchases[max(0, len(purchases) - 1 - len(returns))].value or 0.0))
        connection.execute(_SET_VALUE, own | {"moment": line.time, "number": line.serial, "value": value})
    return -(len(returns) < len(purchases)), -(value or 0.0), purchases[-1].time if purchases else 0.0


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
    placement: str = loads(record or b"{}").get("placement", EVERYWHERE)
    return placement
