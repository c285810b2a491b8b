"""What the dashboard asks of a replica's memory, and how its polling is kept cheap."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from h2n.catalog import Catalog
from h2n.encoding.tokens import id_token
from h2n.model.history import HistoryModel
from h2n.model.new_items import find_new_rows
from h2n.runtime.arrays import largest
from h2n.schema.items import ancestry
from h2n_service import clock
from h2n_service.domain.placements import stored_rules
from h2n_service.serving.worker import ServedModel

T = TypeVar("T")
NEIGHBOURS = 8
MOST_CATEGORIES = 5000
_MOST_VALUES = 100
_REST_FACTOR, _QUICK_SECONDS, _LONGEST_REST_SECONDS = 20, 0.05, 60.0


class Stock(NamedTuple):
    eligible: int
    arrivals: list[str]  # oldest first
    on_trial: frozenset[str]


class Answers:
    """A slow answer is reused for 20 times as long as it took, so open dashboards take little of a large server."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, asyncio.Future[Any]] = {}

    async def recent(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        """Those who ask meanwhile share one search."""
        if key not in self._kept:
            self._kept[key] = asyncio.ensure_future(find())
            self._kept[key].add_done_callback(partial(self._expire, key, time.monotonic()))
        answer: T = await asyncio.shield(self._kept[key])
        return answer

    def _expire(self, key: Hashable, began: float, found: asyncio.Future[Any]) -> None:
        seconds = time.monotonic() - began
        if found.cancelled() or found.exception() or seconds < _QUICK_SECONDS:
            del self._kept[key]
        else:
            found.get_loop().call_later(min(_REST_FACTOR * seconds, _LONGEST_REST_SECONDS), self._kept.pop, key)


def take_stock(model: ServedModel, catalog: Catalog) -> Stock:
    """For the model worker."""
    view = model.view()
    rows = find_new_rows(model.settings, model.snapshot, view)
    return Stock(view.count, list(catalog.newcomers), frozenset(map(view.items.ids.__getitem__, rows.tolist())))


def unmatched(model: ServedModel, values: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """For the model worker: the keys and values that no item has."""
    matcher, now = model.view().matcher, clock.now()
    named = ((pair, stored_rules({"where": dict([pair])})) for pair in islice(values, _MOST_VALUES))
    return [pair for pair, rules in named if rules and rules.where and not matcher.matching(rules.where, now).count]


def categories_of(catalog: Catalog) -> list[str]:
    paths = list(islice(catalog.store.category_sets_with, MOST_CATEGORIES))
    return sorted({level for path in paths for level in ancestry(path)})


def neighbours_of(history: HistoryModel | None, item_id: str) -> dict[str, Any]:
    """The item's strongest links of each kind."""
    found: dict[str, Any] = {"similar": [], "follows": [], "together": []}
    if history is not None:
        neighbours, place = history.neighbours, history.activity.numbers(np.array([id_token(item_id)]))
        if place[0] < len(neighbours.ids):
            for kind in ("similar", "follows", "together"):
                _, targets, weights = getattr(neighbours, kind).of(place)
                strongest = sorted(largest(weights, NEIGHBOURS), key=lambda link: -weights[link])
                found[kind] = [neighbours.ids[targets[link]] for link in strongest]
    return found
