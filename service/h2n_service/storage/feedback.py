"""Storing a batch of rewards and impressions in one transaction."""

from __future__ import annotations

import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select, update

from h2n.errors import H2NError
from h2n_service.domain.feedback import ONLY_REWARD, FeedbackBatch, Impression, Receipt, Reward, claim_of
from h2n_service.domain.rounds import RewardRow
from h2n_service.domain.tasks import Kind
from h2n_service.storage import log, tasks
from h2n_service.storage.database import insert_rows
from h2n_service.storage.tables import rewards, rounds

_CLAIMED = select(rewards).where(rewards.c.bandit_id == bindparam("bandit"), rewards.c.claim == bindparam("claimed"))
_MARK_SEEN = update(rounds).where(rounds.c.bandit_id == bindparam("bandit"), rounds.c.id == bindparam("round"))


def add_first_rewards(connection: Connection, batch: Sequence[tuple[Reward, int]]) -> list[bool]:
    """The short path, for rewards (each with its slot) of cached rounds that have no window: no read and no lock.

    Says which were new. The others need `apply`.
    """
    now = time.time()
    first = {(reward.bandit_id, reward.round_id, slot): reward for reward, slot in reversed(batch)}
    rows = sorted((*key, ONLY_REWARD, reward.value, False, now, None) for key, reward in first.items())
    suffix = "ON CONFLICT DO NOTHING RETURNING bandit_id, round_id, slot"
    added = {key: first[key] for key in map(tuple, insert_rows(connection, rewards, rows, suffix))}
    for bandit_id in {key[0] for key in added}:
        entries = [(key[1], now, key[2], reward.value) for key, reward in added.items() if key[0] == bandit_id]
        tasks.add(connection, bandit_id, Kind.REWARDED, entries)
    return [added.get((reward.bandit_id, reward.round_id, slot)) is reward for reward, slot in batch]


def apply(connection: Connection, batch: Sequence[Reward | Impression]) -> list[Receipt | H2NError]:
    """A rival that inserts the same key first fails this transaction, whose retry then sees a duplicate."""
    results: dict[int, Receipt | H2NError] = {}
    for bandit_id in sorted({event.bandit_id for event in batch}):
        events = {index: event for index, event in enumerate(batch) if event.bandit_id == bandit_id}
        results.update(zip(events, _apply(connection, bandit_id, list(events.values())), strict=True))
    return [results[index] for index in range(len(batch))]


def _apply(connection: Connection, bandit_id: int, events: Sequence[Reward | Impression]) -> list[Receipt | H2NError]:
    """One bandit's share of a batch: read and lock its rounds, decide in memory, write once."""
    claims: dict[str, RewardRow] = {}
    targets = [_find_round(connection, event, claims) for event in events]
    ids = sorted({round_id for round_id in targets if round_id is not None})
    locked = log.read_rounds(connection, bandit_id, ids, log.TERMS, lock=True)
    batch = FeedbackBatch(locked, log.read_rewards(connection, bandit_id, ids), claims, time.time())
    results = [batch.add(event, round_id) for event, round_id in zip(events, targets, strict=True)]
    insert_rows(connection, rewards, sorted(batch.new_rewards, key=lambda row: row[:4]))
    if changed := [batch.rounds[round_id] for round_id in sorted({entry[0] for entry in batch.seen})]:
        marks = [{"bandit": bandit_id, "round": r.id, "seen": r.seen, "closes_at": r.closes_at} for r in changed]
        connection.execute(_MARK_SEEN, marks)
    tasks.add(connection, bandit_id, Kind.SEEN, batch.seen)
    recorded = [(row.round_id, row.created_at, row.slot, row.reward) for row in batch.new_rewards if not row.late]
    tasks.add(connection, bandit_id, Kind.REWARDED, recorded)
    return results


def _find_round(connection: Connection, event: Reward | Impression, claims: dict[str, RewardRow]) -> str | None:
    """A retry goes to the round that took the first try, whose reward is then put in `claims`."""
    if event.round_id is not None:
        return event.round_id
    assert isinstance(event, Reward)
    assert event.user_id is not None
    assert event.item_id is not None
    if claim := claim_of(event):
        earlier = connection.execute(_CLAIMED, {"bandit": event.bandit_id, "claimed": claim}).first()
        if earlier is not None:
            claims[claim] = RewardRow(*earlier)
            return claims[claim].round_id
    return log.find_open_round(connection, event.bandit_id, event.user_id, event.item_id)
