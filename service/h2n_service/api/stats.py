"""The route and the body of /stats."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from h2n.schema.checks import check_placement
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.domain.settings import DAY
from h2n_service.domain.stats import EVERYWHERE
from h2n_service.storage import bandits, summaries

router = APIRouter(tags=["Bandits"], responses=documented("unknown_bandit"))


class Lift(BaseModel):
    """`lift` is the ratio of mean rewards minus 1, so 0.25 is 25% more; `low` and `high` are its 95% interval."""

    enough_data: bool
    lift: float | None
    low: float | None
    high: float | None
    treated_mean: float | None
    control_mean: float | None
    treated_count: int
    control_count: int
    note: str | None


class LiftPerUser(Lift):
    """The counts are users. The means are as they were, and the lift is of amounts that are capped and adjusted."""

    cap: float | None = Field(description="The most that one user counts for in the lift.")


class Revenue(BaseModel):
    """Purchases less returns. Without `window_seconds`, of the bandit's lifetime."""

    total: float
    attributed: float = Field(description="Of items that the buyer had been recommended.")
    by_placement: dict[str, float] = Field(description="The part of that which has a placement.")
    per_user: dict[str, float | None] = Field(description="Of all their purchases: `bandit` and `holdout`.")
    lift_vs_holdout: LiftPerUser


class Period(BaseModel):
    time: float = Field(description="The start, in Unix seconds.")
    rounds: int
    labels: int
    mean_reward: float | None = Field(description="Of the bandit's labels, uniform draws included.")
    random_reward: float | None
    holdout_reward: float | None


class Latency(BaseModel):
    """Seconds from a request's arrival to its decision, on all replicas. The commit comes on top."""

    p50: float | None
    p95: float | None
    p99: float | None


class CategoryStats(BaseModel):
    name: str
    chosen: int = Field(description="Times an item of this category was shown.")
    explored: int = Field(description="How many of those were uniform draws.")
    mean_reward: float | None


class ItemStats(BaseModel):
    id: str
    shown: int
    total_reward: float
    mean_reward: float | None


class PlacementStats(BaseModel):
    name: str
    shown: int
    mean_reward: float | None


class ImportProgress(BaseModel):
    rows: int = Field(description="Imported since none last waited for the trainer.")
    learned: int = Field(description="How many of those it has learned.")
    stage: str = Field(description="`learning`, or what the rest wait for: `neighbours` or `retraining`.")


class NeighbourStats(BaseModel):
    """Of the last build. Pulses and recent links do not wait for the next."""

    built_at: float
    entries: int = Field(description="Of users' histories, that it was built from.")
    left_out: int = Field(description="The oldest and weakest entries, for which it had no room.")
    left_out_until: float | None = Field(description="The time of the newest of those.")
    new_entries: int = Field(description="Events and imported rows that have come since.")
    erased_entries: int = Field(description="Entries that have been erased since, and that it still reflects.")


class Stats(BaseModel):
    bandit: str
    items: int = Field(description="Stored items, inactive and expired ones included.")
    rounds: int = Field(description="Lifetime count of rounds served.")
    rewards: int = Field(description="Lifetime count of feedback answered `recorded`.")
    imported: int = Field(description="Lifetime count of rows imported.")
    events: int = Field(description="Lifetime count of events, and of imported rows that have a user.")
    learned: int = Field(description="Lifetime count of labels learned, imported ones included.")
    model_version: int = Field(description="The newest version.")
    serving_version: int = Field(description="The oldest version that a worker of the answering replica serves.")
    pinned_version: int | None
    retraining: bool = Field(description="A rebuild, or a bulk of events, has yet to reach the newest model.")
    training_lag_seconds: float
    live_lag_seconds: float = Field(description="The same without imported rows, which live work goes ahead of.")
    import_progress: ImportProgress | None = Field(description="Null while no imported row waits.")
    neighbours: NeighbourStats | None = Field(description="Null until they are first built.")
    unlearned: int = Field(description="Recorded rewards and imported rows that the trainer has yet to take up.")
    silence: str = Field(description="What a shown item without a reward counts as: `miss`, or `unknown`.")
    window_seconds: float = Field(description="The span of `mean_reward`, the lifts, `latency` and `timeline`.")
    mean_reward: float | None
    lift_vs_random: Lift
    lift_vs_holdout: Lift
    revenue: Revenue
    latency: Latency
    bucket_seconds: int
    timeline: list[Period]
    categories: list[CategoryStats] = Field(description="The most shown, in the bandit's lifetime.")
    top_items: list[ItemStats] = Field(description="The most rewarded, in the bandit's lifetime.")
    placements: list[PlacementStats] = Field(description="All that have figures of their own, the most shown first.")
    warnings: list[str]


@router.get("/stats", response_model=Stats)
async def get_stats(
    replica: ThisReplica,
    bandit: NamedBandit,
    window_seconds: Annotated[
        float | None, Query(ge=1, le=36_500 * DAY, description="Default: all that is retained.")
    ] = None,
    placement: Annotated[str | None, Query(description="Only the rounds of this placement.")] = None,
) -> dict[str, Any]:
    """Counts, reward over time, lifts, and the state of training."""
    state = await replica.sql.read(bandits.read, bandit.state.id)
    named = check_placement(placement, replica.config.limits) or EVERYWHERE
    report = await replica.sql.read(summaries.read_report, state, window_seconds, named)
    workers = list(filter(None, await replica.on_every_worker(replica.describe, state.name)))
    report["warnings"] += [
        f"A rule names the key {key!r}, which no item has, so it matches as absent."
        for key in sorted({key for _, unknown_keys in workers for key in unknown_keys})
    ]
    oldest = min((version for version, _ in workers), default=bandit.model.snapshot.version)
    return report | {"serving_version": oldest}
