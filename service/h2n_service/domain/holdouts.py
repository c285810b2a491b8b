"""The control group: who is in it, and what each of its policies serves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from h2n.history.events import tastes_of
from h2n.model.history import HistoryModel
from h2n.runtime.arrays import Array
from h2n.schema.pages import ORDERS, PERSONAL, TRENDING
from h2n.schema.records import Request
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.calls import RecommendCall
from h2n_service.domain.known_user import KnownUser
from h2n_service.domain.settings import BUY_AGAIN, CALLER

RANKED = 2000


class Side(NamedTuple):
    """`stage` is POLICY:FRACTION for a round that takes part in the comparison, on either side."""

    stage: str | None = None
    policy: str | None = None  # if it is held out


def side_of(state: BanditState, call: RecommendCall, round_id: str) -> Side:
    policy, stage = state.settings.holdout_policy, state.settings.holdout_stage
    # A row in an order of its own is the same on both sides, so it has nothing to compare.
    if not stage or call.request.strategy in ORDERS or (policy == CALLER and call.baseline is None):
        return Side()
    return Side(stage, policy if state.holds_out(call.request.user_id or round_id) else None)


def as_held_out(
    request: Request, call: RecommendCall, policy: str, history: KnownUser | None, bestsellers: Sequence[str]
) -> Request:
    if policy == CALLER:
        return request._replace(baseline=call.baseline)
    if policy == TRENDING and request.strategy == PERSONAL:
        return request._replace(strategy=TRENDING)
    if policy == BUY_AGAIN and history is not None:
        return request._replace(fixed_order=[*most_taken(history.events), *bestsellers])
    return request._replace(fixed_order=bestsellers)


def rank_bestsellers(rewards: Mapping[str, float], history: HistoryModel | None) -> list[str]:
    """By total reward, or by the users who took an item if they are more: events earn no reward, and a control that
    did not know them would flatter the lift."""
    earned = Counter(rewards)
    if history is not None:
        neighbours = history.neighbours
        earned |= Counter(dict(zip(neighbours.ids[:RANKED], neighbours.figures[:RANKED, 0].tolist(), strict=False)))
    return [item_id for item_id, _ in earned.most_common(RANKED)]


def most_taken(events: Array) -> list[str]:
    """Purchases come before views, however many; then the more often and the more lately, the sooner."""
    tastes, counts = tastes_of(events), Counter(zip(events["id"].tolist(), events["weight"].tolist(), strict=True))
    weights = dict(sorted(counts, key=lambda pair: pair[1]))
    liked = (item_id for item_id in reversed(tastes) if tastes[item_id] > 0)
    return sorted(liked, key=lambda item_id: (-weights[item_id], -counts[item_id, weights[item_id]]))
