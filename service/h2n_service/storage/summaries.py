"""Running sums, kept by the trainer, from which /stats answers without reading the log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, case, func, select

from h2n_service import clock
from h2n_service.codec import digest, dumps, loads
from h2n_service.domain import stats
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.stats import (
    CATEGORY,
    COARSEST,
    EVERYWHERE,
    ITEM,
    MOST_PLACEMENTS,
    PLACEMENT,
    RESOLUTIONS,
    Periods,
    StatsIncrement,
    Sums,
    Tally,
    merge,
)
from h2n_service.domain.tasks import COUNTED
from h2n_service.domain.trials import holdout_revenue
from h2n_service.storage import trials
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import placements, summaries, tallies, tasks, training

_TOP = 20
_LIFETIME = 0  # in place of a period's length, for the sums of revenue that retention leaves
_LONGEST_NAME = 512
_REPLACE = "ON CONFLICT (bandit_id, placement, seconds, start) DO UPDATE SET sums = excluded.sums"
_ACCUMULATE = "ON CONFLICT (bandit_id, kind, name) DO UPDATE SET touched_at = excluded.touched_at, " + ", ".join(
    f"{name} = tallies.{name} + excluded.{name}" for name in ("shown", "explored", "labels", "reward")
)


def add(connection: Connection, bandit_id: int, increment: StatsIncrement) -> None:
    """Clients name the placements, so only the saved ones and the first so many others have figures of their own."""
    now, named, admitted = clock.now(), list(increment.by_placement), {EVERYWHERE}
    if not admitted.issuperset(named):
        admitted |= _saved_placements(connection, bandit_id)
        known = [row.name for row in _read_top(connection, bandit_id, PLACEMENT, None)]
        admitted.update([name for name in dict.fromkeys(known + named) if name not in admitted][:MOST_PLACEMENTS])
    if increment.lifetime:
        sums = merge(increment.lifetime.copy(), _read_lifetime(connection, bandit_id).get(0, {}))
        insert_rows(connection, summaries, [(bandit_id, EVERYWHERE, _LIFETIME, 0, dumps(sums))], _REPLACE)
    for placement in admitted.intersection(named):
        own = increment.by_placement[placement]
        _add_periods(connection, bandit_id, placement, own.periods)
        rows = [
            (bandit_id, _kind_in(kind, placement), _indexable(name), *count, now)
            for (kind, name), count in own.counts.items()
            if kind != PLACEMENT or name in admitted
        ]
        insert_rows(connection, tallies, rows, _ACCUMULATE)


def read_report(connection: Connection, state: BanditState, window: float | None, placement: str) -> dict[str, Any]:
    now = clock.now()
    sold = read_window(connection, state.id, window, EVERYWHERE) if window else _read_lifetime(connection, state.id)
    cells = trials.read_cells(connection, state.id, trials.last_stage(connection, state))
    window = window or max(60.0, min(now - state.created_at, state.settings.retention_seconds))
    periods = read_window(connection, state.id, window, placement)
    counts = read_counts(connection, state.id)
    if placement != EVERYWHERE:
        counts |= stats.counts_in(_read_periods(connection, state.id, COARSEST, 0, placement))
    state = replace(state, events=counts["events"])
    top = {kind: _read_top(connection, state.id, _kind_in(kind, placement), _TOP) for kind in (CATEGORY, ITEM)}
    top[PLACEMENT] = read_placements(connection, state.id)
    report = stats.report(state, now, window, periods, top)
    report["revenue"] = stats.revenue(sold, placement) | holdout_revenue(cells)
    return (
        counts
        | report
        | {"import_progress": stats.import_progress(state, counts), "neighbours": stats.last_build(state)}
    )


def read_window(connection: Connection, bandit_id: int, window: float, placement: str) -> Periods:
    return _read_periods(connection, bandit_id, stats.resolution(window), clock.now() - window, placement)


def read_placements(connection: Connection, bandit_id: int) -> list[Tally]:
    return _read_top(connection, bandit_id, PLACEMENT, None)


def read_items(connection: Connection, bandit_id: int, ids: Sequence[str], placement: str = EVERYWHERE) -> list[Tally]:
    """Of those that have one."""
    query = _tallies(bandit_id, _kind_in(ITEM, placement))
    return [Tally(*row) for some in chunks(ids) for row in connection.execute(query.where(tallies.c.name.in_(some)))]


def read_mean_reward(connection: Connection, state: BanditState) -> float | None:
    """Of the live labels that are retained."""
    return stats.mean_reward(_read_periods(connection, state.id, COARSEST, 0))


def read_most_rewarded(connection: Connection, bandit_id: int, limit: int) -> dict[str, float]:
    return {row.name: row.reward for row in _read_top(connection, bandit_id, ITEM, limit) if row.reward > 0}


def read_counts(connection: Connection, bandit_id: int) -> dict[str, int]:
    """The trainer's counts plus those still in its inbox, in one statement so that none is missed or counted twice."""
    sizes = (
        func.coalesce(func.sum(case((tasks.c.kind == kind.value, tasks.c.size))), 0).label(name)
        for name, kind in COUNTED.items()
    )
    waiting = select(*sizes).where(tasks.c.bandit_id == bandit_id).subquery()
    query = select(
        *((training.c[name] + waiting.c[name]).label(name) for name in COUNTED),
        (waiting.c.rewards + waiting.c.imported).label("unlearned"),
        waiting.c.imported.label("imports_waiting"),
        training.c.imported_before,
        training.c.learned,
        training.c.model_version,
    ).join_from(training, waiting, training.c.bandit_id == bandit_id)
    return {name: int(value) for row in connection.execute(query).all() for name, value in row._asdict().items()}


