"""Known problems of placements: priors, slots, new items and fading.

    python -m benchmarks.cases.placements [--seeds 10] [NAME ...]

Each case returns its figures by name, and each must lie in its range. The tests run most on one seed.
"""

import argparse
from collections import Counter
from statistics import fmean, median

import torch

from benchmarks.cases.learning import start
from h2n import Item

AISLES = 10


def ids(decision):
    return [choice.id for choice in decision.items]


def visit(bandit, random, rounds, chance, **request):
    """Returns the slates. `chance(item_id, slot)` is the truth."""
    slates = []
    for _ in range(rounds):
        decision = bandit.recommend(**request)
        slates.append(ids(decision))
        bandit.learn(decision, rewards={i: float(random.random() < chance(i, s)) for s, i in enumerate(slates[-1])})
    return slates


def expected(bandit, **request):
    return {choice.id: choice.expected_reward for choice in bandit.recommend(k=len(bandit), **request).items}


def looks(slot):
    """The eighth slot is looked at a fifth as often as the first."""
    return 0.2 ** (slot / 7)


def shop(seed, has_history, **settings):
    """Item n is in aisle n % 10. In the log, a user keeps to one aisle, but everyone buys items 0 to 4."""
    bandit, random = start(seed, [Item(n, [f"aisle {n % AISLES}"]) for n in range(200)], **settings)
    if has_history:
        bought = [
            (user, item)
            for user in range(150)
            for item in [random.randrange(5), *random.sample(range(user % AISLES, 200, AISLES), 6)]
        ]
        random.shuffle(bought)
        bandit.record({"user_id": u, "item_id": i, "type": "purchase", "time": t} for t, (u, i) in enumerate(bought))
    return bandit, random


def bestsellers_pay(item_id, slot):
    return 0.7 if int(item_id) < 5 else 0.05


def arrivals_get_a_fair_trial(seed, learned_share=0.2):
    """An arrival counts for its first 20 showings. A few are among the best items, and stay on merit after that.

    To save time, only the first `learned_share` of the visits report their rewards.
    """
    bandit, random = start(seed, [Item(n, [f"aisle {n % 30}"]) for n in range(3000)])
    worth = [0.3 * random.random() ** 4 for _ in range(3200)]
    visit(bandit, random, 300, lambda item_id, _: worth[int(item_id)], k=10)
    bandit.upsert(Item(n, [f"aisle {n % 30}"]) for n in range(3000, 3200))
    slates = visit(bandit, random, round(3000 * learned_share), lambda item_id, _: worth[int(item_id)], k=10)
    slates += [ids(bandit.recommend(k=10)) for _ in range(3000 - len(slates))]
    shown, new = Counter(), []
    for slate in slates:
        new.append([item_id for item_id in slate if int(item_id) >= 3000 and shown[item_id] < 20])
        shown.update(new[-1])
    return {
        "shown three times": sum(count >= 3 for count in shown.values()) / 200,
        "share of slots": shown.total() / 30_000,
        "most on a page": max(map(len, new)),
    }


def an_arrival_borrows_from_its_features(seed):
    """Red items pay 0.6, and the others 0.1."""
    colours = ["red", "green", "blue", "grey"]
    bandit, random = start(seed, [Item(n, features={"colour": colours[n % 4]}) for n in range(40)])
    visit(bandit, random, 1500, lambda item_id, _: 0.1 if int(item_id) % 4 else 0.6)
    bandit.upsert([Item("red", features={"colour": "red"}), Item("blue", features={"colour": "blue"})])
    rewards = expected(bandit)
    return {"lead": rewards["red"] - rewards["blue"]}


def ignored_mail_fades(seed):
    """How many of ten items a mail repeats from the one before, over weeks 3 to 8."""
    figures = {}
    for name, has_history in (("repeats", False), ("repeats, with history", True)):
        bandit, random = shop(seed, has_history)
        visit(bandit, random, 60, bestsellers_pay, k=5)
        mails = [set(ids(bandit.recommend(user_id=7, k=10))) for _ in range(8)]
        figures[name] = fmean(len(mails[week] & mails[week - 1]) for week in range(2, 8))
    return figures


def equal_items_in_unequal_slots(seed, rounds=1500):
    """Eight items all pay 0.5 when looked at. The expected reward of the two shown lowest, over the two highest."""
    bandit, random = start(seed, "abcdefgh")
    slates = visit(bandit, random, rounds, lambda _, slot: 0.5 * looks(slot), k=8)
    by_slot = sorted("abcdefgh", key=lambda item_id: sum(slate.index(item_id) for slate in slates))
    rewards = list(map(expected(bandit).get, by_slot))
    return {"ratio": sum(rewards[-2:]) / sum(rewards[:2]), "mean": fmean(rewards)}


def better_items_first_is_no_slot_effect(seed):
    """Slots are all looked at, and the items pay 0.8 down to 0.1. The figure is the mean error of expected rewards."""
    worth = {item_id: 0.8 - 0.1 * rank for rank, item_id in enumerate("abcdefgh")}
    bandit, random = start(seed, worth)
    visit(bandit, random, 1000, lambda item_id, _: worth[item_id], k=8)
    return {"error": fmean(abs(reward - worth[item_id]) for item_id, reward in expected(bandit).items())}


def unequal_items_in_unequal_slots(seed):
    worth = {item_id: 0.8 - 0.1 * rank for rank, item_id in enumerate("abcdefgh")}
    bandit, random = start(seed, worth)
    visit(bandit, random, 1500, lambda item_id, slot: worth[item_id] * looks(slot), k=8)
    return {"error": fmean(abs(reward - worth[item_id]) for item_id, reward in expected(bandit).items())}


