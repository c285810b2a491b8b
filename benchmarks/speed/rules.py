"""What rules add to a decision among a million items, on one core, and what it costs to change attributes.

    python -m benchmarks.speed.rules [--items 1000000]

Prints a Markdown table, and writes results/rules.json.
"""

import argparse
import math
import time
from itertools import count, cycle

import numpy as np
import torch

from benchmarks.figures import report
from benchmarks.speed.synthetic import contexts_for, trained_bandit

TURNS, CALLS = 7, 20
BRANDS, STORES = 500, 300
PLAIN = "No rules"


def attributes_for(size):
    """Prices are uniform from 0 to 100, and each item is in 3 of the stores, so in a given one 1% of the time."""
    random = np.random.default_rng(4)
    prices, brands = (100 * random.random(size)).round(2).tolist(), random.integers(BRANDS, size=size).tolist()
    stores = random.integers(STORES, size=(size, 3)).tolist()
    return {
        f"item-{n}": {"price": prices[n], "brand": f"brand {brands[n]}", "stores": [f"s{s}" for s in stores[n]]}
        for n in range(size)
    }


def cases():
    """Each gives the rules of its nth request. One with a new bound never repeats, so no cache can answer it."""

    def under(price, spread=0.0):
        return lambda n: {"where": {"price": {"$lt": price + spread * math.sin(n)}}}

    unnamed = cycle(range(20, STORES))
    half = {"$in": [f"department {number}" for number in range(5)]}
    return {
        PLAIN: lambda n: {},
        "Price, 1%, repeated": under(1),
        "Price, 50%, repeated": under(50),
        "Price, 1%, a new bound each time": under(1, 0.5),
        "Price, 50%, a new bound each time": under(50, 5),
        "One of 20 stores, 1%": lambda n: {"where": {"stores": f"s{n % 20}"}},
        "Two of 20 stores, in any pair": lambda n: {"where": {"stores": {"$in": [f"s{n % 20}", f"s{n // 20 % 20}"]}}},
        "A store that no request has named yet": lambda n: {"where": {"stores": f"s{next(unnamed)}"}},
        "Half the categories and a new bound": lambda n: {"where": {"$category": half} | under(50, 5)(n)["where"]},
        "The same through `categories`": lambda n: {"categories": half["$in"]} | under(50, 5)(n),
        "Two of a brand, three of a category": lambda n: {"max_per": {"brand": 2, "category": 3}},
        "One of a brand, one of a category": lambda n: {"max_per": {"brand": 1, "category": 1}},
        "A boost of one brand": lambda n: {"boost": [{"where": {"brand": "brand 7"}, "factor": 1.5}]},
        "A pin": lambda n: {"pinned_items": [{"id": "item-7", "slot": 0}]},
    }


CASES = cases()


def cpu_seconds(call, *arguments, **keywords):
    started = time.process_time()
    call(*arguments, **keywords)
    return time.process_time() - started


def decision_times(bandit, k, numbers):
    """Median milliseconds. The cases take turns, so that drift in the machine hits all alike."""
    contexts, times = cycle(contexts_for("vector", 997)), {name: [] for name in CASES}
    for _ in range(TURNS):
        for name, rules in CASES.items():
            for _ in range(CALLS):
                times[name].append(cpu_seconds(bandit.recommend, k=k, **next(contexts), **rules(next(numbers))))
    return {name: 1000 * float(np.median(seconds)) for name, seconds in times.items()}


def change_times(bandit, size):
    seconds = {"Set three attributes on every item": cpu_seconds(bandit.update_attributes, attributes_for(size))}
    for key in ("price", "brand", "stores"):
        seconds[f"The first filter on {key}"] = cpu_seconds(bandit.recommend, where={key: {"$exists": True}})
    for changed in (size // 1000, size // 10):
        prices = 100 * np.random.default_rng(changed).random(changed)
        changes = {f"item-{n}": {"price": price} for n, price in enumerate(prices.round(2).tolist())}
        seconds[f"Change {changed:,} prices"] = cpu_seconds(bandit.update_attributes, changes)
    seconds["The next decision that filters on price"] = cpu_seconds(bandit.recommend, where={"price": {"$lt": 50}})
    return {name: 1000 * each for name, each in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=1_000_000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    bandit, columns, numbers = trained_bandit(arguments.items), {}, count()
    changes = change_times(bandit, arguments.items)
    for k in (1, 10):
        times = columns[f"k = {k}, ms"] = decision_times(bandit, k, numbers)
        columns[f"k = {k}, over no rules"] = {name: each / times[PLAIN] for name, each in times.items()}
    report("rules", vars(arguments), columns | {"Once, ms": changes})


if __name__ == "__main__":
    main()
