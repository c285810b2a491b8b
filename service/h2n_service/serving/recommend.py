"""One call of /recommend: decide, log, answer."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from h2n.checks import check_length
from h2n.history_rules import HistoryRule
from h2n.records import Decision, Request
from h2n_service import metrics
from h2n_service.codec import digest, dumps
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.rounds import (
    BANDIT,
    HOLDOUT,
    NOT_STARTED,
    RoundRow,
    StoredRound,
    new_round_id,
    pack_evidence,
    pack_pool,
)
from h2n_service.errors import DatabaseUnavailable, Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import bandits, exclusions, log


@dataclass(slots=True)
class RecommendCall:
    """A checked call: the policy's request, and what only the service acts on."""

    request: Request
    round_id: str | None
    exclude_history: Sequence[HistoryRule]
    defer: bool
    preview: bool
    started: float  # by perf_counter


async def recommend(replica: Replica, bandit: ServedBandit, call: RecommendCall) -> dict[str, Any]:
    request, named = call.request, call.round_id
    fingerprint = None if named is None else _fingerprint(call)
    lengths = _vector_lengths(request, bandit.state)
    if request.candidates is None and not len(bandit.copy.catalog) and await _has_no_items(replica, bandit):
        if named is not None and (answer := await _first_answer(replica, bandit.state, named, fingerprint)):
            return answer
        raise Problem("empty_catalog", 'The catalogue is empty. Add items with PUT /items, or send "candidates".')
    if lengths != (bandit.state.context_length, bandit.state.item_length) and not call.preview:
        _vector_lengths(
            request, await replica.sql.write(bandits.fix_lengths, bandit.state.id, *lengths, replica.check_size)
        )
        await replica.poll()
    if request.user_id is not None:
        if call.exclude_history:
            found = await _read_exclusions(replica, bandit.state, request.user_id, call.exclude_history)
            call.request = replace(request, exclude=sorted(found.union(request.exclude or ())))
        request = await _with_history(replica, bandit.state, call.request, request.user_id)

    state, now = bandit.state, time.time()
    round_id = named or new_round_id(now)
    if state.holds_out(call.request.user_id or round_id):
        request = replace(request, fixed_order=bandit.bestsellers)
    variant = BANDIT if request.fixed_order is None else HOLDOUT
    decision = await replica.worker.decide(bandit.model, request)
    if call.preview:
        return _answer(None, variant, decision)

    row = _row(bandit, round_id, now, variant, fingerprint, call, request.user_id, decision)
    if not await replica.journal.add_round(row, time.perf_counter() - call.started):
        if answer := await _first_answer(replica, state, round_id, fingerprint):
            return answer
        raise _conflict(round_id)
    bandit.arms_scored.observe(decision.arms_scored)
    metrics.ROUNDS.labels(state.name, variant).inc()
    return _answer(round_id, variant, decision)


def _vector_lengths(request: Request, state: BanditState) -> tuple[int, int]:
    item_length = state.item_length
    for index, item in enumerate(request.candidates or ()):
        if isinstance(item.features, list) and len(item.features) != item_length:
            item_length = check_length(item.features, item_length, f"candidates[{index}].features")
    return check_length(request.context, state.context_length, "context"), item_length


async def _has_no_items(replica: Replica, bandit: ServedBandit) -> bool:
    """Asks SQL first: another replica may have stored the first items a moment ago."""
    if replica.sql.up and not bandit.state.item_count:
        await replica.poll()
    if replica.sql.up and bandit.catalog_is_behind:
        await bandit.sync_catalog()
    return not bandit.state.item_count


async def _read_exclusions(
    replica: Replica, state: BanditState, user_id: str, rules: Sequence[HistoryRule]
) -> set[str]:
    try:
        return await replica.sql.read(exclusions.read, state, user_id, rules)
    except DatabaseUnavailable as error:
        error.applied = False
        raise


async def _with_history(replica: Replica, state: BanditState, request: Request, user_id: str) -> Request:
    found = await replica.histories.read(state, user_id)
    if found is None:
        # This may be a user who was erased, and the model may still know their id.
        return replace(request, user_id=None) if state.has_erasures else request
    events = found.events(user_id) if state.settings.learning.takes_history else None
    return replace(request, user_id=found.known_as(user_id), history=events)


