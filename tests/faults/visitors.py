"""Visitors, each with a story of writes. One is sent only when those before it are settled, so the end is known."""

from dataclasses import dataclass, field

from h2n_service.codec import digest
from tests.faults.cluster import BANDITS, IMPORTING
from tests.faults.witness import Sighting

SLATE = 3
REPEATED_SHARE, MERGED_SHARE, ERASED_SHARE = 0.1, 0.3, 0.15
ROUND, REWARD, EVENTS, IMPORT = "/recommend", "/feedback", "/events", "/log"
MERGE, ERASURE, ITEMS = "/users/merge", "/users/delete", "/items"
# So many rows are staged under traffic, and take more than one step to merge or to erase.
BULK = 520


@dataclass(eq=False)
class Write:
    route: str
    body: dict
    sighting: Sighting | None
    """What its last commit shows the witness. A round has it once it is answered."""
    times: int = 1
    answers: list[str] = field(default_factory=list)
    """The definite ones. A 503 or a broken connection leaves the outcome unknown, so it is sent again."""


class Visitor:
    def __init__(self, name, shop, rng, is_bulk=False):
        """A bulk visitor also brings items, signs in, and is erased half of the time."""
        self.bandit, self.guest = rng.choice(list(BANDITS)), f"guest-{name}"
        self.user, self.writes, self.is_erased, self.is_active = self.guest, [], False, True
        self._rng = rng
        if is_bulk:
            body = {"items": [{"id": f"{name}-{number}", "active": False} for number in range(BULK)]}
            self.writes.append(self._write(ITEMS, body, "items", body["items"][-1]["id"]))
        for visit in range(1 if is_bulk else rng.randint(1, 3)):
            items = rng.choices(list(shop.products), k=BULK if is_bulk else rng.randint(1, 3))
            ids = [f"{name}-{visit}-{number}" for number in range(len(items))]
            if self.bandit == IMPORTING:
                rows = [{"key": f"row-{key}", "item_id": item} for key, item in zip(ids, items, strict=True)]
                body = {"rows": [row | {"user_id": self.user, "reward": 1} for row in rows]}
                self.writes.append(self._write(IMPORT, body, "events", rows[-1]["key"]))
            else:
                body = {"user_id": self.user, "context": shop.visit(rng).context, "k": SLATE, "placement": "home"}
                self.writes.append(Write(ROUND, body, None))
            events = [{"event_id": key, "item_id": item} for key, item in zip(ids, items, strict=True)]
            body = {"events": [event | {"user_id": self.user, **self._deed()} for event in events]}
            self.writes.append(self._write(EVENTS, body, "events", ids[-1]))
            if self.user == self.guest and (is_bulk or rng.random() < MERGED_SHARE):
                self.user = f"member-{name}"
                self.writes.append(self._write(MERGE, {"from": self.guest, "into": self.user}, "merges", self.guest))
        if rng.random() < (0.5 if is_bulk else ERASED_SHARE):
            self.is_erased, body = True, {"ids": [self.user], "all_bandits": rng.random() < 0.5}
            self.writes.append(self._write(ERASURE, body, "erasures", digest(self.user)))

    def next_write(self):
        return next((write for write in self.writes if len(write.answers) < write.times), None)

    def sent(self, route):
        return [write for write in self.writes if write.route == route]

    def reward(self, write, answer):
        """The first slot always gets one, so the story goes on only once the round has left any backlog."""
        round_id, place = answer["round_id"], self.writes.index(write) + 1
        write.sighting = Sighting(self.bandit, "rounds", round_id)
        for slot, item in enumerate(answer["items"]):
            if slot == 0 or self._rng.random() < 0.85:
                # Values that differ, so that one reward stored or learned in place of another would show.
                reward = round(self._rng.uniform(0.01, 0.49), 4)
                body = {"round_id": round_id, "item_id": item["id"], "reward": reward, "event_id": f"slot-{slot}"}
                self.writes.insert(place, self._write(REWARD, body, "rewards", f"{round_id} {slot}"))

    def _deed(self):
        kind = self._rng.choices(["view", "purchase", "return"], [6, 3, 1])[0]
        return {"type": kind, "value": self._rng.randrange(1, 100_000) / 100}

    def _write(self, route, body, table, key):
        return Write(route, body, Sighting(self.bandit, table, key), 1 + (self._rng.random() < REPEATED_SHARE))
