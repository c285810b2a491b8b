"""The shop that the speed benchmark serves: items with vectors and attributes, and users with a past."""

import itertools
import random
from typing import Any

import orjson

from benchmarks.speed import stack
from benchmarks.speed.fit import events
from benchmarks.speed.load import closed_loop, post
from harness import Server

EVENTS_PER_ITEM = 20


class Shop:
    """As many users as items, with 20 events each on average and a long tail."""

    def __init__(self, items: int) -> None:
        self.items, self.events = items, events(EVENTS_PER_ITEM * items, items, type="purchase")
        self.users = sorted({event["user_id"] for event in self.events})
        random.Random(0).shuffle(self.users)

    def stock(self, server: Server) -> None:
        """Returns once the server has neighbours, a model trained on live rewards, and has met every user."""
        api, rng = server.api(), random.Random(0)
        for page in stack.item_pages(self.items):
            for item in page:
                item["attributes"] = {"price": rng.randrange(100), "brand": f"brand {rng.randrange(50)}"}
            api.call("PUT", "/items", orjson.dumps({"items": page}))
        stack.record_events(api, self.events)
        met = closed_loop(server.port, iter(self.visits()), 600)
        assert all(answer["history_items"] for answer in met.bodies())
        closed_loop(server.port, itertools.islice(stack.rewards_for(met), 3000), 600)
        stack.settle(server)

    def visits(self, **more: Any) -> list[bytes]:
        """One for each user."""
        pairs = zip(self.users, stack.contexts(), strict=False)
        return [post("/recommend", {"user_id": user, "context": context, **more}) for user, context in pairs]