def _add_periods(connection: Connection, bandit_id: int, placement: str, periods: Mapping[int, Sums]) -> None:
    """Reading and then writing is safe for the one trainer."""
    now, rows = clock.now(), []
    for seconds, kept in RESOLUTIONS.items():
        merged, query = defaultdict[int, Sums](lambda: Sums(float)), _periods(bandit_id, placement, seconds)
        for start, sums in periods.items():
            if start > now - kept - seconds:
                merge(merged[start - start % seconds], sums)
        for starts in chunks(list(merged)):
            for start, stored in connection.execute(query.where(summaries.c.start.in_(starts))):
                merge(merged[start], loads(stored))
        rows += [(bandit_id, placement, seconds, start, dumps(sums)) for start, sums in merged.items()]
    insert_rows(connection, summaries, rows, _REPLACE)


def _saved_placements(connection: Connection, bandit_id: int) -> set[str]:
    return set(connection.scalars(select(placements.c.name).where(placements.c.bandit_id == bandit_id)))


def _kind_in(kind: str, placement: str) -> str:
    """A digest, since a placement's name and an item's id together may not fit an index entry."""
    return kind if placement == EVERYWHERE else f"{kind} {digest(placement)}"


def _indexable(name: str) -> str:
    """A category's path may be longer than an index entry of Postgres."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}… {digest(name)}"


def _read_top(connection: Connection, bandit_id: int, kind: str, limit: int | None) -> list[Tally]:
    order = tallies.c.reward if kind.startswith(ITEM) else tallies.c.shown
    query = _tallies(bandit_id, kind).order_by(order.desc()).limit(limit)
    return [Tally(*row) for row in connection.execute(query).all()]


def _tallies(bandit_id: int, kind: str) -> Any:
    return select(*tallies.c[Tally._fields]).where(tallies.c.bandit_id == bandit_id, tallies.c.kind == kind)


def _read_periods(
    connection: Connection, bandit_id: int, seconds: int, since: float, placement: str = EVERYWHERE
) -> Periods:
    query = _periods(bandit_id, placement, seconds).where(summaries.c.start > int(since) - seconds)
    return {start: loads(stored) for start, stored in connection.execute(query).all()}


def _read_lifetime(connection: Connection, bandit_id: int) -> Periods:
    return _read_periods(connection, bandit_id, _LIFETIME, -1)


def _periods(bandit_id: int, placement: str, seconds: int) -> Any:
    own = summaries.c.bandit_id == bandit_id, summaries.c.placement == placement, summaries.c.seconds == seconds
    return select(summaries.c.start, summaries.c.sums).where(*own)
