"""Writes the files that guard a release's stored formats. Run it once per release, and never again for that one:

python -m tests.compatibility.releases 0.1.0
"""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from h2n import Bandit, Item
from tests.support import Server

RELEASES = Path(__file__).parent / "stored"
ITEMS = [
    {"id": "a/b é", "categories": ["Food > Bakery"], "features": [0.5, -1.0]},
    {"id": "007", "categories": ["Film", "Spies"], "features": {"year": 1962, "tags": ["old"], "studio_id": 3}},
    {"id": "映画"},
    {"id": "sold out", "active": False, "expires_at": 4e9},
]
VISITS = [{"context": {"device": "phone", "age": 31}, "user_id": "u7"}, {"context": [0.25, 2.0, -1.0]}, {}]
LONGEST_RETENTION = 36_500


def library_scores(bandit):
    return [{c.id: c.expected_reward for c in bandit.recommend(**visit, k=3).items} for visit in VISITS]


def server_scores(api):
    return [
        {c["id"]: c["expected_reward"] for c in api.recommend(**visit, k=3, preview=True)["items"]} for visit in VISITS
    ]


def server_contents(api):
    stats = api.stats()
    return {
        "settings": api.call("GET", f"/bandits/{api.name}"),
        "items": api.call("GET", "/items")["items"],
        "log": api.call("GET", "/log")["rounds"],
        "counts": {
            name: stats[name] for name in ("items", "rounds", "rewards", "imported", "learned", "model_version")
        },
    }


def write_bandit(path):
    bandit = Bandit(seed=0, device="cpu", advanced={"filter": "always"})
    bandit.upsert(Item(**item) for item in ITEMS)
    for visit in VISITS * 15:
        decision = bandit.recommend(**visit)
        bandit.learn(decision, float(decision.items[0].id == "007"))
    bandit.save(path)
    return library_scores(bandit)


def write_database(folder):
    """It ends with work outstanding: a reward not yet learned, a round without one, and a deferred round."""
    with Server(folder) as server:
        api = server.api()
        api.configure(
            seed=0, retention_days=LONGEST_RETENTION, advanced={"width": 8, "category_width": 2, "filter": "always"}
        )
        api.put_items(ITEMS)
        api.call("POST", "/log", {"rows": [{"key": "old", "user_id": "u1", "item_id": "007", "reward": 1}]})
        for visit in VISITS * 4:
            answer = api.recommend(**visit)
            api.feedback(answer["round_id"], int(answer["items"][0]["id"] == "007"))
        api.wait_until_learned(13)
    with Server(folder, trainer=False) as server:
        api = server.api()
        api.feedback(api.recommend(candidates=[{"id": "inline", "features": [1, 2]}])["round_id"])
        api.recommend(round_id="open", exclude=["007"])
        api.recommend(round_id="deferred", only=["007"], defer=True)
        return server_contents(api), server_scores(api)


def main(version):
    target = RELEASES / version
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = {"library_scores": write_bandit(folder / "shop.h2n")}
        expected["contents"], expected["server_scores"] = write_database(folder)
        with closing(sqlite3.connect(folder / "data/h2n.db")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "h2n.db")])
        for file in ("shop.h2n", "h2n.db"):
            (target / f"{file}.gz").write_bytes(gzip.compress((folder / file).read_bytes()))
    (target / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
