"""The model worker: the one thread that owns the serving catalogues, and scores waiting requests as a batch."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from h2n.catalog import CatalogView
from h2n.model.snapshot import Snapshot
from h2n.policy.decisions import Policy
from h2n.schema.records import Decision, Request
from h2n.schema.settings import Settings
from h2n_service import metrics
from h2n_service.errors import Overloaded
from h2n_service.serving.batcher import Batcher

T = TypeVar("T")
_BATCH = 64
_stage_seconds = cache(metrics.STAGE_SECONDS.labels)


@dataclass(frozen=True, eq=False)
class ServedModel:
    """What decides for a bandit. It is replaced as a whole, so a request never meets half of a change."""

    policy: Policy
    view: Callable[[], CatalogView]
    snapshot: Snapshot
    settings: Settings
    # Counts the events that have come since the last batch.
    refresh: Callable[[], None] = lambda: None


class ModelWorker:
    def __init__(self, patience: float) -> None:
        # A request that was admitted is answered, even one that pays for the first use of seeds.
        self._batcher = Batcher("decide", _decide_all, _BATCH, patience, Overloaded, give_up=False)

    def decide(self, model: ServedModel, request: Request) -> asyncio.Future[Decision]:
        return self._batcher.submit((model, request))

    async def call(self, work: Callable[[], T]) -> T:
        """Runs between two batches."""
        return await self._batcher.call(work)


def _decide_all(entries: list[tuple[ServedModel, Request]]) -> list[Decision | Exception]:
    requests = defaultdict(list)
    for model, request in entries:
        requests[model].append(request)
    decisions = {model: iter(_decide(model, batch)) for model, batch in requests.items()}
    return [next(decisions[model]) for model, _ in entries]


def _decide(model: ServedModel, requests: list[Request]) -> list[Decision | Exception]:
    model.policy.settings = model.settings
    try:
        model.refresh()
        decisions = model.policy.decide(model.snapshot, model.view(), requests)
    except Exception as error:
        # One request must not fail its neighbours.
        return [error] if len(requests) == 1 else [_decide(model, [request])[0] for request in requests]
    for stage, seconds in model.policy.stage_seconds.items():
        _stage_seconds(stage).observe(seconds)
    return list(decisions)
