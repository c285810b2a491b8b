"""The service and the library answer alike for the same past."""

import time
from itertools import product
from random import Random

import pytest

from h2n import Bandit, Item

ITEMS = [{"id": f"i{n}", "aliases": [f"i{n} small", f"i{n} large"]} for n in range(12)]
EVENTS = "shown", "offered", "rewarded", "any", "view", "purchase", "return"


@pytest.mark.parametrize("seed", range(3))
def test_every_rule_of_exclude_history_leaves_out_the_same_items(new_bandit, tmp_path, seed):
    random, now, api, bandit = Random(seed), time.time(), new_bandit(ITEMS), Bandit(seed=0, device="cpu")
    bandit.upsert(Item(**item) for item in ITEMS)

    def entry(**fields):
        item_id = f"i{random.randrange(10)}{random.choice(['', ' small', ' large'])}"
        return {"user_id": "u", "item_id": item_id, "time": now - random.choice([10, 9000]) - random.random(), **fields}

    events = [entry(type=random.choice(EVENTS[-3:])) for _ in range(15)]
    api.record(events, credit=False)
    bandit.record(events)
    rows = [entry(reward=reward) for reward in (0, 0, 0, 1, 1, 1)]
    api.call("POST", "/log", {"rows": [{"key": f"row {n}", **row} for n, row in enumerate(rows)]})
    bandit.fit(rows)
    for reward in (0, 0, 1, 1):
        only = [f"i{random.randrange(10)}"]
        api.feedback(api.recommend(user_id="u", only=only)["round_id"], reward)
        bandit.learn(bandit.recommend(user_id="u", only=only), reward)

    rules = [
        {"event": event, "within_seconds": within, "at_least": times}
        for event, within, times in product(EVENTS, (None, 3600), (1, 2, 3))
    ]
    served = [set(api.ids(user_id="u", k=12, exclude_history=rule)) for rule in rules]
    bandit.save(tmp_path / "past")  # the library has no previews, so each rule gets a copy
    for rule, ids in zip(rules, served, strict=True):
        decision = Bandit.load(tmp_path / "past", device="cpu").recommend(user_id="u", k=12, exclude_history=rule)
        assert {choice.id for choice in decision.items} == ids, rule
    assert len(set(map(frozenset, served))) > 10
