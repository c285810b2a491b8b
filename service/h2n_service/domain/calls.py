"""A call of /recommend, and the round that it leaves in the log."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from h2n.encoding.item_table import ItemTable
from h2n.schema.history_rules import HistoryRule
from h2n.schema.items import Item
from h2n.schema.pages import PERSONAL
from h2n.schema.records import Decision, Request
from h2n_service.codec import digest, dumps
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.packing import pack_evidence, pack_pool, pack_record
from h2n_service.domain.rounds import NOT_STARTED, RoundRow, record_vectors


@dataclass(slots=True)
class RecommendCall:
    """A checked call: the policy's request, and what only the service acts on."""

    request: Request
    round_id: str | None
    exclude_history: Sequence[HistoryRule]
    defer: bool
    preview: bool
    started: float  # by perf_counter
    baseline: Sequence[str] | None = None
    given: Collection[str] = ()  # the fields that the caller set, and that a saved placement therefore does not
    after: str | None = None
    window_seconds: float | None = None
    owner: str | None = None  # a token's user, whose own round `after` must be
    teaches: Callable[[Sequence[str]], bool] | None = None  # for a token: whether a round of these items may


class Serving(NamedTuple):
    """The circumstances of a round."""

    round_id: str
    time: float
    variant: str
    stage: str | None
    fingerprint: str | None
    known_as: str | None
    catalog_version: int
    experiment: Mapping[str, Any]  # what the record says of one


def fingerprint_of(call: RecommendCall) -> str:
    """Of what the request means, so that the order of keys and omitted defaults make no difference."""
    request = call.request
    fields = {name: getattr(request, name) for name in ("context", "user_id", "k", "debug", "explain")}
    fields |= {"return_attributes": request.return_attributes, "defer": call.defer}
    if request.candidates is not None:
        fields["candidates"] = [list(ItemTable.of(request.candidates))]
    return digest({name: value for name, value in fields.items() if value}, _place(request), _filters(call))


def round_row(state: BanditState, call: RecommendCall, serving: Serving, decision: Decision) -> RoundRow:
    settings, request, now = state.settings, call.request, serving.time
    window = call.window_seconds or settings.reward_window_seconds
    item_ids, record = [choice.id for choice in decision.items], _record(request, serving, decision)
    if call.teaches and not call.teaches(item_ids):
        record["muted"] = True
    return RoundRow(
        bandit_id=state.id,
        id=serving.round_id,
        logged_at=now,
        created_at=now,
        user_id=request.user_id,
        variant=serving.variant,
        aggregation=state.aggregation,
        default_reward=state.default_reward,
        window_seconds=window,
        closes_at=NOT_STARTED if call.defer else now + window,
        closed=False,
        seen=b"[]" if call.defer else None,
        item_ids=dumps(item_ids).decode(),
        fingerprint=serving.fingerprint,
        record=pack_record(record),
        trace=decision.trace,
        evidence=pack_evidence(decision),
        pool=pack_pool(_filters(call), None if request.candidates is None else _eligible(request.candidates, now)),
    )


def _eligible(candidates: Sequence[Item], now: float) -> ItemTable:
    table = ItemTable.of(candidates)
    is_eligible = table.eligible_at(now)
    return table if is_eligible.all() else table.take(is_eligible.nonzero()[0].tolist())


def _record(request: Request, serving: Serving, decision: Decision) -> dict[str, Any]:
    choices = decision.items
    record = {
        "context": request.context,
        "k": request.k,
        "model_version": decision.model_version,
        "catalog_version": serving.catalog_version,
        "selected_categories": decision.selected_categories,
        "eligible": decision.eligible,
        "items": [(c.item.categories, c.item.features, c.probability, c.explored, c.expected_reward) for c in choices],
        "scores": [choice.score for choice in choices],
        **_place(request),
        **serving.experiment,
        **record_vectors([choice.item for choice in choices]),
    }
    if serving.stage is not None:
        record["split"] = serving.stage
    if decision.history_items:
        record["history_items"] = decision.history_items
    if serving.known_as != request.user_id:
        record["known_as"] = serving.known_as
    # Only a round that the client named can be asked for again.
    if serving.fingerprint is not None and decision.debug is not None:
        record["debug"] = decision.debug
    if serving.fingerprint is not None and decision.warnings:
        record["warnings"] = decision.warnings
    if serving.fingerprint is not None and request.explain:
        record["because"] = [choice.because for choice in choices]
    if serving.fingerprint is not None and request.return_attributes:
        record["attributes"] = [choice.attributes for choice in choices]
    return record


def _place(request: Request) -> dict[str, Any]:
    place: dict[str, Any] = {} if request.placement is None else {"placement": request.placement}
    return place | {"seed_items": request.seed_items, "relation": request.relation} if request.seed_items else place


def _filters(call: RecommendCall) -> dict[str, Any]:
    request = call.request
    rules = [{k: v for k, v in rule._asdict().items() if (k, v) != ("at_least", 1)} for rule in call.exclude_history]
    named = {
        "only": request.only,
        "exclude": request.exclude,
        "categories": request.categories,
        "exclude_history": rules[0] if len(rules) == 1 else rules or None,
        "base_scores": request.base_scores,
        "baseline": call.baseline,
        "after": call.after,
        "earlier": request.earlier or None,
        "strategy": None if request.strategy == PERSONAL else request.strategy,
        "half_life_seconds": request.half_life_seconds,
        "objective": None if request.objective is None else request.objective.as_json(),
        **({} if request.rules is None else request.rules.as_json()),
    }
    return {name: value for name, value in named.items() if value is not None}
