"""The replay of a log through a server: python -m benchmarks.quality.replay_served DATA_FOLDER

Time is not scaled but skipped: the server runs in this process, and its clock is set to each step's time. The trainer
takes a step every ten requests. As in the library, the neighbours are built once, and only clicks are reported.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import orjson

from benchmarks.quality.replay import SETUPS, read_replay
from benchmarks.speed import stack
from h2n.evaluation.replay.comparison import ASKED_STEPS, play
from h2n.evaluation.replay.past import Past
from h2n_service.training.builder import Builder
from harness import Postgres, Redis
from harness.in_process import LocalServer


class ServerPlayer:
    def __init__(self, server, past, catalogue):
        self.now, self._server, self._past, self._catalogue = 0.0, server, past, catalogue
        self._numbers, self._told, self._rewarded, self._asked = {}, 0, set(), 0

    def catch_up(self):
        past, api, new = self._past, self._server.api(), slice(self._told, None)
        events = list(zip(past.users[new].tolist(), past.items[new].tolist(), past.times[new].tolist(), strict=True))
        arrivals = {own.id: item for _, item, _ in events if (own := self._catalogue[item]).id not in self._numbers}
        items = [
            {"id": each.id, "categories": each.categories, "features": each.features}
            for each in map(self._catalogue.__getitem__, arrivals.values())
        ]
        bodies = [
            {"user_id": user, "item_id": self._catalogue[item].id, "type": "purchase", "time": time}
            for user, item, time in events
            if (user, item, time) not in self._rewarded
        ]
        for method, name, rows in (("PUT", "items", items), ("POST", "events", bodies)):
            for start in range(0, len(rows), stack.PAGE):
                api.call(method, f"/{name}", orjson.dumps({name: rows[start : start + stack.PAGE]}))
        self._numbers, self._told = self._numbers | arrivals if arrivals else self._numbers, len(past)

    def train(self):
        self.now += 0.001  # the trainer sees work by its age
        self._server.train()

    def recommend(self, user, time, k, exclude):
        self.now, self._time, self._user, self._asked = max(time, self.now), time, user, self._asked + 1
        self.catch_up()
        if self._asked % 10 == 0:
            self.train()
        self._answer = self._server.api().recommend(user_id=user, k=k, exclude=[self._catalogue[n].id for n in exclude])
        return [self._numbers[item["id"]] for item in self._answer["items"]]

    def learn(self, taken):
        hits = [item["id"] for item in self._answer["items"] if self._numbers[item["id"]] in taken]
        for item_id in hits:
            self._server.api().feedback(self._answer["round_id"], 1, item_id=item_id)
        self._rewarded = {(self._user, self._numbers[item_id], self._time) for item_id in hits}


def through_a_server(back_end, replay, seed):
    with ExitStack() as opened:
        stores, past, asked = {}, Past(replay), replay.asked(seed, ASKED_STEPS)
        if back_end == "postgres":
            postgres, redis = opened.enter_context(Postgres()), opened.enter_context(Redis())
            stores = {"database_url": postgres.create_database(), "redis_url": redis.url}
        server = LocalServer(opened.enter_context(tempfile.TemporaryDirectory()), **stores)
        player = ServerPlayer(server, past, replay.log.catalogue)
        past.advance(replay.starts[replay.first])
        player.now = float(past.times[-1])
        for name in ("time.time", "h2n_service.clock.now"):
            opened.enter_context(patch(name, lambda: player.now))
        opened.enter_context(patch("h2n_service.api.bulk.LARGE_BYTES", 2**30))  # a helper would have the real clock
        opened.enter_context(server).api().configure(seed=seed)
        player.catch_up()
        player.train()
        opened.enter_context(patch.object(Builder, "build_here", lambda *_: False))
        return play(replay, asked, past, player).mean()


def main():
    parser = stack.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--log", choices=SETUPS, default="news")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    replay = read_replay(options.data, options.log)
    for back_end in options.back_ends:
        print(f"{back_end}: NDCG@10 {through_a_server(back_end, replay, options.seed):.4f}", flush=True)


if __name__ == "__main__":
    main()
