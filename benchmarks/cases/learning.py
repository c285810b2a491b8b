"""Small learning problems with known answers: faults that users of similar systems have met.

    python -m benchmarks.cases.learning [--seeds 10] [NAME ...]

Each case returns a figure that must lie above its bar. The tests run all but the longest, on one seed.
"""

import argparse
from collections import deque
from random import Random

import numpy as np
import torch

from h2n import Bandit, Item

FRUITS = {"pear": "a", "plum": "b"}


def play(bandit, random, rounds, chance, context=lambda: None, delay=0):
    """Returns (context, item id) for each round. `chance(context, item_id)` is the truth."""
    log, waiting = [], deque()
    for _ in range(rounds):
        situation = context()
        decision = bandit.recommend(situation)
        item_id = decision.items[0].id
        log.append((situation, item_id))
        waiting.append((decision, float(random.random() < chance(situation, item_id))))
        if len(waiting) > delay:
            bandit.learn(*waiting.popleft())
    return log


def start(seed, items, **settings):
    bandit = Bandit(seed=seed, device="cpu", **settings)
    bandit.upsert(Item(item) if isinstance(item, str) else item for item in items)
    return bandit, Random(seed)


def share(log, wanted):
    return sum(item_id == wanted(context) for context, item_id in log) / len(log)


def favour(best):
    return lambda context, item_id: 0.9 if item_id == best else 0.1


def best_of_four_ids(seed, **settings):
    bandit, random = start(seed, "abcd", **settings)
    best = random.choice("abcd")
    return share(play(bandit, random, 500, favour(best))[300:], lambda _: best)


def context_picks_the_item(seed, distractions=lambda random: {}, **settings):
    bandit, random = start(seed, "ab", **settings)
    log = play(
        bandit,
        random,
        700,
        lambda context, item_id: 0.9 if item_id == FRUITS[context["fruit"]] else 0.1,
        lambda: {"fruit": random.choice(list(FRUITS)), **distractions(random)},
    )
    return share(log[500:], lambda context: FRUITS[context["fruit"]])


def large_numbers_do_not_distract(seed, **settings):
    clock = iter(range(1_790_000_000, 1_800_000_000, 7))
    return context_picks_the_item(
        seed, lambda random: {"price": random.gauss(2000, 300), "time": next(clock), "shop": 1}, **settings
    )


def small_click_rates_by_segment(seed, **settings):
    bandit, random = start(seed, "ab", **settings)
    log = play(
        bandit,
        random,
        50_000,
        lambda context, item_id: 0.04 if item_id == context["segment"] else 0.03,
        lambda: {"segment": random.choice("ab")},
    )[40_000:]
    return min(share([entry for entry in log if entry[0]["segment"] == best], lambda _, b=best: b) for best in "ab")


def best_item_changes(seed, **settings):
    bandit, random = start(seed, "abcd", **settings)
    play(bandit, random, 5000, favour("a"))
    return share(play(bandit, random, 2000, favour("c"))[-200:], lambda _: "c")


class ClickOnlySite:
    """60 items and two segments. Each segment clicks on one item at 25%, and on the others at 4%."""

    def __init__(self, seed, **settings):
        self.bandit, self.random = start(seed, map(str, range(60)), default_reward=0, **settings)
        self.best = {}
        self.change_best()

    def change_best(self):
        others = [str(n) for n in range(60) if str(n) not in self.best.values()]
        self.best = dict(zip("ab", self.random.sample(others, 2), strict=True))

    def play(self, rounds, tracked=1.0):
        """The best item's share of the last 2,000 rounds, in the segment where it is lower."""
        log = play(
            self.bandit,
            self.random,
            rounds,
            lambda context, item_id: tracked * (0.25 if item_id == self.best[context["segment"]] else 0.04),
            lambda: {"segment": self.random.choice("ab")},
        )[-2000:]
        by_segment = ([entry for entry in log if entry[0]["segment"] == segment] for segment in "ab")
        return min(share(own, lambda context: self.best[context["segment"]]) for own in by_segment)


def one_item_gets_each_segments_clicks(seed, **settings):
    return ClickOnlySite(seed, **settings).play(10_000)


def clicks_stop_and_return(seed, **settings):
    site = ClickOnlySite(seed, **settings)
    site.play(10_000)
    site.play(16_000, tracked=0)
    return site.play(10_000)


def best_items_change_on_a_click_only_site(seed, **settings):
    site = ClickOnlySite(seed, **settings)
    site.play(10_000)
    site.change_best()
    return site.play(5000)


def newcomer_in_a_neglected_category(seed, **settings):
    items = [Item(f"{aisle}-{n}", [f"aisle {aisle}"]) for aisle in range(20) for n in range(60)]
    bandit, random = start(seed, items, **settings)

    def chance(context, item_id):
        return 0.9 if item_id == "new" else 0.5 if item_id.startswith(("0-", "1-")) else 0.05

    play(bandit, random, 5000, chance)
    chosen = bandit.recommend().selected_categories
    bandit.upsert([Item("new", [next(f"aisle {n}" for n in range(2, 20) if f"aisle {n}" not in chosen)])])
    return share(play(bandit, random, 2000, chance)[-200:], lambda _: "new")


def poor_newcomer_with_late_labels(seed, **settings):
    """The share of the rounds that do not go to it."""
    bandit, random = start(seed, "abcd", **settings)
    play(bandit, random, 5000, favour("a"), delay=2000)
    bandit.upsert([Item("new")])
    return 1 - share(play(bandit, random, 2000, favour("a"), delay=2000), lambda _: "new")


def filter_learns_which_aisles_suit(seed, **settings):
    """The share of contexts whose best aisle the filter keeps. Keeping 4 of 40 by chance would give 0.1."""
    random = np.random.default_rng(seed)
    # The context's axes are not the items', so no input of the category network gives the answer away.
    centres, taste = random.normal(size=(40, 4)), np.linalg.qr(random.normal(size=(4, 4)))[0]
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    items = [Item(n, [str(n % 40)], centres[n % 40] + 0.1 * random.normal(size=4)) for n in range(2000)]
    bandit, coin = start(seed, items, **settings)

    def context():
        return random.normal(size=4) / 2

    play(bandit, coin, 1500, lambda asked, item_id: centres[int(item_id) % 40] @ taste @ asked, context)
    kept = 0
    for asked in [context() for _ in range(200)]:
        aisles = bandit.recommend(asked, debug=True).debug["categories"]
        kept += any(each["selected"] and int(each["name"]) == (centres @ taste @ asked).argmax() for each in aisles)
    return kept / 200


BARS = {
    best_of_four_ids: 0.8,
    context_picks_the_item: 0.9,
    large_numbers_do_not_distract: 0.9,
    small_click_rates_by_segment: 0.75,
    best_item_changes: 0.5,
    one_item_gets_each_segments_clicks: 0.8,
    clicks_stop_and_return: 0.8,
    best_items_change_on_a_click_only_site: 0.5,
    filter_learns_which_aisles_suit: 0.35,
    newcomer_in_a_neglected_category: 0.5,
    poor_newcomer_with_late_labels: 0.8,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Case | Bar | Seeds above it | Median | Worst |\n|---|---|---|---|---|")
    for case, bar in BARS.items():
        if case.__name__ in arguments.names or not arguments.names:
            figures = sorted(case(seed) for seed in range(arguments.seeds))
            passed, median = sum(figure > bar for figure in figures), figures[len(figures) // 2]
            print(
                f"| `{case.__name__}` | {bar} | {passed} of {len(figures)} | {median:.2f} | {figures[0]:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
