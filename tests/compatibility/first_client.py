"""A backend that was written for release 0.1.0, and is run on that release's client: `first_client.py STEP URL`."""

import json
import sys
import time
from dataclasses import asdict
from random import Random

from h2n_service.client import Client, Item, Refused

USERS, ITEMS, TASTES = 150, 100, 5


def wait_until_learned(client):
    while (stats := client.stats()).unlearned or stats.retraining or stats.training_lag_seconds:
        time.sleep(0.1)
    return stats


def write(client):
    """Each user has bought six items of one taste, which only the log shows."""
    client.configure(seed=0, retention_days=45)
    client.upsert(Item(str(n), [f"aisle {n // 20}"], {"price": n}) for n in range(ITEMS))
    client.patch([{"id": "49", "active": False}])
    bought = ((user, n) for user in range(USERS) for n in Random(user).sample(range(user % TASTES, ITEMS, TASTES), 6))
    client.fit({"key": f"{u}:{i}", "user_id": u, "item_id": i, "reward": 1, "implicit": True} for u, i in bought)
    for visit in range(20):
        client.learn(client.recommend({"device": "phone"}, user_id=f"live {visit % 4}"), reward=visit % 2)
    client.delete_user("live 3")
    client.pin(wait_until_learned(client).model_version)
    client.recommend(user_id="live 0", round_id="open")
    client.recommend(only=["1", "2"], k=2, round_id="deferred", defer=True)
    while (stats := client.stats()).serving_version != stats.pinned_version:
        time.sleep(0.1)
    return read(client)


def read(client):
    scored = client.recommend({"device": "phone"}, k=3, only=["1", "2", "30"], preview=True)
    counts = {"items", "rounds", "rewards", "imported", "learned", "pinned_version", "mean_reward"}
    contents = {
        "bandits": [info.model_dump() for info in client.bandits()],
        "items": [asdict(item) for item in client.items()],
        "log": [round_.model_dump() for round_ in client.log()],
        "counts": client.stats().model_dump(include=counts),
        "pinned": [model.model_dump() for model in client.models() if model.pinned],
    }
    return {"contents": contents, "scores": [{item.id: item.expected_reward for item in scored.items}]}


def go_on(client):
    """Every call that `read` does not make, first on what the earlier server left."""
    again = client.recommend(user_id="live 0", round_id="again").ids
    assert client.recommend(user_id="live 0", round_id="again").ids == again == [client.round("again").items[0].id]
    assert client.feedback("open", reward=1).status == "recorded"
    client.impressions("deferred", ["2"])
    assert client.feedback("deferred", item_id="2", reward=0).status == "recorded"
    known = next(client.log()).key
    rows = [{"key": key, "user_id": "0", "item_id": "0", "reward": 1, "implicit": True} for key in (known, "new")]
    assert client.fit(rows).duplicates == 1
    assert client.model_file(client.stats().pinned_version)
    client.unpin()

    client.upsert([Item("new", ["aisle 0"])])
    client.patch([{"id": "new", "features": {"price": 1}}])
    assert client.item("new").features == {"price": 1}
    shown = client.recommend(user_id="0", only=["0", "new"], k=2, exclude_history={"event": "shown"})
    assert client.learn(shown, reward=1)[0].status == "recorded"
    client.remove(["new"])
    client.delete_user("live 2")
    try:
        client.item("new")
    except Refused as refused:
        code = refused.code
    assert code == "unknown_item"
    client.pin(wait_until_learned(client).model_version)
    with Client(sys.argv[2], bandit="other", timeout=60) as other:
        assert other.configure(epsilon=0.5) == other.info()
        other.retrain()
        other.delete_bandit()


if __name__ == "__main__":
    assert not hasattr(Client, "record"), "this is a later client"
    with Client(sys.argv[2], timeout=60) as opened:
        print(json.dumps(globals()[sys.argv[1]](opened)))
