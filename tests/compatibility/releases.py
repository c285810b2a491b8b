"""Writes the files that guard a release's stored formats. Run it once per release, and never again for that one:

python -m tests.compatibility.releases 0.3.0
"""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from h2n import Bandit, Item
from harness import Server, wait_for
from harness.shop import catalogue, event, purchases

RELEASES = Path(__file__).parent / "stored"
LONGEST_RETENTION = 36_500
ITEMS = [
    {"id": "a/b é", "categories": ["Food > Bakery"], "features": [0.5, -1.0], "attributes": {"stores": ["s1", "s2"]}},
    {"id": "007", "categories": ["Film", "Spies"], "features": {"year": 1962, "tags": ["old"], "studio_id": 3}},
    {"id": "映画", "features": {"year": 2001}, "vector": [1.0, 0.25], "attributes": {"price": 4.5, "stores": ["s1"]}},
    {"id": "sold out", "active": False, "expires_at": 4e9},
    {"id": "shirt", "aliases": ["shirt-m"], "attributes": {"published_at": 1.5e9}, "blocked": True},
    *catalogue(20),
]
EVENTS = [
    *(each | {"basket_id": f"of {each['user_id']}"} for each in purchases(users=40, items=20, each=3)),
    event("u7", "映画", "wish", event_id="named", time=1.6e9),
    event("u7", "a/b é", "dislike", time=1.6e9),
    event("u1", "shirt-m", value=12.5, time=1.6e9),
]
IMPORTED = {"user_id": "u1", "item_id": "007", "reward": 1}
# Release 0.1.0 did not store its visits beside their scores.
FIRST_VISITS = [{"context": {"device": "phone", "age": 31}, "user_id": "u7"}, {"context": [0.25, 2.0, -1.0]}, {}]
# None leaves more than three items eligible, so no answer depends on a draw.
VISITS = [
    *(visit | {"only": ["a/b é", "007", "映画"]} for visit in FIRST_VISITS),
    {"user_id": "3", "only": ["0", "3", "8"]},
    {"user_id": "erased", "only": ["0", "3", "8"]},
    {"seed_items": ["0"], "relation": "together", "placement": "cart", "only": ["1", "5", "10"]},
    {"where": {"stores": "s1"}},
]
CART = {"k": 2, "relation": "together", "exclude": ["10"], "max_per": {"$category": 2}}
HOME = {
    "where": {"price": {"$lt": 5}},
    "boost": [{"where": {"stores": "s1"}, "factor": 1.5}],
    "pinned_items": [{"id": "映画", "slot": 1}],
    "exclude_history": [{"event": "purchase"}],
    "reward_window_seconds": 60,
}


def library_scores(bandit, visits):
    return [{c.id: c.expected_reward for c in bandit.recommend(**visit, k=3).items} for visit in visits]


def server_scores(api, visits):
    return [
        {c["id"]: c["expected_reward"] for c in api.recommend(**visit, k=3, preview=True)["items"]} for visit in visits
    ]


def server_contents(api):
    stats = api.stats()
    counts = "items", "rounds", "rewards", "imported", "events", "learned", "model_version", "pinned_version"
    users = api.call("GET", "/users")["users"]
    return {
        "settings": api.call("GET", f"/bandits/{api.name}"),
        "items": api.call("GET", "/items")["items"],
        "log": api.call("GET", "/log")["rounds"],
        "counts": {name: stats[name] for name in counts},
        "figures": {name: stats[name] for name in ("mean_reward", "placements")},
        "placements": api.call("GET", "/placements")["placements"],
        "experiments": api.call("GET", "/experiments")["experiments"],
        "keys": api.call("GET", "/keys")["keys"],
        "revenue": stats["revenue"]["total"],
        "pinned": [model for model in api.call("GET", "/models")["models"] if model["pinned"]],
        "users": [[user["id"], user["events"]] for user in users],
        "histories": {user["id"]: api.history(user["id"]) for user in users if user["id"] in ("3", "u1", "u7")},
    }


