"""The figures of /stats: what the trainer adds up as it learns, and how a report reads those sums."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from h2n.evaluation.lift import BUCKETS, bucket_of, estimate_lift, estimate_lift_in_stages
from h2n.evaluation.lift import Sums as ArmSums
from h2n_service import clock
from h2n_service.domain import neighbours
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.rounds import HOLDOUT, StoredRound
from h2n_service.domain.settings import DAY
from h2n_service.domain.tasks import Sale
from h2n_service.domain.trials import TrialIncrement

Sums = defaultdict[str, float]
Periods = Mapping[int, Mapping[str, float]]  # by their start
ITEM, CATEGORY, PLACEMENT = "item", "category", "placement"
EVERYWHERE = ""  # in place of a placement
MOST_PLACEMENTS = 100
# The length of a period, and for how long such periods are kept. Each length is a multiple of the first.
RESOLUTIONS = {2: 600.0, 30: 7200.0, 600: 2.0 * DAY, 21_600: math.inf}
FINEST, COARSEST = min(RESOLUTIONS), max(RESOLUTIONS)

# The arms that labels are summed under. TREATED repeats the bandit's labels while a holdout is on. It and
# HOLDOUT are summed by stage, as `treated@POLICY:FRACTION`.
CHOSEN, RANDOM, TREATED = "chosen", "random", "treated"
_LATENCY_STEP = 1.2  # the ratio between two bins of the latency histogram
_POINTS = 60
_EVENTS = "events "  # and their type
_REVENUE, _ATTRIBUTED = "revenue", "attributed "  # the second has its placement
_LAGGING_SECONDS = 30
_MUTED = (
    "Most rounds teach nothing, as their browsers share few addresses. Name a proxy in H2N_TRUSTED_PROXIES, or raise "
    "H2N_VISITORS_PER_ITEM for an intranet or a trial."
)


class Tally(NamedTuple):
    """The totals of one item, category or placement."""

    name: str
    shown: int
    explored: int
    labels: int
    reward: float


@dataclass
class Increment:
    """`periods` are of the finest length, by their start. `counts` are a tally's four, by kind and name."""

    periods: defaultdict[int, Sums] = field(default_factory=lambda: defaultdict(lambda: Sums(float)))
    counts: defaultdict[tuple[str, str], list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0, 0, 0, 0.0])
    )


