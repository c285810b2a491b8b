"""`h2n evaluate` on a bandit with history. Each user takes items of one of two shelves, and nothing else says which."""

import json
from collections import Counter
from itertools import product
from random import Random
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from h2n_service.cli import app
from h2n_service.client import Client, Item

ITEMS = 8


def figures(*arguments):
    result = CliRunner().invoke(app, ["evaluate", "--json", *map(str, arguments)], catch_exceptions=False)
    return json.loads(result.stdout)


def purchase(user, item, **more):
    return {"user_id": user, "item_id": item % ITEMS, "type": "purchase", **more}


@pytest.fixture(scope="module")
def served(embedded_server):
    """Greedy rounds for users who came after the model. Each has made a purchase, but half are reported late."""
    bandit = embedded_server.api().new_bandit(epsilon=0, seed=0)
    with Client(embedded_server.url, bandit=bandit.name, timeout=60) as client:
        client.upsert(map(Item, range(ITEMS)))
        client.record(purchase(user, user + 2 * n, time=n) for user in range(100) for n in range(3))
        client.pin(version := bandit.wait_until_learned(0)["model_version"])
        bandit.wait_until_learned(0)
        client.record(purchase(f"known-{n}", n, time=5) for n in range(16))
        suited = Counter()
        for name, n in product(("known", "late"), range(16)):
            answer = client.recommend(user_id=f"{name}-{n}", exclude=[n % ITEMS])
            client.feedback(answer, reward=int(suits := int(answer.ids[0]) % 2 == n % 2))
            suited[name] += suits
        client.record(purchase(f"late-{n}", n, time=5) for n in range(16))
        flags = "--url", embedded_server.url, "--bandit", bandit.name
        yield SimpleNamespace(flags=flags, version=version, suited=suited)
        client.delete_bandit()


def test_a_model_gets_the_history_from_before_each_round_and_none_that_was_stored_after_it(served):
    assert served.suited["known"] == 16 > served.suited["late"]
    found = figures("--model", served.version, *served.flags)
    assert (found["rounds"], found["left_out"]) == (32, {})
    # Only with each user's history as it was does the model choose in every round as it did.
    assert (found["mean_weight"], found["effective_samples"]) == pytest.approx((1, 32), rel=0.01)


def test_a_new_model_says_that_it_has_no_history(served):
    assert any("no users' histories" in warning for warning in figures("--policy", "h2n", *served.flags)["warnings"])


def test_rounds_whose_history_is_gone_are_left_out_and_counted(served, tmp_path):
    CliRunner().invoke(app, ["export", str(tmp_path), *served.flags], catch_exceptions=False)
    rows = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    for row in rows[:10]:
        row["user_id"] += " of whom nothing is kept"
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = figures(tmp_path, "--model", served.version, *served.flags)
    assert found["left_out"] == {"whose user's history is no longer kept whole": 10}


def test_a_round_is_scored_with_its_seeds_base_scores_placement_and_vectors(embedded_server, tmp_path):
    bandit, random = embedded_server.api().new_bandit(epsilon=0, seed=0), Random(0)
    flags = "--url", embedded_server.url, "--bandit", bandit.name
    with Client(embedded_server.url, bandit=bandit.name, timeout=60) as client:
        client.upsert(Item(n, [f"shelf {n % 3}"], {"n": n}, vector=[random.random(), 1]) for n in range(12))
        client.fit({"item_id": n % 12, "reward": n % 2, "context_vector": [random.random()]} for n in range(24))
        client.pin(version := bandit.wait_until_learned(24)["model_version"])
        bandit.wait_until_learned(24)
        for n in range(8):
            for fields in ({"seed_items": [n]}, {"base_scores": {n: 1, n + 1: 3, n + 2: 2}}, {"placement": "mail"}):
                answer = client.recommend({"device": "tv"}, context_vector=[random.random()], k=2, **fields)
                client.learn(answer, rewards=dict.fromkeys(answer.ids, n % 2))
        CliRunner().invoke(app, ["export", str(tmp_path), "--format", "csv", *flags], catch_exceptions=False)
        for source in ([], [tmp_path]):
            found = figures(*source, "--model", version, *flags)
            assert (found["mean_weight"], found["effective_samples"]) == pytest.approx((1, 48), rel=0.01)
        client.delete_bandit()
