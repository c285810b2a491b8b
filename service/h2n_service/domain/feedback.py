"""Rewards and impressions, and the rules of duplicates, conflicts and lateness."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from h2n.errors import H2NError, InvalidInput
from h2n_service.codec import digest, dumps, loads
from h2n_service.domain.history import NO_USER, EventRow, serial_of
from h2n_service.domain.rounds import NOT_STARTED, RewardRow, RewardsByRound, RoundRow
from h2n_service.errors import Problem

RECORDED, DUPLICATE, LATE, UNMATCHED = "recorded", "duplicate", "late", "unmatched"
ONLY_REWARD = ""  # the event under `first`: the primary key then admits one reward a slot
MOST_REWARDS = 1000  # of one round. Each further one is judged against all of them, in a commit that others share


@dataclass(slots=True)
class Reward:
    bandit_id: int
    round_id: str | None
    item_id: str | None
    user_id: str | None
    event_id: str | None
    value: float
    enters_history: bool = False
    is_event: bool = False  # credited by `event_rewards`


@dataclass(slots=True)
class Impression:
    bandit_id: int
    round_id: str
    item_ids: Sequence[str]
    owner: str | None = None  # a token's user, who must have the round, or have had it until they signed in


class Receipt(NamedTuple):
    status: str
    round_id: str | None


class FeedbackBatch:
    """Judges feedback in order, against its locked rounds and their rewards, and collects what is to be stored."""

    def __init__(
        self,
        rounds: dict[str, RoundRow],
        rewards: RewardsByRound,
        claims: dict[str, RewardRow],
        merged_into: Callable[[str], Mapping[str, float]],
        owner: Callable[[str], str | None],
        now: float,
    ) -> None:
        self.rounds, self._rewards, self._claims, self._now = rounds, rewards, claims, now
        self._merged_into, self._owner = merged_into, owner
        self.entries: list[EventRow] = []  # of histories
        self.new_rewards: list[RewardRow] = []
        self.seen: list[tuple[str, float, list[int], bool]] = []  # the entries of a SEEN task

    def add(self, event: Reward | Impression, round_id: str | None) -> Receipt | H2NError:
        try:
            return Receipt(self._judge(event, round_id), round_id)
        except H2NError as error:
            return error.with_traceback(None)

    def _judge(self, event: Reward | Impression, round_id: str | None) -> str:
        if round_id is None:
            return UNMATCHED
        row = self.rounds.get(round_id)
        if row is None:
            raise unknown_round(round_id)
        return self._reward(event, row) if isinstance(event, Reward) else self._impression(event, row)

    def _impression(self, impression: Impression, row: RoundRow) -> str:
        if impression.owner is not None and impression.owner not in (row.user_id, row.origin):
            raise unknown_round(row.id)
        if row.seen is None:
            detail = 'All items of this round already count as seen. Send "defer": true with /recommend.'
            raise Problem("not_deferred", detail, "round_id")
        item_ids = loads(row.item_ids)
        slots = {self._slot(item_ids, item_id, f"item_ids[{i}]") for i, item_id in enumerate(impression.item_ids)}
        if slots.issubset(loads(row.seen)):
            return DUPLICATE
        if row.is_late(self._now):
            return LATE
        self._see(row, slots)
        return RECORDED

    def _reward(self, reward: Reward, row: RoundRow) -> str:
        slot = self._slot(loads(row.item_ids), reward.item_id, "item_id")
        if reward.user_id is not None and not self._may_reward(reward.user_id, row):
            raise InvalidInput("user_id", "is not the user of this round; leave it out when round_id is given")
        stored = {earlier.event: earlier for earlier in self._rewards[row.id] if earlier.slot == slot}
        event, claim, late = _event(reward, row), claim_of(reward), row.is_late(self._now)
        if reward.is_event and event == ONLY_REWARD and stored and row.windowed and not late:
            if reward.value <= max(each.reward for each in stored.values()):
                return DUPLICATE
            event = f"raised {reward.value!r}"
        earlier = self._claims.get(claim or "") or stored.get(event)
        if late and event == ONLY_REWARD and not (earlier and earlier.reward == reward.value):
            event = f"late {reward.value!r}"
            earlier = self._claims.get(claim or "") or stored.get(event)
        if earlier is not None:
            if earlier.reward != reward.value:
                raise _conflict(earlier, row)
            return LATE if earlier.late else DUPLICATE
        if stored and len(self._rewards[row.id]) >= MOST_REWARDS:  # an item's first reward is never crowded out
            detail = f"A round takes {MOST_REWARDS:,} rewards, late ones included. Combine them before you send them."
            raise Problem("too_many_rewards", detail, "round_id")
        new = RewardRow(row.bandit_id, row.id, slot, event, reward.value, late, self._now, claim)
        self.new_rewards.append(new)
        self._rewards[row.id].append(new)
        if reward.enters_history and row.user_id is not None:
            self.entries.append(history_entry(new, row))
        if claim:
            self._claims[claim] = new
        if late:
            return LATE
        self._see(row, {slot})
        return RECORDED

    def _slot(self, shown: list[str], item_id: str | None, field: str) -> int:
        if item_id is not None and item_id not in shown and (owner := self._owner(item_id)) in shown:
            item_id = owner
        return slot_of(shown, item_id, field)

    def _may_reward(self, user_id: str, row: RoundRow) -> bool:
        """A former id speaks for what was shown until the sign-in. After that the device may be someone else's."""
        return row.user_id in (None, user_id) or row.logged_at <= self._merged_into(user_id).get(row.user_id or "", 0)

    def _see(self, row: RoundRow, slots: set[int]) -> None:
        if row.seen is None or not (fresh := sorted(slots.difference(loads(row.seen)))):
            return
        first = row.closes_at == NOT_STARTED
        closes_at = self._now + row.window_seconds if first else row.closes_at
        self.rounds[row.id] = row._replace(seen=dumps(sorted(loads(row.seen) + fresh)), closes_at=closes_at)
        self.seen.append((row.id, row.logged_at, fresh, first))


