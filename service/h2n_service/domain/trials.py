"""A trial puts users in groups at random: an experiment, or a stage of the holdout. These are its sums per user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any, NamedTuple

from h2n.evaluation.per_user import Cells, cell_of, compare
from h2n_service.codec import digest
from h2n_service.domain.rounds import BANDIT, HOLDOUT, StoredRound
from h2n_service.domain.tasks import Sale

MEASURES = REWARD, PURCHASES, REVENUE = "reward", "purchases", "revenue"
OF_HOLDOUT = "holdout "  # and its stage. An experiment's trial is its id
Key = tuple[str, str]  # a participant's digest, and the trial
TrialCells = Mapping[tuple[str, str], Cells]  # by variant and measure


class Participant(NamedTuple):
    """The columns of the `participants` table, in its order."""

    bandit_id: int
    digest: str
    trial: str
    variant: str
    joined_at: float
    spent_before: float
    reward: float = 0.0
    purchases: float = 0.0
    revenue: float = 0.0

    def cells(self) -> Iterator[tuple[tuple[Any, ...], Sequence[float]]]:
        """Each with its key in the table of cells."""
        for measure in (REVENUE,) if self.trial.startswith(OF_HOLDOUT) else MEASURES:
            bins, sums = cell_of(getattr(self, measure), self.spent_before)
            yield (self.bandit_id, self.trial, self.variant, measure, *bins), sums


class Join(NamedTuple):
    user_id: str | None
    variant: str
    time: float


@dataclass
class TrialIncrement:
    """What one training step brings. A user joins a trial with their first round in it."""

    joins: dict[Key, Join] = field(default_factory=dict)
    rewards: defaultdict[Key, float] = field(default_factory=lambda: defaultdict(float))
    sales: list[Sale] = field(default_factory=list)

    def add_round(self, round_: StoredRound) -> None:
        row, record, variants = round_.row, round_.record, {}
        if "trial" in record:
            variants[record["trial"]] = record["experiment"]["variant"]
        if "split" in record and row.user_id is not None:  # a stranger's purchases are not known
            variants[OF_HOLDOUT + record["split"]] = row.variant
        for trial, variant in variants.items():
            join = Join(row.origin or row.user_id, variant, row.created_at)
            key = _digest_of(round_), trial
            self.joins[key] = min(self.joins.get(key, join), join, key=lambda each: each.time)

    def add_reward(self, round_: StoredRound, reward: float) -> None:
        if reward and "trial" in round_.record:
            self.rewards[_digest_of(round_), round_.record["trial"]] += reward

    def after(self, before: Mapping[Key, Participant]) -> dict[Key, Participant]:
        """In each trial a sale counts once: for the first of its buyer's ids to join, if they had by then."""
        found, trials = dict(before), {trial for _, trial in before}
        for key in self.rewards.keys() & found:
            found[key] = found[key]._replace(reward=round(found[key].reward + self.rewards[key], 9))
        for sale, trial in product(self.sales, trials):
            joined = (found[each, trial] for each in sale.ids if (each, trial) in found)
            if (own := min(joined, key=lambda each: each.joined_at, default=None)) and own.joined_at <= sale.bought_at:
                revenue = round(own.revenue + sale.revenue, 6)
                found[own.digest, trial] = own._replace(purchases=own.purchases + sale.purchases, revenue=revenue)
        return found


def _digest_of(round_: StoredRound) -> str:
    """Of the id that the round was served to, which chose its variant, whatever it was merged into since."""
    row = round_.row
    return digest(row.origin or row.user_id) if row.user_id else digest("round", row.id)


def results(variants: Sequence[str], cells: TrialCells) -> dict[str, dict[str, Any]]:
    """By variant. The first is the control."""
    found: dict[str, dict[str, Any]] = {name: {"lifts": {} if place else None} for place, name in enumerate(variants)}
    for measure in MEASURES:
        compared = compare([cells.get((name, measure), {}) for name in variants])
        for name, users, mean in zip(variants, compared.users, compared.means, strict=True):
            found[name] |= {"users": users, f"{measure}_per_user": mean}
        for name, lift in zip(variants[1:], compared.lifts, strict=True):
            found[name]["lifts"][measure] = asdict(lift) | {"cap": compared.cap}
    return found


def holdout_revenue(cells: TrialCells) -> dict[str, Any]:
    sides = HOLDOUT, BANDIT
    compared = compare([cells.get((side, REVENUE), {}) for side in sides])
    lift = asdict(compared.lifts[0]) | {"cap": compared.cap}
    return {"per_user": dict(zip(sides, compared.means, strict=True)), "lift_vs_holdout": lift}
