"""Past interactions, stored as rounds of one item so that export, erasure and rebuilds treat them like any other."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from sqlalchemy import Connection

from h2n.checks import check_context_length, check_item_length
from h2n.items import Item
from h2n_service.codec import dumps, loads
from h2n_service.domain.feedback import ONLY_REWARD
from h2n_service.domain.history import IMPORT, NO_USER, EventRow, serial_of
from h2n_service.domain.rounds import IMPORT_PREFIX, IMPORTED, RewardRow, RoundRow, record_vectors
from h2n_service.domain.tasks import Kind
from h2n_service.storage import bandits, catalog, history, log, tasks
from h2n_service.storage.database import insert_rows
from h2n_service.storage.tables import rewards

_TICK = 1e-6  # spaces the rows' times of logging, which keeps them in the file's order


@dataclass(slots=True)
class Interaction:
    key: str
    user_id: str | None
    context: Any
    item_id: str
    item: Item | None
    reward: float
    time: float | None
    probability: float | None
    implicit: bool


def add(connection: Connection, bandit_id: int, batch: Sequence[Interaction], check_size: bandits.SizeCheck) -> int:
    """Returns how many were new."""
    _fix_lengths(connection, bandit_id, batch, check_size)
    held, now = _held_keys(connection, bandit_id, [row.key for row in batch]), time.time()
    unheld = [row for row in batch if row.key not in held]
    # Entries of history outlive their rounds, so it is they that recognise a row.
    is_new = history.add(connection, [_entry(bandit_id, row, now + n * _TICK) for n, row in enumerate(unheld)])
    fresh = {IMPORT_PREFIX + row.key: row for row in compress(unheld, is_new)}
    known = catalog.read_many(connection, bandit_id, list({row.item_id for row in fresh.values() if row.item is None}))
    rows = [
        _round(bandit_id, round_id, row, row.item or known.get(row.item_id) or Item(row.item_id), now + index * _TICK)
        for index, (round_id, row) in enumerate(fresh.items())
    ]
    added = log.add_rounds(connection, rows)
    new = [(row, fresh[row.id].reward) for row in rows if row[:2] in added]
    outcomes = [
        RewardRow(bandit_id, row.id, 0, ONLY_REWARD, reward, False, row.created_at, None) for row, reward in new
    ]
    insert_rows(connection, rewards, outcomes)
    tasks.add(connection, bandit_id, Kind.IMPORTED, [(row.id, row.logged_at, reward) for row, reward in new])
    return len(outcomes)


def _fix_lengths(
    connection: Connection, bandit_id: int, batch: Sequence[Interaction], check_size: bandits.SizeCheck
) -> None:
    state = bandits.read(connection, bandit_id, lock=True)
    context, item = state.context_length, state.item_length
    for index, row in enumerate(batch):
        context = check_context_length(row.context, context, f"rows[{index}].")
        if row.item:
            item = check_item_length(row.item, item, f"rows[{index}].item")
    bandits.fix_lengths(connection, bandit_id, context, item, check_size)


def _held_keys(connection: Connection, bandit_id: int, keys: Sequence[str]) -> set[str]:
    """Those in the log, also as ROUND_ID:SLOT: importing a bandit's own export teaches it nothing twice."""
    ids = list({key.rpartition(":")[0] for key in keys} - {""}) + [IMPORT_PREFIX + key for key in keys]
    found = log.read_rounds(connection, bandit_id, ids, log.TERMS).values()
    slots = {f"{row.id}:{slot}" for row in found for slot in range(len(loads(row.item_ids)))}
    return slots | {row.id.removeprefix(IMPORT_PREFIX) for row in found if row.variant == IMPORTED}


def _entry(bandit_id: int, row: Interaction, now: float) -> EventRow:
    moment = now if row.time is None else min(row.time, now)
    head = bandit_id, row.user_id or NO_USER, moment, serial_of(IMPORT, row.key), now, row.item_id
    return EventRow(*head, reward=row.reward, implicit=row.implicit, import_key=row.key)


def _round(bandit_id: int, round_id: str, row: Interaction, item: Item, logged_at: float) -> RoundRow:
    record = {"context": row.context, "items": [(item.categories, item.features, row.probability, False, None)]}
    record |= record_vectors([item])
    created_at = logged_at if row.time is None else min(row.time, logged_at)
    return RoundRow(
        bandit_id=bandit_id,
        id=round_id,
        logged_at=logged_at,
        created_at=created_at,
        user_id=row.user_id,
        variant=IMPORTED,
        aggregation="first",
        default_reward=None,
        window_seconds=0.0,
        closes_at=created_at,
        closed=True,
        seen=None,
        item_ids=dumps([row.item_id]).decode(),
        record=dumps(record | {"implicit": True} if row.implicit else record),
    )