def _fingerprint(call: RecommendCall) -> str:
    """Of what the request means, so that the order of keys and omitted defaults make no difference."""
    request, candidates = call.request, None
    if request.candidates is not None:
        candidates = [(i.id, i.categories, i.features, i.active, i.expires_at) for i in request.candidates]
    return digest(request.context, request.user_id, request.k, candidates, _filters(call), call.defer, request.debug)


def _filters(call: RecommendCall) -> dict[str, Any]:
    request = call.request
    # One plain rule is spelled as release 0.1.0 did, so that a retry across an upgrade is still recognised.
    rules = [{k: v for k, v in rule._asdict().items() if (k, v) != ("at_least", 1)} for rule in call.exclude_history]
    named = {
        "only": request.only,
        "exclude": request.exclude,
        "categories": request.categories,
        "exclude_history": rules[0] if len(rules) == 1 else rules or None,
    }
    return {name: value for name, value in named.items() if value is not None}


def _row(
    bandit: ServedBandit,
    round_id: str,
    now: float,
    variant: str,
    fingerprint: str | None,
    call: RecommendCall,
    known_as: str | None,
    decision: Decision,
) -> RoundRow:
    settings, request = bandit.state.settings, call.request
    record = {
        "context": request.context,
        "k": request.k,
        "model_version": decision.model_version,
        "catalog_version": bandit.copy.version,
        "selected_categories": decision.selected_categories,
        "eligible": decision.eligible,
        "items": [
            (choice.item.categories, choice.item.features, choice.probability, choice.explored, choice.expected_reward)
            for choice in decision.items
        ],
    }
    if settings.holdout_fraction:
        record["split"] = True
    if decision.history_items:
        record["history_items"] = decision.history_items
    if known_as != request.user_id:
        record["known_as"] = known_as
    if fingerprint is not None and decision.debug is not None:
        record["debug"] = decision.debug
    candidates = request.candidates and [
        item
        for item in request.candidates
        if item.active is not False and (item.expires_at is None or item.expires_at > now)
    ]
    return RoundRow(
        bandit_id=bandit.state.id,
        id=round_id,
        logged_at=now,
        created_at=now,
        user_id=request.user_id,
        variant=variant,
        aggregation=settings.reward_aggregation,
        default_reward=settings.learning.default_reward,
        window_seconds=settings.reward_window_seconds,
        closes_at=NOT_STARTED if call.defer else now + settings.reward_window_seconds,
        closed=False,
        seen=b"[]" if call.defer else None,
        item_ids=dumps([choice.id for choice in decision.items]).decode(),
        fingerprint=fingerprint,
        record=dumps(record),
        trace=decision.trace,
        evidence=pack_evidence(decision),
        pool=pack_pool(_filters(call), candidates),
    )


def _answer(round_id: str | None, variant: str, decision: Decision) -> dict[str, Any]:
    answer = {
        "round_id": round_id,
        "model_version": decision.model_version,
        "variant": variant,
        "selected_categories": decision.selected_categories,
        "history_items": decision.history_items,
        "items": [
            {"id": c.id, "expected_reward": c.expected_reward, "probability": c.probability, "explored": c.explored}
            for c in decision.items
        ],
    }
    return answer if decision.debug is None else answer | {"debug": decision.debug}


async def _first_answer(
    replica: Replica, state: BanditState, round_id: str, fingerprint: str | None
) -> dict[str, Any] | None:
    row = (await replica.sql.read(log.read_rounds, state.id, [round_id], log.FOR_TRAINING)).get(round_id)
    if row is None:
        return None
    if row.fingerprint != fingerprint:
        raise _conflict(round_id)
    return _answer(round_id, row.variant, StoredRound(row).decision())


def _conflict(round_id: str) -> Problem:
    detail = f"The round {round_id!r} exists with another body. Repeat that body, or use a new round_id."
    return Problem("round_conflict", detail, "round_id")
