"""Every user's history, in memory. It is no part of a model, so the number of users costs the model nothing."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.history.events import (
    EVENT,
    NO_EVENTS,
    Event,
    history_order,
    in_order,
    latest,
    new_events,
    paid,
    tie_breakers,
    type_code,
)
from h2n.runtime.arrays import Array

_NUMBERS = ("weight", "time", "key", "basket", "tie", "type", "value", "is_reward")


def split_by_user(events: Array, user_ids: Sequence[str], lengths: Sequence[int]) -> list[Array]:
    """Each user's run of these events, as `new_events` and `in_order` would give it, in one pass for all."""
    owners = np.repeat(np.arange(len(user_ids)), lengths)
    events["tie"] = tie_breakers(events["token"], np.array(list(map(id_token, user_ids)))[owners])
    ordered = events[history_order(events["weight"], events["tie"], events["time"], owners)]
    return [ordered[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


class Histories:
    def __init__(self) -> None:
        self.of_user: dict[str, Array] = {}
        # How many events are held, and how many were ever added.
        self.size = self.added = 0
        self._known: set[int] = set()  # the identities of those that have an id

    def get(self, user_id: str | None) -> Array:
        return self.of_user.get(user_id or "", NO_EVENTS)

    def add(self, events: Iterable[Event]) -> dict[str, Array]:
        """Returns each user's that were new. An event's id is known for as long as the event is held."""
        fresh: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for user_id, item_id, weight, time, event_id, basket_id, kind, value, is_reward in events:
            key = 0 if event_id is None else id_token(event_id)
            identity = hash((user_id, key, item_id, type_code(kind)))
            if identity not in self._known:
                if key:
                    self._known.add(identity)
                marks = key, type_code(kind), is_reward
                fresh[user_id].append((*marks, sys.intern(item_id), weight, time, basket_id, paid(kind, value)))
        if not fresh:
            return {}
        keys, types, are_rewards, *columns = zip(*chain.from_iterable(fresh.values()), strict=True)
        added = new_events("", *columns)
        added["key"], added["type"], added["is_reward"] = keys, types, are_rewards
        new_by_user = dict(zip(fresh, split_by_user(added, list(fresh), list(map(len, fresh.values()))), strict=True))
        for user_id, new in new_by_user.items():
            held = self.get(user_id)
            merged = in_order([held, new]) if len(held) else new
            self.of_user[user_id] = kept = latest(merged).copy()
            if len(kept) < len(merged):
                self._known -= {*_identities(user_id, merged)} - {*_identities(user_id, kept)}
            self.size += len(kept) - len(held)
        self.added += len(added)
        return new_by_user

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        events = np.concatenate([NO_EVENTS, *self.of_user.values()], dtype=EVENT)
        _, first, items = np.unique(events["token"], return_index=True, return_inverse=True)
        arrays = {name: events[name] for name in _NUMBERS} | {"items": items.astype(np.int32)}
        arrays["lengths"] = np.array([len(history) for history in self.of_user.values()], np.int32)
        return {"users": list(self.of_user), "items": events["id"][first].tolist(), "added": self.added}, arrays

    def restore(self, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        events, ids = np.zeros(len(arrays["items"]), EVENT), document["items"]
        events["id"] = np.array(ids, object)[arrays["items"]]
        events["token"] = np.array(list(map(id_token, ids)), np.int64)[arrays["items"]]
        for name in _NUMBERS:
            events[name] = arrays[name]
        self.of_user = dict(zip(document["users"], np.split(events, arrays["lengths"].cumsum()), strict=False))
        self.size, self.added = len(events), document["added"]
        self._known = {each for user_id, own in self.of_user.items() for each in _identities(user_id, own)}


def _identities(user_id: str, events: Array) -> list[int]:
    named = events[events["key"] != 0]
    return [
        hash((user_id, *each)) for each in zip(*(named[name].tolist() for name in ("key", "id", "type")), strict=True)
    ]
