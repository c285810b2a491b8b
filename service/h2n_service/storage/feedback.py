"""Storing a batch of rewards and impressions in one transaction."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import Connection, bindparam, select, update

from h2n.errors import H2NError
from h2n_service import clock
from h2n_service.domain.feedback import ONLY_REWARD, FeedbackBatch, Impression, Receipt, Reward, claim_of, history_entry
from h2n_service.domain.history import UserKey
from h2n_service.domain.rounds import RewardRow
from h2n_service.domain.tasks import Kind
from h2n_service.storage import aliases, history, log, merges, tasks
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import rewards, rounds

T = TypeVar("T")

_CLAIMED = select(rewards).where(
    rewards.c.bandit_id == bindparam("bandit"), rewards.c.claim.in_(bindparam("claims", expanding=True))
)
_MARK_SEEN = update(rounds).where(rounds.c.bandit_id == bindparam("bandit"), rounds.c.id == bindparam("round"))


class Stored(NamedTuple, Generic[T]):
    """`users` may have a new entry of history. So may a duplicate's, whose first try was cut short."""

    results: list[T]
    users: set[UserKey]


def add_first_rewards(connection: Connection, batch: Sequence[tuple[Reward, int]]) -> Stored[bool]:
    """The short path, for rewards (each with its slot) of cached rounds that have no window. It reads little.

    Says which were new. The others need `apply`.
    """
    now, touched = clock.now(), set[UserKey]()
    first = {(reward.bandit_id, reward.round_id or "", slot): reward for reward, slot in reversed(batch)}
    rows = {key: RewardRow(*key, ONLY_REWARD, reward.value, False, now, None) for key, reward in first.items()}
    suffix = "ON CONFLICT DO NOTHING RETURNING bandit_id, round_id, slot"
    added = {key: first[key] for key in map(tuple, insert_rows(connection, rewards, sorted(rows.values()), suffix))}
    for bandit_id in {key[0] for key in added}:
        own = [rows[key] for key in added if key[0] == bandit_id]
        tasks.add(connection, bandit_id, Kind.REWARDED, [(row.round_id, now, row.slot, row.reward) for row in own])
        # Whose round it is comes from SQL, as a merge may have changed that since it was cached.
        telling = [row for row in own if first[row[:3]].enters_history]
        found = log.read_rounds(connection, bandit_id, sorted(row.round_id for row in telling), log.TERMS, lock=True)
        entries = [history_entry(row, found[row.round_id]) for row in telling if found[row.round_id].user_id]
        history.add(connection, entries)
        touched.update(entry[:2] for entry in entries)
    return Stored([added.get((reward.bandit_id, reward.round_id, slot)) is reward for reward, slot in batch], touched)


def apply(connection: Connection, batch: Sequence[Reward | Impression]) -> Stored[Receipt | H2NError]:
    """A rival that inserts the same key first fails this transaction, whose retry then sees a duplicate."""
    results: dict[int, Receipt | H2NError] = {}
    touched = set[UserKey]()
    for bandit_id in sorted({event.bandit_id for event in batch}):
        events = {index: event for index, event in enumerate(batch) if event.bandit_id == bandit_id}
        stored = _apply(connection, bandit_id, list(events.values()))
        results.update(zip(events, stored.results, strict=True))
        touched |= stored.users
    return Stored([results[index] for index in range(len(batch))], touched)


def _apply(connection: Connection, bandit_id: int, events: Sequence[Reward | Impression]) -> Stored[Receipt | H2NError]:
    """One bandit's share of a batch: read and lock its rounds, decide in memory, write once."""
    claims, targets = _find_rounds(connection, bandit_id, events)
    ids = sorted({round_id for round_id in targets if round_id is not None})
    locked = log.read_rounds(connection, bandit_id, ids, log.TERMS, lock=True)
    merged_into = partial(merges.merged_into, connection, bandit_id)
    owner = partial(_owner, connection, bandit_id)
    batch = FeedbackBatch(locked, log.read_rewards(connection, bandit_id, ids), claims, merged_into, owner, clock.now())
    results = [batch.add(event, round_id) for event, round_id in zip(events, targets, strict=True)]
    insert_rows(connection, rewards, sorted(batch.new_rewards, key=lambda row: row[:4]))
    if changed := [batch.rounds[round_id] for round_id in sorted({entry[0] for entry in batch.seen})]:
        marks = [{"bandit": bandit_id, "round": r.id, "seen": r.seen, "closes_at": r.closes_at} for r in changed]
        connection.execute(_MARK_SEEN, marks)
    tasks.add(connection, bandit_id, Kind.SEEN, batch.seen)
    recorded = [(row.round_id, row.created_at, row.slot, row.reward) for row in batch.new_rewards if not row.late]
    tasks.add(connection, bandit_id, Kind.REWARDED, recorded)
    history.add(connection, batch.entries)
    telling = (
        locked.get(round_id or "")
        for event, round_id in zip(events, targets, strict=True)
        if isinstance(event, Reward) and event.enters_history
    )
    return Stored(results, {(bandit_id, row.user_id) for row in telling if row and row.user_id})


def _find_rounds(
    connection: Connection, bandit_id: int, events: Sequence[Reward | Impression]
) -> tuple[dict[str, RewardRow], list[str | None]]:
    """The rewards that first tries stored, and each event's round. A retry goes to the round that took the first."""
    unnamed = {at: event for at, event in enumerate(events) if isinstance(event, Reward) and event.round_id is None}
    claimed = {at: claim for at, reward in unnamed.items() if (claim := claim_of(reward))}
    pages = (connection.execute(_CLAIMED, {"bandit": bandit_id, "claims": c}) for c in chunks([*claimed.values()]))
    claims = {row.claim: RewardRow(*row) for page in pages for row in page}
    # Most events of a large call are of users who have no open round, and must not cost a query each.
    searched = {reward.user_id or "" for reward in unnamed.values()}
    if len(searched) > 1:
        searched = log.may_have_open_rounds(connection, bandit_id, sorted(searched), or_merged=True)
    targets = [event.round_id for event in events]
    owners = aliases.owners(
        connection, bandit_id, {each.item_id or "" for each in unnamed.values() if each.user_id in searched}
    )
    for at, reward in unnamed.items():
        if earlier := claims.get(claimed.get(at, "")):
            targets[at] = earlier.round_id
        elif reward.user_id in searched:
            find, item_id = partial(_find_open_round, connection, bandit_id, reward.user_id or ""), reward.item_id or ""
            # An inline candidate may have been shown under an id that the catalogue has as an alias.
            targets[at] = (find(owners[item_id]) if item_id in owners else None) or find(item_id)
    return claims, targets


def _owner(connection: Connection, bandit_id: int, item_id: str) -> str | None:
    return aliases.owners(connection, bandit_id, [item_id]).get(item_id)


def _find_open_round(connection: Connection, bandit_id: int, user_id: str, item_id: str) -> str | None:
    if found := log.find_open_round(connection, bandit_id, user_id, item_id):
        return found
    # A page that was open during the sign-in still reports under the old id, whose rounds have moved.
    heirs = merges.merged_into(connection, bandit_id, user_id)
    holding = log.may_have_open_rounds(connection, bandit_id, list(heirs), or_merged=False)
    found_rounds = (
        log.find_open_round(connection, bandit_id, to, item_id, at) for to, at in heirs.items() if to in holding
    )
    return next(filter(None, found_rounds), None)