def rewards_overrule_the_caller(seed):
    """The caller's third choice of ten pays 0.5, and the others 0.1. The share of rounds 400 to 500 that it leads."""
    figures = {}
    for name, k in (("one slot", 1), ("five slots", 5)):
        bandit, random = start(seed, "abcdefghij")
        scores = {item_id: -3.0 * rank for rank, item_id in enumerate("abcdefghij")}
        slates = visit(bandit, random, 500, lambda i, _: 0.5 if i == "c" else 0.1, k=k, base_scores=scores)
        figures[name] = fmean(slate[0] == "c" for slate in slates[400:])
    return figures


def a_good_ranker_is_not_spoiled(seed):
    """300 queries of 20 results, whose caller is right. The reward earned, over that of its own order."""
    bandit, random = start(seed, map(str, range(1000)))
    queries, earned = [random.sample(range(1000), 20) for _ in range(300)], []
    for _ in range(1500):
        ranks = {str(item): rank for rank, item in enumerate(random.choice(queries))}
        scores = {item_id: -rank for item_id, rank in ranks.items()}
        slate = visit(bandit, random, 1, lambda i, _, ranks=ranks: 0.4 / (1 + ranks[i]), k=5, base_scores=scores)[0]
        earned.append(sum(1 / (1 + ranks[item_id]) for item_id in slate))
    return {"share": fmean(earned) / sum(1 / rank for rank in range(1, 6))}


def search_learns_tastes(seed):
    """The caller's order is noise, and the context says which colour pays. The share of top results that have it."""
    bandit, random = start(seed, [Item(n, features={"colour": "rb"[n % 2]}) for n in range(100)])
    suited = []
    for _ in range(1000):
        likes, scores = random.randrange(2), {item: random.random() for item in random.sample(range(100), 10)}
        request = {"context": {"likes": "rb"[likes]}, "k": 3, "base_scores": scores}
        slate = visit(bandit, random, 1, lambda i, _, likes=likes: 0.5 if int(i) % 2 == likes else 0.05, **request)[0]
        suited.append(int(slate[0]) % 2 == likes)
    return {"share": fmean(suited[-200:])}


def a_product_page_stays_about_its_seed(seed):
    """Bestsellers pay on the home page, and the seed's aisle on product pages. The share of slots in that aisle."""
    bandit, random = shop(seed, has_history=True)

    def product_pages(count, learns):
        shares = []
        for item in [random.randrange(5, 200) for _ in range(count)]:
            decision = bandit.recommend(seed_items=[item], k=5, placement="product")
            fits = {item_id: (int(item_id) - item) % AISLES == 0 for item_id in ids(decision)}
            shares.append(fmean(fits.values()))
            if learns:
                bandit.learn(
                    decision, rewards={i: float(random.random() < 0.02 + 0.2 * fit) for i, fit in fits.items()}
                )
        return fmean(shares[-100:])

    before = product_pages(100, learns=False)
    visit(bandit, random, 500, bestsellers_pay, k=5, placement="home")
    after_home = product_pages(100, learns=False)
    return {
        "after the home page": after_home / before,
        "after its own rewards": product_pages(400, learns=True) / before,
    }


def each_placement_has_its_own_best(seed):
    """Beside a vector context. The share of rounds 400 to 600 that get their placement's best item of four."""
    bandit, random = start(seed, "abcd")
    right = []
    for number in range(600):
        placement, best = [("home", "a"), ("cart", "b")][number % 2]
        request = {"context": [random.gauss(0, 1), random.gauss(0, 1)], "placement": placement}
        right += [visit(bandit, random, 1, lambda i, _, best=best: 0.8 if i == best else 0.1, **request) == [[best]]]
    return {"share": fmean(right[400:])}


RANGES = {
    arrivals_get_a_fair_trial: {"shown three times": (0.9, 1), "share of slots": (0, 0.08), "most on a page": (0, 3)},
    an_arrival_borrows_from_its_features: {"lead": (0.1, 1)},
    ignored_mail_fades: {"repeats": (0, 6), "repeats, with history": (0, 6)},
    equal_items_in_unequal_slots: {"ratio": (0.75, 1.25), "mean": (0.4, 0.6)},
    better_items_first_is_no_slot_effect: {"error": (0, 0.1)},
    unequal_items_in_unequal_slots: {"error": (0, 0.1)},
    rewards_overrule_the_caller: {"one slot": (0.8, 1), "five slots": (0.8, 1)},
    a_good_ranker_is_not_spoiled: {"share": (0.95, 1)},
    search_learns_tastes: {"share": (0.8, 1)},
    a_product_page_stays_about_its_seed: {"after the home page": (0.95, 2), "after its own rewards": (0.95, 2)},
    each_placement_has_its_own_best: {"share": (0.85, 1)},
}


def main(cases, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0, help="tune on seeds from 100 up")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Case | Figure | Range | Seeds in it | Median | Least | Most |\n|---|---|---|---|---|---|---|")
    for case, ranges in cases.items():
        if case.__name__ in arguments.names or not arguments.names:
            runs = [case(arguments.first_seed + seed) for seed in range(arguments.seeds)]
            for name, (low, high) in ranges.items():
                figures = [run[name] for run in runs]
                passed = f"{sum(low <= figure <= high for figure in figures)} of {len(figures)}"
                spread = " | ".join(f"{summary(figures):.3f}" for summary in (median, min, max))
                print(f"| `{case.__name__}` | {name} | {low} to {high} | {passed} | {spread} |", flush=True)


if __name__ == "__main__":
    main(RANGES, __doc__)
