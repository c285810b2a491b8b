"""Running sums, kept by the trainer, from which /stats answers without reading the log."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, case, func, select

from h2n_service.codec import dumps, loads
from h2n_service.settings import DAY
from h2n_service.storage.database import chunks, insert_rows
from h2n_service.storage.tables import summaries, tallies, tasks, training
from h2n_service.storage.tasks import Kind

Sums = defaultdict[str, float]
ITEM, CATEGORY = "item", "category"
# The length of a period, and for how long such periods are kept. Each length is a multiple of the first.
RESOLUTIONS = {2: 600.0, 30: 7200.0, 600: 2.0 * DAY, 21_600: math.inf}
FINEST, COARSEST = min(RESOLUTIONS), max(RESOLUTIONS)

_REPLACE = "ON CONFLICT (bandit_id, seconds, start) DO UPDATE SET sums = excluded.sums"
_ACCUMULATE = "ON CONFLICT (bandit_id, kind, name) DO UPDATE SET touched_at = excluded.touched_at, " + ", ".join(
    f"{name} = tallies.{name} + excluded.{name}" for name in ("shown", "explored", "labels", "reward")
)


def merge(total: Sums, part: Mapping[str, float]) -> Sums:
    for name, value in part.items():
        total[name] += value
    return total


def add_periods(connection: Connection, bandit_id: int, periods: Mapping[int, Sums]) -> None:
    """`periods` are of the finest length, by their start. Reading and then writing is safe for the one trainer."""
    now, rows = time.time(), []
    for seconds, kept in RESOLUTIONS.items():
        merged = defaultdict[int, Sums](lambda: Sums(float))
        for start, sums in periods.items():
            if start > now - kept - seconds:
                merge(merged[start - start % seconds], sums)
        for starts in chunks(list(merged)):
            for start, stored in connection.execute(_periods(bandit_id, seconds).where(summaries.c.start.in_(starts))):
                merge(merged[start], loads(stored))
        rows += [(bandit_id, seconds, start, dumps(sums)) for start, sums in merged.items()]
    insert_rows(connection, summaries, rows, _REPLACE)


def read_periods(connection: Connection, bandit_id: int, seconds: int, since: float) -> dict[int, dict[str, float]]:
    query = _periods(bandit_id, seconds).where(summaries.c.start > int(since) - seconds)
    return {start: loads(stored) for start, stored in connection.execute(query).all()}


def add_tallies(connection: Connection, bandit_id: int, counts: Mapping[tuple[str, str], list[float]]) -> None:
    """`counts` are shown, explored, labels and reward, by kind and name."""
    now = time.time()
    insert_rows(connection, tallies, [(bandit_id, *key, *count, now) for key, count in counts.items()], _ACCUMULATE)


def read_tallies(connection: Connection, bandit_id: int, kind: str, limit: int) -> list[Row[Any]]:
    order = tallies.c.reward if kind == ITEM else tallies.c.shown
    query = select(tallies).where(tallies.c.bandit_id == bandit_id, tallies.c.kind == kind)
    return list(connection.execute(query.order_by(order.desc()).limit(limit)).all())


def read_ranking(connection: Connection, bandit_id: int, limit: int) -> list[str]:
    rewarded = (tallies.c.bandit_id == bandit_id, tallies.c.kind == ITEM, tallies.c.reward > 0)
    query = select(tallies.c.name).where(*rewarded).order_by(tallies.c.reward.desc()).limit(limit)
    return list(connection.scalars(query).all())


def read_counts(connection: Connection, bandit_id: int) -> dict[str, int]:
    """The trainer's counts plus those still in its inbox, in one statement so that none is missed or counted twice."""
    kinds = {"rounds": Kind.SERVED, "rewards": Kind.REWARDED, "imported": Kind.IMPORTED}
    sizes = (
        func.coalesce(func.sum(case((tasks.c.kind == kind.value, tasks.c.size))), 0).label(name)
        for name, kind in kinds.items()
    )
    waiting = select(*sizes).where(tasks.c.bandit_id == bandit_id).subquery()
    query = select(
        *((training.c[name] + waiting.c[name]).label(name) for name in kinds),
        (waiting.c.rewards + waiting.c.imported).label("unlearned"),
        training.c.learned,
        training.c.model_version,
    ).join_from(training, waiting, training.c.bandit_id == bandit_id)
    return {name: int(value) for row in connection.execute(query).all() for name, value in row._asdict().items()}


def _periods(bandit_id: int, seconds: int) -> Any:
    of_length = (summaries.c.bandit_id == bandit_id, summaries.c.seconds == seconds)
    return select(summaries.c.start, summaries.c.sums).where(*of_length)
