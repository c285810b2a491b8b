"""The routes that a site calls: recommend, feedback and impressions."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from pydantic import ValidationError

from h2n.encoding.block import with_tokens
from h2n.encoding.item_table import ItemTable
from h2n.errors import InvalidInput
from h2n.schema.checks import check_reward, check_text
from h2n.schema.pages import check_distinct
from h2n_service.api.access import pages
from h2n_service.api.access.callers import Caller
from h2n_service.api.fields import checked_ids, optional_id
from h2n_service.api.gate import HotRoute
from h2n_service.api.loop.amounts import light_runs
from h2n_service.api.loop.schemas import (
    BatchBody,
    BatchResults,
    FeedbackBody,
    ImpressionsBody,
    Receipt,
    Recommendation,
    RecommendBody,
    checked_call,
)
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented, problem_document
from h2n_service.api.shared import NamedBandit, ThisCaller, ThisReplica, json_response
from h2n_service.domain.calls import RecommendCall
from h2n_service.domain.feedback import Impression, Reward
from h2n_service.domain.history import enters_history
from h2n_service.errors import Problem
from h2n_service.serving import recommend as serving
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit

router = APIRouter(tags=["Serving"], route_class=ParsedRoute)


@router.post(
    "/recommend",
    response_model=Recommendation,
    responses=documented("unknown_bandit", "unknown_round", "empty_catalog", "round_conflict", "rate_limited"),
)
async def recommend(
    body: RecommendBody, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller
) -> dict[str, Any]:
    """Choose items and open a round. Every field is optional. A token gets a `PublicRecommendation`."""
    return _as_seen_by(caller, await serving.recommend(replica, bandit, _checked(body, replica, bandit, caller)))


def _checked(body: RecommendBody, replica: Replica, bandit: ServedBandit, caller: Caller) -> RecommendCall:
    if caller.token:
        pages.check_request(body, caller.token.user_id, bandit)
        body.user_id = caller.token.user_id
    call = checked_call(body, bandit.state.settings.learning, replica.config)
    call.owner = caller.user_id
    if caller.token:
        speaker = caller.address if caller.token.is_visitor else caller.token[:2]
        call.teaches = partial(replica.allowances.teaches, speaker, bandit.state.id)
    return call


def _as_seen_by(caller: Caller, answer: dict[str, Any]) -> dict[str, Any]:
    return pages.published(answer) if caller.token else answer


async def _recommend_heavy(
    body: RecommendBody, replica: Replica, bandit: ServedBandit, caller: Caller
) -> dict[str, Any]:
    """Checks the request and reads its candidates in the background, which leaves the model little but the scoring."""

    def prepare() -> RecommendCall:
        call = _checked(body, replica, bandit, caller)
        if call.request.candidates:
            table = with_tokens(ItemTable.of(call.request.candidates), bandit.model.snapshot.settings.feature_types)
            call.request = call.request._replace(candidates=table)
        return call

    return _as_seen_by(caller, await serving.recommend(replica, bandit, await asyncio.to_thread(prepare)))


@router.post("/recommend/batch", response_model=BatchResults, responses=documented("unknown_bandit", "rate_limited"))
async def recommend_batch(body: BatchBody, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller) -> Response:
    """Answer up to 1,000 requests in order, with a problem document in place of one that fails."""

    def checked(request: object) -> RecommendCall | Exception:
        try:
            return _checked(RecommendBody.model_validate(request), replica, bandit, caller)
        except (InvalidInput, ValidationError, Problem) as error:
            return error

    if caller.token:
        pages.spend(caller, replica, "requests", len(body.requests), pages.MOST_REQUESTS)
    if body.distinct:
        check_distinct(len(body.requests))
    answer = serving.recommend_distinct if body.distinct else serving.recommend_each
    results = []
    for run in [body.requests] if body.distinct else light_runs(body.requests):
        results += await answer(replica, bandit, map(checked, run))
        await asyncio.sleep(0)  # a run that was refused whole has waited for nothing
    answers = [_as_seen_by(caller, each) if isinstance(each, dict) else problem_document(each) for each in results]
    return json_response({"results": answers})


@router.post(
    "/feedback",
    response_model=Receipt,
    responses=documented("unknown_bandit", "unknown_round", "reward_conflict", "event_conflict", "too_many_rewards"),
)
async def feedback(body: FeedbackBody, replica: ThisReplica, bandit: NamedBandit, _: ThisCaller) -> dict[str, Any]:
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
    responses=documented("unknown_bandit", "unknown_round", "not_deferred", "rate_limited"),
)
async def impressions(
    id: str, body: ImpressionsBody, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller
) -> dict[str, Any]:
    """Report which items of a deferred round were really seen. The first report starts its reward window."""
    impression = Impression(
        bandit.state.id, check_text(id, "id"), checked_ids(body.item_ids, "item_ids", replica.config), caller.user_id
    )
    return (await replica.journal.add_feedback(impression))._asdict()


HOT_ROUTES = {
    "/recommend": HotRoute(RecommendBody, recommend, heavy=_recommend_heavy),
    "/feedback": HotRoute(FeedbackBody, feedback),
}
