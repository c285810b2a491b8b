"""Serves carousels of ten to simulated shoppers, and reads the lift over the bandit's holdout."""

import argparse
import os
import random
import time
from collections import Counter

from h2n_service.client import Client, Lift
from h2n_service.demo.shop import Shop, Visit  # stands in for your shoppers; not part of H2N's public API

SLOTS = 10
SLOTS_ON_SCREEN = 3
CHANCE_TO_SCROLL = 0.3
HOLDOUTS = {"popular": "Bestsellers", "buy_again": "Buy again", "caller": "Best rated"}


def best_rated(shop: Shop) -> list[str]:
    """The system that this shop already has."""
    return sorted(shop.products, key=lambda sku: -shop.products[sku].stars)[:SLOTS]


def serve_visit(client: Client, shop: Shop, visit: Visit, rng: random.Random, tally: Counter[str]) -> None:
    # The page asks for a carousel. Deferring means that a slot teaches nothing until it is reported seen.
    carousel = client.recommend(
        visit.context,
        user_id=visit.user_id,
        placement="home",
        k=SLOTS,
        defer=True,
        exclude_history={"event": "rewarded", "within_seconds": 86400},
        baseline=best_rated(shop),  # used only under the holdout policy `caller`
    )

    # The page tells the backend what came into view.
    seen = carousel.ids[: SLOTS if rng.random() < CHANCE_TO_SCROLL else SLOTS_ON_SCREEN]
    client.impressions(carousel, seen)

    # Clicks and orders are events. They need not name the carousel: the setting event_rewards credits it.
    clicked = [sku for sku in seen if rng.random() < shop.click_chance(visit, sku)]
    bought = [sku for sku in clicked if rng.random() < shop.purchase_chance(visit, sku)]
    done = [("click", sku, None) for sku in clicked] + [("purchase", sku, shop.products[sku].price) for sku in bought]
    client.record({"user_id": visit.user_id, "item_id": sku, "type": kind, "value": value} for kind, sku, value in done)

    for event, count in {"visits": 1, "seen": len(seen), "clicks": len(clicked), "purchases": len(bought)}.items():
        tally[f"{carousel.variant} {event}"] += count


def wait_until_learned(client: Client, labels: int, patience: float = 300) -> None:
    deadline = time.monotonic() + patience
    while (stats := client.stats()).learned < labels or stats.serving_version < stats.model_version:
        if time.monotonic() > deadline:
            raise SystemExit(f"Only {stats.learned} of {labels} labels were learned. Is a trainer running?")
        time.sleep(0.2)


def in_words(lift: Lift) -> str:
    if not lift.enough_data:
        return str(lift.note)
    return f"{lift.lift:+.0%} (95% interval {lift.low:+.0%} to {lift.high:+.0%})"


def run(client: Client, visits: int, seed: int) -> None:
    settings = client.info()
    if settings.reward_window_seconds > 60:
        raise SystemExit("This bandit's reward window is too long to wait for. Set it up as docs/shop.md shows.")
    shop, rng = Shop(), random.Random(seed)
    tally: Counter[str] = Counter()
    learned_before = client.stats().learned
    for number in range(1, visits + 1):
        serve_visit(client, shop, shop.visit(rng), rng, tally)
        if number % 500 == 0:
            print(f"{number} of {visits} visits", flush=True)
    wait_until_learned(client, learned_before + tally["bandit seen"] + tally["holdout seen"])

    events = ("visits", "seen", "clicks", "purchases")
    print(f"{'':12}" + "".join(f"{event:>10}" for event in events))
    holdout = HOLDOUTS[settings.holdout["policy"]] if settings.holdout else "The holdout"
    for variant, name in (("bandit", "H2N"), ("holdout", holdout)):
        print(f"{name:12}" + "".join(f"{tally[f'{variant} {event}']:>10}" for event in events))
    print(f"Lift over {holdout.lower()}: {in_words(client.stats(placement='home').lift_vs_holdout)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default=os.environ.get("H2N_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--bandit", default="shop")
    parser.add_argument("--visits", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with Client(arguments.url, api_key=os.environ.get("H2N_ADMIN_KEY"), bandit=arguments.bandit, timeout=30) as client:
        run(client, arguments.visits, arguments.seed)
