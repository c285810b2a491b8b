"""A round as the log keeps it, and the rules by which its rewards become labels."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from h2n.schema.items import Item
from h2n.schema.records import Choice, Decision
from h2n.storage.upgrade.rounds import logged_row
from h2n_service.codec import loads
from h2n_service.domain.packing import unpack_record
from h2n_service.domain.settings import PROVISIONAL

BANDIT, HOLDOUT, IMPORTED = "bandit", "holdout", "imported"
IMPORT_PREFIX = "import:"
NOT_STARTED = 1e15  # the `closes_at` of a deferred round that nobody has seen yet
# Ends the id of a round that was served without SQL, so that any replica knows that it may be yet to come.
BACKLOG_MARK = "b"
_GENERATED_ID = re.compile(rf"[0-9a-f]{{32}}{BACKLOG_MARK}?")


class RoundRow(NamedTuple):
    """The columns of the `rounds` table, in its order. Readers that need no more leave off the last ones.

    `record` is JSON, which packing.py deflates: `context`, `k`, `model_version`, `catalog_version`,
    `selected_categories`, `eligible` and `items`, each [categories, features, probability, explored, expected reward].
    These appear only when set: `split` (the holdout's stage), `implicit`, `debug`, `warnings`, `history_items`,
    `known_as` (the user's id for the models), `placement`, `seed_items`, `relation`, `experiment` and its `trial`, and
    for each item, `scores`, `vectors`, `because` and `attributes`.
    `evidence` is a float16 row for each item: what was known of it when it was chosen.
    """

    bandit_id: int
    id: str
    logged_at: float
    created_at: float
    user_id: str | None
    variant: str
    aggregation: str
    default_reward: float | None
    window_seconds: float
    closes_at: float
    closed: bool
    seen: bytes | None
    item_ids: str
    origin: str | None = None
    fingerprint: str | None = None
    record: bytes = b""
    trace: bytes = b""
    evidence: bytes | None = None
    pool: bytes | None = None

    @property
    def windowed(self) -> bool:
        """Whether labels wait for the window's end. Otherwise a reward is final as soon as it comes."""
        return self.default_reward is not None or self.aggregation != "first"

    @property
    def seen_at(self) -> float | None:
        return None if self.closes_at == NOT_STARTED else self.closes_at - self.window_seconds

    @property
    def combines_rewards(self) -> bool:
        return self.aggregation in ("max", "sum")

    def is_over(self, now: float) -> bool:
        return self.windowed and (self.closed or now >= self.closes_at)

    def is_late(self, now: float) -> bool:
        return self.aggregation != PROVISIONAL and self.is_over(now)


class Served(NamedTuple):
    """A round on its way to the log. `known_as` is its user's id for the models, if their history could be read."""

    row: RoundRow
    seconds: float  # that its decision took
    known_as: str | None

    def predates_erasure(self, erased_at: float | None, now: float) -> bool:
        """Whether its request read a history from before that erasure, or began before it."""
        if erased_at is None:
            return False
        has_read_earlier = self.known_as not in (None, known_as(self.row.user_id or "", erased_at))
        return has_read_earlier or self.row.created_at - self.seconds <= erased_at <= now


def known_as(user_id: str, erased_at: float | None) -> str:
    """The id for the models, which must not find what they learned before an erasure. No caller can send it."""
    return user_id if erased_at is None else f"{user_id}\0{erased_at}"


class RewardRow(NamedTuple):
    """The columns of the `rewards` table, in its order."""

    bandit_id: int
    round_id: str
    slot: int
    event: str
    reward: float
    late: bool
    created_at: float
    claim: str | None


RewardsByRound = defaultdict[str, list[RewardRow]]


@dataclass(slots=True)
class Slot:
    item: Item
    probability: float | None
    explored: bool
    expected_reward: float | None


class StoredRound:
    """A row with its JSON decoded."""

    __slots__ = ("record", "row", "seen", "slots")

    def __init__(self, row: RoundRow) -> None:
        self.row = row
        self.record: dict[str, Any] = unpack_record(row.record)
        described = zip(loads(row.item_ids), self.record["items"], self.each("vectors"), strict=True)
        self.slots = [
            Slot(Item(item_id, tuple(categories), features, vector=vector), *choice)
            for item_id, (categories, features, *choice), vector in described
        ]
        self.seen: Sequence[int] = range(len(self.slots)) if row.seen is None else loads(row.seen)

    @property
    def known_as(self) -> str | None:
        name: str | None = self.record.get("known_as", self.row.user_id)
        return name

    @property
    def placement(self) -> str | None:
        return self.record.get("placement")

    @property
    def is_muted(self) -> bool:
        """A browser asked for it past its allowance, so it teaches nothing."""
        return "muted" in self.record

    def each(self, name: str) -> list[Any]:
        """A list of the record that has an entry for each item, or else as many nulls."""
        return self.record.get(name) or [None] * len(self.record["items"])

    def evidence(self, slot: int) -> Sequence[float]:
        if not self.row.evidence:
            return ()
        signals: list[float] = np.frombuffer(self.row.evidence, "<f2").reshape(len(self.slots), -1)[slot].tolist()
        return logged_row(signals)

    def decision(self) -> Decision:
        """The decision of a round that was served, as it was answered."""
        extras = zip(self.each("scores"), self.each("because"), self.each("attributes"), strict=True)
        choices = [
            Choice(s.item.id, s.expected_reward or 0.0, s.probability or 0.0, s.explored, s.item, score or 0.0, *asked)
            for s, (score, *asked) in zip(self.slots, extras, strict=True)
        ]
        record = self.record
        head = choices, record["selected_categories"], record["model_version"], 0, record["eligible"]
        return Decision(
            *head,
            record.get("debug"),
            history_items=record.get("history_items", 0),
            warnings=record.get("warnings", []),
        )

    def reward(self, slot: int, rewards: Sequence[RewardRow], reward_range: tuple[float, float]) -> float | None:
        values = [reward.reward for reward in rewards if reward.slot == slot and not reward.late]
        if not values:
            return None
        if not self.row.combines_rewards:
            return max(values)  # only a credited event can have joined the first
        return clip(sum(values) if self.row.aggregation == "sum" else max(values), reward_range)

    def label(self, slot: int, rewards: Sequence[RewardRow], reward_range: tuple[float, float]) -> float | None:
        """What the slot teaches if nothing more comes. One that nobody saw teaches nothing."""
        if self.is_muted:
            return None
        reward = self.reward(slot, rewards, reward_range)
        return self.row.default_reward if reward is None and slot in self.seen else reward


def clip(reward: float, reward_range: tuple[float, float]) -> float:
    return min(max(reward, reward_range[0]), reward_range[1])


def new_round_id(now: float) -> str:
    """Ids rise with time, so inserts touch only the end of the index however long the log is."""
    return f"{int(now * 1000):012x}{_random_suffix()}"


_ID_SUFFIXES: list[str] = []


def _random_suffix() -> str:
    """Drawn many at a time: each call of urandom gives up the GIL, and the event loop then waits to get it back."""
    while True:
        try:
            return _ID_SUFFIXES.pop()  # any thread may, which a generator would not allow
        except IndexError:
            _ID_SUFFIXES.extend(os.urandom(2560).hex(" ", 10).split())


def generated_at(round_id: str) -> float | None:
    return int(round_id[:12], 16) / 1000 if _GENERATED_ID.fullmatch(round_id) else None


def is_marked_as_backlog(round_id: str) -> bool:
    return len(round_id) > 32 and generated_at(round_id) is not None


def record_vectors(items: Sequence[Item]) -> dict[str, Any]:
    vectors = [item.vector for item in items]
    return {"vectors": vectors} if any(vectors) else {}
