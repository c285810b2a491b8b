"""The routes that a site calls: recommend, feedback and impressions."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter

from h2n.checks import check_reward, check_text
from h2n.errors import InvalidInput
from h2n_service.api.fields import checked_ids, optional_id
from h2n_service.api.gate import HotRoute
from h2n_service.api.loop.schemas import (
    FeedbackBody,
    ImpressionsBody,
    Receipt,
    Recommendation,
    RecommendBody,
    checked_call,
)
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisReplica
from h2n_service.domain.feedback import Impression, Reward
from h2n_service.domain.history import enters_history
from h2n_service.serving import recommend as serving

router = APIRouter(tags=["Serving"])


@router.post(
    "/recommend",
    response_model=Recommendation,
    responses=documented("unknown_bandit", "empty_catalog", "round_conflict"),
)
async def recommend(body: RecommendBody, replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """Choose items and open a round. Every field is optional."""
    return await serving.recommend(replica, bandit, checked_call(body, bandit.state.settings.learning, replica.config))


@router.post(
    "/feedback",
    response_model=Receipt,
    responses=documented("unknown_bandit", "unknown_round", "reward_conflict", "event_conflict"),
)
async def feedback(body: FeedbackBody, replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """Record a reward for a round, or for a user's latest open round that showed the item."""
    limits, state = replica.config.limits, bandit.state
    reward = Reward(
        state.id,
        optional_id(body.round_id, "round_id", limits),
        optional_id(body.item_id, "item_id", limits),
        optional_id(body.user_id, "user_id", limits),
        optional_id(body.event_id, "event_id", limits),
        check_reward(body.reward, "reward", state.settings.learning.reward_range),
        enters_history(state, body.reward),
    )
    if reward.round_id is None and (reward.user_id is None or reward.item_id is None):
        raise InvalidInput("round_id" if reward.user_id is None else "item_id", "send round_id, or user_id and item_id")
    status, round_id = await replica.journal.add_feedback(reward)
    bandit.rewards[status].inc()
    return {"status": status, "round_id": round_id}


@router.post(
    "/rounds/{id:text}/impressions",
    response_model=Receipt,
    responses=documented("unknown_bandit", "unknown_round", "not_deferred"),
)
async def impressions(id: str, body: ImpressionsBody, replica: ThisReplica, bandit: NamedBandit) -> dict[str, Any]:
    """Report which items of a deferred round were really seen. The first report starts its reward window."""
    impression = Impression(
        bandit.state.id, check_text(id, "id"), checked_ids(body.item_ids, "item_ids", replica.config)
    )
    return (await replica.journal.add_feedback(impression))._asdict()


HOT_ROUTES = {"/recommend": HotRoute(RecommendBody, recommend), "/feedback": HotRoute(FeedbackBody, feedback)}