class StatsIncrement:
    """What one training step adds to the sums: of the whole bandit, and again of each placement."""

    def __init__(self, silence: float) -> None:
        self.by_placement = defaultdict[str, Increment](Increment)
        self.lifetime, self.trials, self._silence = Sums(float), TrialIncrement(), silence

    def add_sale(self, sale: Sale) -> None:
        sums = {_REVENUE: sale.revenue} | (
            {} if sale.placement is None else {_ATTRIBUTED + sale.placement: sale.revenue}
        )
        merge(self.by_placement[EVERYWHERE].periods[int(sale.time) // FINEST * FINEST], sums)
        merge(self.lifetime, sums)
        if sale.ids:
            self.trials.sales.append(sale)

    def add_round(self, round_: StoredRound, seconds: float) -> None:
        self.trials.add_round(round_)
        sums = {"rounds": 1, f"latency {round(math.log(max(seconds, 1e-5), _LATENCY_STEP))}": 1}
        self._add(round_, sums | {"muted": 1} if round_.is_muted else sums)

    def add_reward(self, round_: StoredRound) -> None:
        self._add(round_, {"rewards": 1})

    def add_shown(self, round_: StoredRound, slot: int) -> None:
        self._add(round_, {"shown": 1})
        for count in self._counts(round_, slot):
            count[0] += 1
            count[1] += round_.slots[slot].explored

    def add_label(self, round_: StoredRound, slot: int, reward: float, replaced: float | None) -> None:
        labels, reward = (1, reward) if replaced is None else (0, reward - replaced)
        self.trials.add_reward(round_, reward - labels * self._silence)
        for count in self._counts(round_, slot):
            count[2] += labels
            count[3] += reward
        row, stage = round_.row, round_.record.get("split")
        arms = [f"{HOLDOUT}@{stage}" if row.variant == HOLDOUT else RANDOM if round_.slots[slot].explored else CHOSEN]
        if row.variant != HOLDOUT and stage:
            arms.append(f"{TREATED}@{stage}")
        bucket = bucket_of(row.user_id or row.id)
        sums: dict[str, float] = {"labels": labels}
        for arm in arms:
            sums |= {f"{arm} labels {bucket}": labels, f"{arm} reward {bucket}": reward}
        self._add(round_, sums)

    def add_imported(self, item_id: str, rows: int, reward: float) -> None:
        count = self.by_placement[EVERYWHERE].counts[ITEM, item_id]
        count[2] += rows
        count[3] += reward

    def add_events(self, moment: float, types: Iterable[tuple[str, int]]) -> None:
        period = self.by_placement[EVERYWHERE].periods[int(moment) // FINEST * FINEST]
        merge(period, {_EVENTS + kind: count for kind, count in types})

    def _add(self, round_: StoredRound, sums: Mapping[str, float]) -> None:
        for increment in self._increments(round_):
            merge(increment.periods[int(round_.row.created_at) // FINEST * FINEST], sums)

    def _counts(self, round_: StoredRound, slot: int) -> list[list[float]]:
        item, increments = round_.slots[slot].item, self._increments(round_)
        keys = [(ITEM, item.id), *((CATEGORY, path) for path in item.categories)]
        counts = [increment.counts[key] for increment in increments for key in keys]
        return counts if round_.placement is None else [*counts, increments[0].counts[PLACEMENT, round_.placement]]

    def _increments(self, round_: StoredRound) -> list[Increment]:
        return [self.by_placement[name] for name in (EVERYWHERE, round_.placement) if name is not None]


def merge(total: Sums, part: Mapping[str, float]) -> Sums:
    for name, value in part.items():
        total[name] += value
    return total


def resolution(window: float) -> int:
    """The shortest periods that are kept for that long."""
    return next(seconds for seconds, kept in RESOLUTIONS.items() if window <= kept)


def report(
    state: BanditState, now: float, window: float, periods: Periods, top: Mapping[str, list[Tally]]
) -> dict[str, Any]:
    seconds = resolution(window)
    step = seconds * math.ceil(window / _POINTS / seconds)
    points = {start: Sums(float) for start in range(int(now - window) // step * step, int(now) + 1, step)}
    total = Sums(float)
    for start, sums in sorted(periods.items()):
        merge(total, sums)
        merge(points.get(start - start % step, Sums(float)), sums)
    return {
        "bandit": state.name,
        "items": state.item_count,
        "pinned_version": state.pinned_version,
        "retraining": state.rebuilding or neighbours.are_outdated(state) or neighbours.await_a_model(state),
        "training_lag_seconds": state.training_lag,
        "live_lag_seconds": state.live_lag,
        "silence": "unknown" if state.default_reward is None else "miss",
        "window_seconds": window,
        **_rewards(state, total),
        "latency": {f"p{percent}": _latency(total, percent / 100) for percent in (50, 95, 99)},
        "bucket_seconds": step,
        "timeline": [_point(start, sums) for start, sums in points.items()],
        "categories": [
            {
                "name": row.name,
                "chosen": row.shown,
                "explored": row.explored,
                "mean_reward": _ratio(row.reward, row.labels),
            }
            for row in top[CATEGORY]
        ],
        "top_items": [
            {
                "id": row.name,
                "shown": row.shown,
                "total_reward": row.reward,
                "mean_reward": _ratio(row.reward, row.labels),
            }
            for row in top[ITEM]
        ],
        "placements": [
            {"name": row.name, "shown": row.shown, "mean_reward": _ratio(row.reward, row.labels)}
            for row in top[PLACEMENT]
        ],
        "warnings": _warnings(state, total),
    }


def revenue(periods: Periods, placement: str) -> dict[str, Any]:
    """To a millionth, which hides the rounding of long sums."""
    total = _total(periods)
    parts = {name.removeprefix(_ATTRIBUTED): own for name, own in total.items() if name.startswith(_ATTRIBUTED)}
    parts = {name: own for name, own in parts.items() if placement in (EVERYWHERE, name)}
    by_placement = {name: round(own, 6) for name, own in sorted(parts.items(), key=lambda part: -part[1]) if name}
    return {
        "total": round(total[_REVENUE], 6),
        "attributed": round(sum(parts.values()), 6),
        "by_placement": by_placement,
    }


def import_progress(state: BanditState, counts: Mapping[str, int]) -> dict[str, Any] | None:
    """Of the rows that were imported since none last waited."""
    rows, waiting = counts["imported"] - counts["imported_before"], counts["imports_waiting"]
    is_building = neighbours.are_outdated(state) or neighbours.await_a_model(state)
    stage = "retraining" if state.rebuilding else "neighbours" if is_building else "learning"
    return {"rows": rows, "learned": rows - waiting, "stage": stage} if waiting else None


def earnings(state: BanditState, periods: Periods) -> dict[str, Any]:
    total = _total(periods)
    return {"rounds": round(total["rounds"]), **_rewards(state, total)}


def last_build(state: BanditState) -> dict[str, Any] | None:
    build = state.last_build
    waiting = {"new_entries": max(0, state.events - build.events), "erased_entries": state.erased - build.erased}
    return None if build.version is None else build._asdict() | waiting | {"built_at": build.started_at}


def event_types(periods: Periods) -> dict[str, int]:
    return {name.removeprefix(_EVENTS): round(n) for name, n in _total(periods).items() if name.startswith(_EVENTS)}


def coverage(items_by_showings: Mapping[int, int]) -> dict[str, int]:
    left, leading = sum(shown * items for shown, items in items_by_showings.items()) / 2, 0
    for shown, items in sorted(items_by_showings.items(), reverse=True):
        taken = min(items, max(0, math.ceil(left / shown)))
        left, leading = left - taken * shown, leading + taken
    return {"shown": sum(items_by_showings.values()), "with_half_of_slots": leading}


def counts_in(periods: Periods) -> dict[str, int]:
    total = _total(periods)
    return {"rounds": round(total["rounds"]), "rewards": round(total["rewards"]), "learned": round(total["labels"])}


def mean_reward(periods: Periods) -> float | None:
    return _mean(_total(periods), CHOSEN, RANDOM)


def _total(periods: Periods) -> Sums:
    return reduce(merge, periods.values(), Sums(float))


def _rewards(state: BanditState, total: Sums) -> dict[str, Any]:
    floor = state.settings.learning.reward_range[0]
    return {
        "mean_reward": _mean(total, CHOSEN, RANDOM),
        "lift_vs_random": asdict(estimate_lift(_arm(total, CHOSEN), _arm(total, RANDOM), floor)),
        "lift_vs_holdout": asdict(estimate_lift_in_stages(_stages(total, state.settings.holdout_policy), floor)),
    }


def _warnings(state: BanditState, total: Sums) -> list[str]:
    lag = state.live_lag if state.lease_until > clock.now() else state.training_lag
    build = state.last_build
    checks = {
        f"The log has outgrown a build, which left out {build.left_out:,} old and weak entries.": build.left_out,
        "Erased users still count in the neighbours, until their next build.": build.version
        and state.erased > build.erased,
        f"Training is {lag:,.0f} seconds behind. Is a trainer running?": lag > _LAGGING_SECONDS,
        "The neighbours could not be built. The trainer's log has the cause.": state.last_build.failed,
        "Training fails, so the last good model is served. The trainer's log has the cause.": state.failures > 0,
        f"Version {state.pinned_version} is pinned, so what is learned is not served.": state.pinned_version
        is not None,
        _MUTED: 2 * total["muted"] > total["rounds"],
    }
    found = [warning for warning, applies in checks.items() if applies]
    return found + state.feeds.warnings


def _point(start: int, sums: Sums) -> dict[str, Any]:
    return {
        "time": start,
        "rounds": round(sums["rounds"]),
        "labels": round(sums["labels"]),
        "mean_reward": _mean(sums, CHOSEN, RANDOM),
        "random_reward": _mean(sums, RANDOM),
        "holdout_reward": _mean(sums, *(HOLDOUT + stage for stage in _stage_names(sums))),
    }


def _stage_names(sums: Mapping[str, float]) -> list[str]:
    """In the order in which they began."""
    arms = (name.partition(" ")[0] for name in sums if name.startswith((HOLDOUT, TREATED)))
    return list(dict.fromkeys("".join(arm.partition("@")[1:]) for arm in arms))


def _stages(sums: Mapping[str, float], policy: str | None) -> list[tuple[ArmSums, ArmSums]]:
    """Those of one policy: the holdout's, or if there is none now, the last that there was."""
    policies = {stage: stage[1:].partition(":")[0] for stage in _stage_names(sums)}
    policy = policy or next(reversed(policies.values()), None)
    return [(_arm(sums, TREATED + s), _arm(sums, HOLDOUT + s)) for s, own in policies.items() if own == policy]


def _arm(sums: Mapping[str, float], arm: str) -> dict[int, tuple[float, float]]:
    counted = (bucket for bucket in range(BUCKETS) if f"{arm} labels {bucket}" in sums)
    return {bucket: (sums[f"{arm} labels {bucket}"], sums[f"{arm} reward {bucket}"]) for bucket in counted}


def _mean(sums: Mapping[str, float], *arms: str) -> float | None:
    cells = [cell for arm in arms for cell in _arm(sums, arm).values()]
    return _ratio(sum(reward for _, reward in cells), sum(count for count, _ in cells))


def _ratio(total: float, count: float) -> float | None:
    return total / count if count else None


def _latency(sums: Mapping[str, float], share: float) -> float | None:
    bins = sorted((int(name.split()[1]), count) for name, count in sums.items() if name.startswith("latency "))
    remaining = share * sum(count for _, count in bins)
    for exponent, count in bins:
        remaining -= count
        if remaining <= 0:
            return float(_LATENCY_STEP**exponent)
    return None