def write_bandit(path):
    bandit = Bandit(seed=0, device="cpu", event_weights={"wish": 0.5}, advanced={"filter": "always"})
    bandit.upsert(Item(**item) for item in ITEMS)
    bandit.record(EVENTS)
    bandit.fit([IMPORTED])
    bandit.upsert([Item("newcomer")])
    for visit in VISITS * 6:
        decision = bandit.recommend(**visit)
        bandit.learn(decision, float(decision.items[0].id in ("007", "3", "5")))
    bandit.save(path)
    return library_scores(bandit, VISITS)


def fill(api):
    advanced = {"width": 8, "category_width": 2, "filter": "always"}
    kept = {"retention_days": LONGEST_RETENTION, "history_days": LONGEST_RETENTION}
    api.configure(seed=0, event_weights={"wish": 0.5}, advanced=advanced, **kept)
    api.put_items(ITEMS)
    api.call("PUT", "/placements/cart", CART)
    api.call("PUT", "/placements/home", HOME)
    variants = {"a": {"share": 0.5}, "b": {"share": 0.5, "objective": "revenue"}}
    api.call("PUT", "/experiments/aim", {"placement": "cart", "variants": variants})
    api.call("POST", "/keys", {"name": "feed", "scopes": ["items"]})
    api.record(EVENTS)
    detailed = {"key": "detailed", "context": {"device": "tv"}, "probability": 0.5, "time": 1.4e9}
    api.call("POST", "/log", {"rows": [IMPORTED | {"key": "old"}, IMPORTED | detailed]})
    api.wait_until_learned(2)

    api.put_items(["newcomer"])
    for visit in VISITS * 2:
        answer = api.recommend(**visit, k=1)
        api.feedback(answer["round_id"], int(answer["items"][0]["id"] in ("007", "3", "5")))
    api.configure(event_rewards={"like": 1}, reward_window_seconds=3)  # its label waits for the window
    api.recommend(round_id="seen", user_id="guest", only=["1", "2"], k=2, defer=True)
    api.call("POST", "/rounds/seen/impressions", {"item_ids": ["1"]})
    assert api.record([event("guest", "1", "like")])["credited"] == 1
    api.configure(event_rewards={}, reward_window_seconds=600)
    api.call("POST", "/users/merge", {"from": "guest", "into": "u7"})
    api.call("PUT", "/models/pin", {"version": api.wait_until_learned(3 + 2 * len(VISITS))["model_version"]})
    api.call("DELETE", "/users/erased")
    api.feedback(api.recommend(placement="home")["round_id"])
    api.wait_until_learned(4 + 2 * len(VISITS))


def leave_a_pruned_round(api):
    api.configure(retention_days=1e-5, history_days=LONGEST_RETENTION, advanced={"width": 8, "category_width": 2})
    api.put_items(["shown", "other"])
    api.recommend(user_id="u7", only=["shown"])
    wait_for(lambda: not api.call("GET", "/log")["rounds"], "the round to be pruned")


def write_database(folder):
    """It ends with work outstanding: a reward, an imported row and an event that the trainer has not seen, a round
    without a reward, and a deferred round."""
    with Server(folder, prune_seconds=1) as server:
        fill(server.api())
        leave_a_pruned_round(server.api("brief"))
    with Server(folder, trainer=False) as server:
        api = server.api()
        api.feedback(api.recommend(candidates=[{"id": "inline", "features": [1, 2]}])["round_id"])
        api.call("POST", "/log", {"rows": [IMPORTED | {"key": "waiting"}]})
        api.record([event("u7", "2", "view")])
        api.recommend(round_id="open", exclude=["007"])
        api.recommend(round_id="deferred", only=["007"], defer=True)
        contents = server_contents(api)
        assert contents["pinned"][0]["neighbours_version"]
        return {"contents": contents, "server_scores": server_scores(api, VISITS), "unlearned": 2}


def main(version):
    target = RELEASES / version
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = {"visits": VISITS, "library_scores": write_bandit(folder / "shop.h2n"), **write_database(folder)}
        with closing(sqlite3.connect(folder / "data/h2n.db")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "h2n.db")])
        for file in ("shop.h2n", "h2n.db"):
            (target / f"{file}.gz").write_bytes(gzip.compress((folder / file).read_bytes()))
    (target / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
