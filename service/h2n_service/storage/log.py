"""The log of rounds and their rewards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

from sqlalchemy import Connection, Select, bindparam, select, tuple_, union_all

from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.domain.history import NO_USER
from h2n_service.domain.packing import chain_until, record_text
from h2n_service.domain.rounds import NOT_STARTED, RewardRow, RewardsByRound, RoundRow, Served
from h2n_service.domain.tasks import Kind
from h2n_service.storage import erasures, tasks
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import merges, rewards, rounds

# How many of a round's columns to read: enough to judge a reward, to learn from it, or to export it.
TERMS, FOR_TRAINING, WHOLE = (RoundRow._fields.index(last) + 1 for last in ("origin", "evidence", "pool"))

_OPEN_ROUNDS = 10_000
_ATTRIBUTION_ROUNDS = 100
_SCANNED_ROUNDS = 50_000
_OF_BANDIT = rounds.c.bandit_id == bindparam("bandit")
_PLACE = rounds.c.logged_at, rounds.c.id
_OF_USER = _OF_BANDIT & (rounds.c.user_id == bindparam("user"))
_CHAIN = select(*rounds.c["item_ids", "pool", "user_id", "origin"]).where(_OF_BANDIT, rounds.c.id == bindparam("round"))
_REWARDS = select(rewards).where(
    rewards.c.bandit_id == bindparam("bandit"), rewards.c.round_id.in_(bindparam("ids", expanding=True))
)
# Each kind is capped, since one id may stand for all of a site's guests and all feedback waits for this query.
_LATEST = (
    select(rounds.c.id, rounds.c.logged_at, rounds.c.closed, rounds.c.seen, rounds.c.item_ids)
    .where(_OF_USER)
    .order_by(rounds.c.closes_at.desc())
    .limit(_OPEN_ROUNDS)
)
_RUNNING_OR_UNSEEN = union_all(
    select(_LATEST.where(rounds.c.closes_at > bindparam("now"), rounds.c.closes_at < NOT_STARTED).subquery()),
    select(_LATEST.where(rounds.c.closes_at >= NOT_STARTED).subquery()),
).subquery()
_OPEN = (
    select(_RUNNING_OR_UNSEEN)
    .where(~_RUNNING_OR_UNSEEN.c.closed, _RUNNING_OR_UNSEEN.c.item_ids.contains(bindparam("pattern"), escape="\\"))
    .where(_RUNNING_OR_UNSEEN.c.logged_at <= bindparam("until"))
    .order_by(_RUNNING_OR_UNSEEN.c.logged_at.desc())
    .limit(_ATTRIBUTION_ROUNDS)
)


def add_rounds(connection: Connection, rows: Sequence[RoundRow]) -> set[tuple[int, str]]:
    """Returns the bandit and id of those that were new. Sorting keeps two writers from deadlocking."""
    ordered = sorted(rows, key=lambda row: row[:2])
    added = insert_rows(connection, rounds, ordered, "ON CONFLICT DO NOTHING RETURNING bandit_id, id")
    return {(bandit_id, round_id) for bandit_id, round_id in added}


def add_served(connection: Connection, served: Sequence[Served]) -> list[bool]:
    """Says of each round whether its id was free. That of a user who was erased meanwhile is not logged."""
    if not served:
        return []
    users = [(each.row.bandit_id, each.row.user_id or NO_USER) for each in served]
    erased_at, now = erasures.read_locking(connection, (user for user in users if user[1])), clock.now()
    kept = [not each.predates_erasure(erased_at.get(user), now) for each, user in zip(served, users, strict=True)]
    first = {each.row[:2]: each for each in reversed(list(compress(served, kept)))}
    added = add_rounds(connection, [each.row for each in first.values()])
    fresh = [each.row[:2] in added and first[each.row[:2]] is each for each in served]
    entries = defaultdict(list)
    for each in compress(served, fresh):
        entries[each.row.bandit_id].append((each.row.id, each.row.logged_at, round(each.seconds, 6)))
    for bandit_id, of_bandit in entries.items():
        tasks.add(connection, bandit_id, Kind.SERVED, of_bandit)
    return [is_new or not is_kept for is_new, is_kept in zip(fresh, kept, strict=True)]


def read_rounds(
    connection: Connection, bandit_id: int, ids: Sequence[str], columns: int, lock: bool = False
) -> dict[str, RoundRow]:
    query = _rounds_query(columns, lock)
    pages = (connection.execute(query, {"bandit": bandit_id, "ids": chunk}).all() for chunk in chunks(ids))
    return {row[1]: RoundRow(*row) for page in pages for row in page}


def read_chain(connection: Connection, bandit_id: int, round_id: str, owner: str | None) -> list[str] | None:
    """None if there is no such round, or if an `owner` is named who neither has it nor had it first."""
    row = connection.execute(_CHAIN, {"bandit": bandit_id, "round": round_id}).first()
    return chain_until(*row[:2]) if row and (owner is None or owner in row[2:]) else None


def read_rewards(connection: Connection, bandit_id: int, ids: Sequence[str]) -> RewardsByRound:
    found = RewardsByRound(list)
    for chunk in chunks(ids):
        for row in connection.execute(_REWARDS, {"bandit": bandit_id, "ids": chunk}).all():
            found[row[1]].append(RewardRow(*row))
    return found


def read_page(
    connection: Connection, bandit_id: int, after: Sequence[Any], span: tuple[float, float], limit: int, budget: int
) -> tuple[list[RoundRow], Sequence[Any] | None]:
    """Rounds in the order of logging, until `limit` or about `budget` bytes, and the place to go on from, if any."""
    since, until = span
    wanted_rows = [rounds.c.created_at >= since, rounds.c.created_at < until]
    # A round from a backlog is logged long after it was served, so a span is sought to the log's end, in stretches.
    end = None
    if since > -NOT_STARTED or until < NOT_STARTED:
        end = connection.execute(_after(bandit_id, after, *_PLACE).offset(_SCANNED_ROUNDS - 1).limit(1)).first()
    if end is not None:
        wanted_rows += [rounds.c.logged_at <= end[0], tuple_(*_PLACE) <= tuple_(*end)]
    page: list[RoundRow] = []
    sizes: list[int] = []
    while len(page) < limit and budget > 0:
        # A round can hold megabytes of candidates, so the first few show how many to ask for.
        wanted = min(limit - len(page), budget // (sum(sizes[-10:]) // 10 + 1) + 1 if page else 10)
        query = _after(bandit_id, after, *rounds.c).where(*wanted_rows).limit(wanted)
        rows = [RoundRow(*row) for row in connection.execute(query).all()]
        page += rows
        if len(rows) < wanted:
            return page, end
        after = rows[-1].logged_at, rows[-1].id
        sizes = [len(record_text(row.record)) + len(row.pool or b"") for row in rows]
        budget -= sum(sizes)
    return page, after


def may_have_open_rounds(connection: Connection, bandit_id: int, user_ids: Sequence[str], or_merged: bool) -> set[str]:
    """Those of the users who have one, or if asked, who were merged into someone."""
    queries = [(rounds.c.user_id, [_OF_BANDIT, rounds.c.closes_at > clock.now()])]
    if or_merged:
        queries.append((merges.c.source, [merges.c.bandit_id == bindparam("bandit")]))
    return {
        user_id
        for chunk in chunks(user_ids)
        for user, terms in queries
        for user_id in connection.scalars(select(user).where(user.in_(chunk), *terms).distinct(), {"bandit": bandit_id})
    }


def find_open_round(
    connection: Connection, bandit_id: int, user_id: str, item_id: str, logged_until: float = NOT_STARTED
) -> str | None:
    """The user's latest open round in which the item was seen, or else the latest that offered it."""
    pattern = pattern_of(item_id)
    values = {"bandit": bandit_id, "user": user_id, "now": clock.now(), "pattern": pattern, "until": logged_until}
    offered = None
    for row in connection.execute(_OPEN, values).all():
        item_ids = loads(row.item_ids)
        if item_id in item_ids:
            if row.seen is None or item_ids.index(item_id) in loads(row.seen):
                return str(row.id)
            offered = offered or str(row.id)
    return offered


def pattern_of(item_id: str) -> str:
    """For LIKE on a round's `item_ids`."""
    return dumps(item_id).decode().replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")


def _after(bandit_id: int, place: Sequence[Any], *columns: Any) -> Select[*tuple[Any, ...]]:
    later = (rounds.c.logged_at >= place[0], tuple_(*_PLACE) > tuple_(*place))
    return select(*columns).where(rounds.c.bandit_id == bandit_id, *later).order_by(*_PLACE)


@cache
def _rounds_query(columns: int, lock: bool) -> Select[*tuple[Any, ...]]:
    query = select(*list(rounds.c)[:columns]).where(_OF_BANDIT, rounds.c.id.in_(bindparam("ids", expanding=True)))
    return query.order_by(rounds.c.id).with_for_update(key_share=True) if lock else query
