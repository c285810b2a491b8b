"""What the holder of a token may send and see. Anyone can hold one, so all that is not listed here is refused."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from h2n_service.api.access.callers import Caller
from h2n_service.domain.history import EventRow
from h2n_service.domain.settings import BanditSettings
from h2n_service.errors import Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit

LONGEST_BODY = 64 * 1024
MOST_REQUESTS, MOST_EVENTS = 20, 100
_OF_A_REQUEST = "placement", "user_id", "k", "context", "seed_items", "categories", "exclude", "after", "defer"
_OF_AN_EVENT = "user_id", "item_id", "type", "event_id"
_OF_A_BACKEND = "purchase", "return"
# A score would give away the attribute that an objective multiplies by, and a warning the placement's rules.
_OF_AN_ANSWER = "round_id", "variant", "experiment", "history_items"
_OF_AN_ITEM = "id", "attributes"


def spend(caller: Caller, replica: Replica, field: str, count: int, most: int) -> None:
    """For the entries of a list. The call itself has paid for the first."""
    if count > most:
        raise Problem("invalid_input", f"{field}: has {count:,} entries; the limit with a token is {most}", field)
    if caller.token and count > 1:
        replica.allowances.spend(caller.address, caller.token[:2], count - 1)


def check_request(body: BaseModel, user_id: str, bandit: ServedBandit) -> None:
    sent = _checked_fields(body, _OF_A_REQUEST, user_id, "")
    saved = bandit.placements.get(sent.get("placement", ""))
    if saved is None or not saved.is_public:
        raise Problem("forbidden", 'A token needs a placement that is saved with "public": true.', "placement")
    if isinstance(sent.get("context"), list) and not bandit.state.context_length:
        raise Problem("forbidden", "A token cannot fix the length of vectors. Set vector_lengths first.", "context")


def published(answer: Mapping[str, Any]) -> dict[str, Any]:
    items = [{name: item[name] for name in _OF_AN_ITEM if name in item} for item in answer["items"]]
    return {name: answer[name] for name in _OF_AN_ANSWER if name in answer} | {"items": items}


def check_event(event: BaseModel, user_id: str, index: int) -> None:
    if (kind := _checked_fields(event, _OF_AN_EVENT, user_id, f"events[{index}].")["type"]) in _OF_A_BACKEND:
        raise Problem("forbidden", f"A token cannot send a {kind}. Send it from your backend.", f"events[{index}].type")


def rewards_of(settings: BanditSettings) -> Mapping[str, float]:
    """A page cannot send feedback. So its clicks are the reward, until `event_rewards` names what is."""
    return settings.event_rewards or {"click": settings.learning.reward_range[1]}


def mute_excess(rows: Sequence[EventRow], address: str, replica: Replica, bandit: ServedBandit) -> list[EventRow]:
    """For a visitor's events. An item's aliases share its voices."""
    hears, items = replica.allowances.voices.hears, bandit.copy.catalog.store.aliases.owners(r.item_id for r in rows)
    return [
        row if hears(address, [(row.bandit_id, item)], row.user_id) else row._replace(muted=True)
        for row, item in zip(rows, items, strict=True)
    ]


def _checked_fields(body: BaseModel, allowed: Collection[str], user_id: str, prefix: str) -> dict[str, Any]:
    sent = {name: value for name, value in body if name in body.model_fields_set and value is not None}
    for name in sent:
        if name not in allowed:
            raise Problem("forbidden", f"A token may send only {', '.join(allowed)}.", prefix + name)
    if str(sent.get("user_id", user_id)) != user_id:
        raise Problem("forbidden", "A token acts only as its own user. Leave user_id out.", f"{prefix}user_id")
    return sent