def history_entry(reward: RewardRow, row: RoundRow) -> EventRow:
    now, item_id, serial = reward.created_at, loads(row.item_ids)[reward.slot], serial_of(*reward[1:4])
    user_id = row.user_id or NO_USER
    return EventRow(row.bandit_id, user_id, now, serial, now, item_id, reward=reward.reward, origin=row.origin)


def slot_of(item_ids: list[str], item_id: str | None, field: str = "item_id") -> int:
    if item_id is None:
        if len(item_ids) != 1:
            raise InvalidInput(field, f"is needed, because this round showed {len(item_ids)} items")
        return 0
    if item_id not in item_ids:
        raise InvalidInput(field, f"{item_id!r} was not shown in this round")
    return item_ids.index(item_id)


def unknown_round(round_id: str, field: str = "round_id") -> Problem:
    detail = f"This bandit has no round {round_id!r}. Check ?bandit=; the round may also be erased or past retention."
    return Problem("unknown_round", detail, field)


def _event(reward: Reward, row: RoundRow) -> str:
    if not row.combines_rewards:
        return ONLY_REWARD
    if reward.event_id is not None:
        return digest(reward.event_id)
    if row.aggregation == "sum":
        raise InvalidInput("event_id", "is needed when reward_aggregation is sum, or a retry would count twice")
    return os.urandom(16).hex()


def claim_of(reward: Reward) -> str | None:
    if reward.round_id is not None or reward.event_id is None:
        return None
    return digest(reward.user_id, reward.item_id, reward.event_id)


def _conflict(earlier: RewardRow, row: RoundRow) -> Problem:
    if not row.combines_rewards:
        remedy = "Set reward_aggregation to max or sum to combine several."
        return Problem("reward_conflict", f"This item already has the reward {earlier.reward:g}. {remedy}", "reward")
    detail = f"This event_id already has the reward {earlier.reward:g}. Give each event an id of its own."
    return Problem("event_conflict", detail, "event_id")
