"""Simulated shoppers who use the routes as any shop's code would."""

from __future__ import annotations

import random
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from h2n_service.demo.past import browse
from h2n_service.demo.shop import Shop, Visit

VISITS_PER_SECOND = 150
AT_ONCE = 8
BROWSING_SHARE = 0.3  # of visits, in which a shopper also looks around by themselves


@dataclass
class Outcomes:
    """Of the visits that the bandit served. The holdout's are left out."""

    visits: int = 0
    clicks: int = 0
    random_clicks: float = 0.0
    fixed_clicks: float = 0.0
    best_clicks: float = 0.0


def send_shoppers(http: httpx.Client, shop: Shop, rng: random.Random, visits: int) -> Outcomes:
    outcomes, due = Outcomes(), time.monotonic()
    browsing: deque[tuple[Visit, Future[bool | None]]] = deque()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for left in reversed(range(visits)):
            due += 1 / VISITS_PER_SECOND
            time.sleep(max(0.0, due - time.monotonic()))
            visit = shop.visit(rng)
            browsing.append((visit, pool.submit(_browse, http, shop, visit, random.Random(rng.random()))))
            while len(browsing) > min(AT_ONCE, left):
                visit, outcome = browsing.popleft()
                if (clicked := outcome.result()) is not None:
                    outcomes.visits += 1
                    outcomes.clicks += clicked
                    outcomes.random_clicks += shop.random_click_chance(visit)
                    outcomes.fixed_clicks += shop.click_chance(visit, shop.bestseller)
                    outcomes.best_clicks += shop.best_click_chance(visit)
    return outcomes


def _browse(http: httpx.Client, shop: Shop, visit: Visit, rng: random.Random) -> bool | None:
    """Whether the shopper clicked, or None if what they saw was not the bandit's choice."""
    request = {"user_id": visit.user_id, "context": visit.context, "baseline": [shop.bestseller]}
    answer = http.post("/recommend", json=request)
    shown = answer.raise_for_status().json()
    # Someone trying the API may have deactivated every item, or added one of their own.
    if not shown["items"]:
        return None
    item_id = shown["items"][0]["id"]
    clicked = item_id in shop.products and rng.random() < shop.click_chance(visit, item_id)
    http.post("/feedback", json={"round_id": shown["round_id"], "reward": int(clicked)}).raise_for_status()
    opened, bought = browse(shop, visit, rng) if rng.random() < BROWSING_SHARE else ([], [])
    bought += [item_id] * (clicked and rng.random() < shop.purchase_chance(visit, item_id))
    events: list[dict[str, object]] = [{"item_id": sku, "type": "view"} for sku in opened]
    sales = [{"item_id": sku, "type": "purchase", "value": shop.products[sku].price} for sku in bought]
    if done := [{"user_id": visit.user_id, **each} for each in (*events, *sales)]:
        http.post("/events", json={"events": done}).raise_for_status()
    return clicked if shown["variant"] == "bandit" else None
