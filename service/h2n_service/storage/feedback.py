"""Rewards and impressions: the rules of duplicates, conflicts and lateness, applied to a batch in one transaction."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from h2n.errors import H2NError, InvalidInput
from h2n_service.codec import digest, dumps, loads
from h2n_service.errors import Problem
from h2n_service.rounds import NOT_STARTED, RewardRow, RoundRow
from h2n_service.storage import log, tasks
from h2n_service.storage.database import insert_rows
from h2n_service.storage.tables import rewards, rounds

RECORDED, DUPLICATE, LATE, UNMATCHED = "recorded", "duplicate", "late", "unmatched"
ONLY_REWARD = ""  # the event under `first`: the primary key then admits one reward a slot

_CLAIMED = select(rewards).where(rewards.c.bandit_id == bindparam("bandit"), rewards.c.claim == bindparam("claimed"))
_MARK_SEEN = update(rounds).where(rounds.c.bandit_id == bindparam("bandit"), rounds.c.id == bindparam("round"))


@dataclass(slots=True)
class Reward:
    bandit_id: int
    round_id: str | None
    item_id: str | None
    user_id: str | None
    event_id: str | None
    value: float


@dataclass(slots=True)
class Impression:
    bandit_id: int
    round_id: str
    item_ids: Sequence[str]


class Receipt(NamedTuple):
    status: str
    round_id: str | None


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
        tasks.add(connection, bandit_id, tasks.Kind.REWARDED, entries)
    return [added.get((reward.bandit_id, reward.round_id, slot)) is reward for reward, slot in batch]


def apply(connection: Connection, batch: Sequence[Reward | Impression]) -> list[Receipt | H2NError]:
    """A rival that inserts the same key first fails this transaction, whose retry then sees a duplicate."""
    results: dict[int, Receipt | H2NError] = {}
    for bandit_id in sorted({event.bandit_id for event in batch}):
        events = {index: event for index, event in enumerate(batch) if event.bandit_id == bandit_id}
        results.update(zip(events, _Ledger(connection, bandit_id).apply(list(events.values())), strict=True))
    return [results[index] for index in range(len(batch))]


def slot_of(item_ids: list[str], item_id: str | None, field: str = "item_id") -> int:
    if item_id is None:
        if len(item_ids) != 1:
            raise InvalidInput(field, f"is needed, because this round showed {len(item_ids)} items")
        return 0
    if item_id not in item_ids:
        raise InvalidInput(field, f"{item_id!r} was not shown in this round")
    return item_ids.index(item_id)


def unknown_round(round_id: str) -> Problem:
    detail = f"This bandit has no round {round_id!r}. Check ?bandit=; the round may also be erased or past retention."
    return Problem("unknown_round", detail, "round_id")


class _Ledger:
    """One bandit's share of a batch: read and lock its rounds, decide in memory, write once."""

    def __init__(self, connection: Connection, bandit_id: int) -> None:
        self._connection, self._bandit_id = connection, bandit_id
        self._claims: dict[str, RewardRow] = {}
        self._new: list[RewardRow] = []
        self._seen: list[tuple[str, float, list[int], bool]] = []

    def apply(self, events: Sequence[Reward | Impression]) -> list[Receipt | H2NError]:
        targets = [self._target(event) for event in events]
        ids = sorted({round_id for round_id in targets if round_id is not None})
        self._rounds = log.read_rounds(self._connection, self._bandit_id, ids, log.TERMS, lock=True)
        self._rewards = log.read_rewards(self._connection, self._bandit_id, ids)
        self._now = time.time()
        results: list[Receipt | H2NError] = []
        for event, round_id in zip(events, targets, strict=True):
            try:
                results.append(Receipt(self._judge(event, round_id), round_id))
            except H2NError as error:
                results.append(error.with_traceback(None))
        self._write()
        return results

    def _target(self, event: Reward | Impression) -> str | None:
        if event.round_id is not None:
            return event.round_id
        assert isinstance(event, Reward)
        assert event.user_id is not None
        assert event.item_id is not None
        if claim := _claim(event):
            earlier = self._connection.execute(_CLAIMED, {"bandit": self._bandit_id, "claimed": claim}).first()
            if earlier is not None:
                self._claims[claim] = RewardRow(*earlier)
                return self._claims[claim].round_id
        return log.find_open_round(self._connection, self._bandit_id, event.user_id, event.item_id)

    def _judge(self, event: Reward | Impression, round_id: str | None) -> str:
        if round_id is None:
            return UNMATCHED
        row = self._rounds.get(round_id)
        if row is None:
            raise unknown_round(round_id)
        return self._reward(event, row) if isinstance(event, Reward) else self._impression(event, row)

    def _impression(self, impression: Impression, row: RoundRow) -> str:
        if row.seen is None:
            detail = 'All items of this round already count as seen. Send "defer": true with /recommend.'
            raise Problem("not_deferred", detail, "round_id")
        item_ids = loads(row.item_ids)
        slots = {slot_of(item_ids, item_id, f"item_ids[{i}]") for i, item_id in enumerate(impression.item_ids)}
        if slots.issubset(loads(row.seen)):
            return DUPLICATE
        if row.is_over(self._now):
            return LATE
        self._see(row, slots)
        return RECORDED

    def _reward(self, reward: Reward, row: RoundRow) -> str:
        slot = slot_of(loads(row.item_ids), reward.item_id)
        if reward.user_id is not None and reward.user_id != row.user_id and row.user_id is not None:
            raise InvalidInput("user_id", "is not the user of this round; leave it out when round_id is given")
        stored = {earlier.event: earlier for earlier in self._rewards[row.id] if earlier.slot == slot}
        event, claim, late = _event(reward, row), _claim(reward), row.is_over(self._now)
        earlier = self._claims.get(claim or "") or stored.get(event)
        if late and event == ONLY_REWARD and not (earlier and earlier.reward == reward.value):
            event = f"late {reward.value!r}"
            earlier = self._claims.get(claim or "") or stored.get(event)
        if earlier is not None:
            if earlier.reward != reward.value:
                raise _conflict(earlier, row)
            return LATE if earlier.late else DUPLICATE
        new = RewardRow(self._bandit_id, row.id, slot, event, reward.value, late, self._now, claim)
        self._new.append(new)
        self._rewards[row.id].append(new)
        if claim:
            self._claims[claim] = new
        if late:
            return LATE
        self._see(row, {slot})
        return RECORDED

    def _see(self, row: RoundRow, slots: set[int]) -> None:
        if row.seen is None or not (fresh := sorted(slots.difference(loads(row.seen)))):
            return
        first = row.closes_at == NOT_STARTED
        closes_at = self._now + row.window_seconds if first else row.closes_at
        self._rounds[row.id] = row._replace(seen=dumps(sorted(loads(row.seen) + fresh)), closes_at=closes_at)
        self._seen.append((row.id, row.logged_at, fresh, first))

    def _write(self) -> None:
        connection, bandit_id = self._connection, self._bandit_id
        insert_rows(connection, rewards, sorted(self._new, key=lambda row: row[:4]))
        if changed := [self._rounds[round_id] for round_id in sorted({entry[0] for entry in self._seen})]:
            marks = [{"bandit": bandit_id, "round": r.id, "seen": r.seen, "closes_at": r.closes_at} for r in changed]
            connection.execute(_MARK_SEEN, marks)
        tasks.add(connection, bandit_id, tasks.Kind.SEEN, self._seen)
        recorded = [(row.round_id, row.created_at, row.slot, row.reward) for row in self._new if not row.late]
        tasks.add(connection, bandit_id, tasks.Kind.REWARDED, recorded)


def _event(reward: Reward, row: RoundRow) -> str:
    if row.aggregation == "first":
        return ONLY_REWARD
    if reward.event_id is not None:
        return digest(reward.event_id)
    if row.aggregation == "sum":
        raise InvalidInput("event_id", "is needed when reward_aggregation is sum, or a retry would count twice")
    return os.urandom(16).hex()


def _claim(reward: Reward) -> str | None:
    if reward.round_id is not None or reward.event_id is None:
        return None
    return digest(reward.user_id, reward.item_id, reward.event_id)


def _conflict(earlier: RewardRow, row: RoundRow) -> Problem:
    if row.aggregation == "first":
        remedy = "Set reward_aggregation to max or sum to combine several."
        return Problem("reward_conflict", f"This item already has the reward {earlier.reward:g}. {remedy}", "reward")
    detail = f"This event_id already has the reward {earlier.reward:g}. Give each event an id of its own."
    return Problem("event_conflict", detail, "event_id")
