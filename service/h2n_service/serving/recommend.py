"""Calls of /recommend: decide, log, answer."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from h2n.encoding.item_table import ItemTable
from h2n.schema.checks import check_context_length, check_item_length
from h2n.schema.items import embedding_of
from h2n.schema.pages import ORDERS, check_earlier, check_half_life
from h2n.schema.records import Choice, Decision, Request
from h2n_service import clock, metrics
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.calls import RecommendCall, Serving, fingerprint_of, round_row
from h2n_service.domain.experiments import Assignment
from h2n_service.domain.holdouts import Side, as_held_out, side_of
from h2n_service.domain.known_user import KnownUser
from h2n_service.domain.placements import Placement
from h2n_service.domain.rounds import BACKLOG_MARK, BANDIT, HOLDOUT, Served, StoredRound, new_round_id
from h2n_service.domain.settings import CALLER
from h2n_service.errors import DatabaseUnavailable, Overloaded, Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import bandits, log

# More would hold up the single calls that queue behind them.
_AT_ONCE = 32


async def recommend(
    replica: Replica, bandit: ServedBandit, call: RecommendCall, taken: Sequence[str] = ()
) -> dict[str, Any]:
    """`taken` are the items of a distinct batch's earlier answers."""
    named = call.round_id
    # Of the call as it was sent, so that a retry is recognised after its placement has changed.
    fingerprint = None if named is None else fingerprint_of(call)
    state, round_id = bandit.state, named or new_round_id(clock.now()) + ("" if replica.sql.up else BACKLOG_MARK)
    call, side, assigned = _placed(bandit, call, round_id)
    if taken:
        call.request = call.request._replace(exclude=[*taken, *(call.request.exclude or ())])
    request, experiment = call.request, assigned and assigned.names
    lengths = _vector_lengths(request, state)
    # The caller's own slate needs no catalogue and obeys no filter, so nothing of those may fail it.
    chooses = side.policy != CALLER
    if chooses and request.candidates is None and not len(bandit.copy.catalog) and await _has_no_items(replica, bandit):
        if named is not None and (answer := await _first_answer(replica, state, named, fingerprint)):
            return answer
        raise Problem("empty_catalog", 'The catalogue is empty. Add items with PUT /items, or send "candidates".')
    if lengths != (state.context_length, state.item_length) and not call.preview:
        fixed = await replica.sql.write(bandits.fix_lengths, state.id, *lengths, replica.check_size, is_inline=True)
        _vector_lengths(request, fixed)
        await replica.poll()
    if request.rules is not None and request.candidates is None:
        bandit.note_keys(request.rules.keys)
    request = await _for_policy(replica, bandit, state, call, side)
    variant = BANDIT if side.policy is None else HOLDOUT
    decision = await bandit.decide(request)
    if call.preview:
        return _answer(None, variant, decision, experiment)

    seconds = time.perf_counter() - call.started
    trial = {"experiment": experiment, "trial": assigned.experiment.id} if assigned else {}
    serving = Serving(
        round_id, clock.now(), variant, side.stage, fingerprint, request.user_id, bandit.copy.version, trial
    )
    row = round_row(state, call, serving, decision)
    if not await replica.journal.add_round(Served(row, seconds, request.user_id)):
        if answer := await _first_answer(replica, state, round_id, fingerprint):
            return answer
        raise _conflict(round_id)
    bandit.arms_scored.observe(decision.arms_scored)
    bandit.rounds(variant).inc()
    if experiment:
        metrics.EXPERIMENT_ROUNDS.labels(state.name, *experiment.values()).inc()
    return _answer(round_id, variant, decision, experiment)


async def preview(
    replica: Replica, bandit: ServedBandit, call: RecommendCall, placement: Placement | None, slots: int
) -> dict[str, Any]:
    """For people to compare, so nothing is left to chance: only a user can be in the holdout."""
    if "k" not in call.given:
        call.request = call.request._replace(k=slots)
    state, call = bandit.state, placement.apply(call) if placement else call
    side = Side() if call.request.user_id is None else side_of(state, call, "")
    _vector_lengths(call.request, state)
    decision = await bandit.decide(await _for_policy(replica, bandit, state, call, side), is_steady=True)
    return _answer(None, BANDIT if side.policy is None else HOLDOUT, decision) | {"eligible": decision.eligible}


async def recommend_each(
    replica: Replica, bandit: ServedBandit, calls: Iterable[RecommendCall | Exception]
) -> list[dict[str, Any] | BaseException]:
    """In order, with its error in place of each call that fails or had failed its checks."""

    async def one(call: RecommendCall | Exception) -> dict[str, Any] | Exception:
        return call if isinstance(call, Exception) else await recommend(replica, bandit, call)

    results: list[dict[str, Any] | BaseException] = []
    for group in _independent(calls):
        results += await asyncio.gather(*map(one, group), return_exceptions=True)
    return results


async def recommend_distinct(
    replica: Replica, bandit: ServedBandit, calls: Iterable[RecommendCall | Exception]
) -> list[dict[str, Any] | BaseException]:
    """As `recommend_each`, one at a time. A failure that may pass ends the rest too, as its retry must choose first."""
    results: list[dict[str, Any] | BaseException] = []
    taken, passing = list[str](), None
    for call in calls:
        try:
            if isinstance(call, Exception):
                raise call
            if passing:
                raise passing
            results.append(answer := await recommend(replica, bandit, call, taken))
            taken += (item["id"] for item in answer["items"])
        except (DatabaseUnavailable, Overloaded) as error:
            results.append(passing := error)
        except Exception as error:
            results.append(error)
            await asyncio.sleep(0)  # one that was refused has waited for nothing
    return results


def _placed(bandit: ServedBandit, call: RecommendCall, round_id: str) -> tuple[RecommendCall, Side, Assignment | None]:
    """With what its placement has saved, or else its variant of that. Those who are held out are in no experiment."""
    name = call.request.placement or ""
    placed = saved.apply(call) if (saved := bandit.placements.get(name)) else call
    side, running = side_of(bandit.state, placed, round_id), bandit.experiments.get(name)
    unit = call.request.user_id or round_id
    if running is None or side.policy or (placed.request.strategy in ORDERS and bandit.state.holds_out(unit)):
        return placed, side, None
    assigned = running.assign(unit)
    return assigned.placement.apply(call), side, assigned


async def _for_policy(
    replica: Replica, bandit: ServedBandit, state: BanditState, call: RecommendCall, side: Side
) -> Request:
    """With the user's history and side. What that and earlier pages exclude also enters the call, and so the log."""
    check_half_life(call.request.half_life_seconds, call.request.strategy)
    if call.after is not None:
        call.request = call.request._replace(
            earlier=check_earlier(await replica.journal.read_chain(state.id, call.after, call.owner))
        )
    request, history = call.request, None
    if (user_id := request.user_id) is not None:
        # First, as it tells which erasure the exclusions are from after.
        history = await replica.histories.read(state, user_id)
        if side.policy != CALLER and call.exclude_history:
            found = await replica.histories.excluded(state, user_id, call.exclude_history, history)
            call.request = request._replace(exclude=sorted(found.union(request.exclude or ())))
        request = _with_history(state, call.request, history)
    return request if side.policy is None else as_held_out(request, call, side.policy, history, bandit.bestsellers)


def _independent(calls: Iterable[RecommendCall | Exception]) -> Iterator[list[RecommendCall | Exception]]:
    """Runs of calls that may be served together. A user's later call must see what the earlier one offered."""
    group, taken = list[RecommendCall | Exception](), set[str | None]()
    for call in calls:
        names = set() if isinstance(call, Exception) else {call.request.user_id, call.round_id, call.after} - {None}
        if len(group) == _AT_ONCE or not taken.isdisjoint(names):
            yield group
            group, taken = [], set()
        group.append(call)
        taken |= names
    yield group


def _vector_lengths(request: Request, state: BanditState) -> tuple[int, int]:
    item_length, candidates = state.item_length, request.candidates or ()
    if isinstance(candidates, ItemTable) and candidates.vector_length in (0, item_length):
        candidates = ()
    for index, item in enumerate(candidates):
        if (vector := embedding_of(item)) is not None and len(vector) != item_length:
            item_length = check_item_length(item, item_length, f"candidates[{index}]")
    return check_context_length(request.context, state.context_length), item_length


async def _has_no_items(replica: Replica, bandit: ServedBandit) -> bool:
    """Asks SQL first: another replica may have stored the first items a moment ago."""
    if replica.sql.up and not bandit.state.item_count:
        await replica.poll()
    if replica.sql.up and bandit.catalog_is_behind:
        await bandit.sync_catalog()
    return not bandit.state.item_count


def _with_history(state: BanditState, request: Request, found: KnownUser | None) -> Request:
    if found is None:
        # This may be a user who was erased, and the model may still know their id.
        return request._replace(user_id=None)
    events = found.events if state.settings.learning.takes_history else None
    return request._replace(user_id=found.known_as, history=events)


def _answer(round_id: str | None, variant: str, decision: Decision, experiment: object = None) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "round_id": round_id,
        "model_version": decision.model_version,
        "variant": variant,
        "selected_categories": decision.selected_categories,
        "history_items": decision.history_items,
        "items": list(map(_item, decision.items)),
    }
    if experiment:
        answer["experiment"] = experiment
    if decision.warnings:
        answer["warnings"] = decision.warnings
    return answer if decision.debug is None else answer | {"debug": decision.debug}


def _item(choice: Choice) -> dict[str, Any]:
    item = {
        "id": choice.id,
        "score": choice.score,
        "expected_reward": choice.expected_reward,
        "probability": choice.probability,
        "explored": choice.explored,
    }
    if choice.because is not None:
        item["because"] = choice.because
    if choice.attributes is not None:
        item["attributes"] = choice.attributes
    return item


async def _first_answer(
    replica: Replica, state: BanditState, round_id: str, fingerprint: str | None
) -> dict[str, Any] | None:
    row = (await replica.sql.read(log.read_rounds, state.id, [round_id], log.FOR_TRAINING)).get(round_id)
    if row is None:
        return None
    if row.fingerprint != fingerprint:
        raise _conflict(round_id)
    stored = StoredRound(row)
    return _answer(round_id, row.variant, stored.decision(), stored.record.get("experiment"))


def _conflict(round_id: str) -> Problem:
    detail = f"The round {round_id!r} exists with another body. Repeat that body, or use a new round_id."
    return Problem("round_conflict", detail, "round_id")
