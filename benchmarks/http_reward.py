"""Reward through HTTP with the background trainer, beside the library's on the very same rounds.

One client plays as fast as it can and never waits for the trainer, so the model that serves is always behind.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import http_stack as stack
from benchmarks.figures import report
from h2n.evaluation import read_dataset
from h2n.evaluation.policies.bandit import BanditPlayer
from h2n.evaluation.policies.base import Pick, Player
from h2n.evaluation.protocol import Shop, Turn, World
from h2n.evaluation.runner import play
from tests.support import Api


class ServicePlayer:
    def __init__(self, api: Api, shop: Shop, seed: int) -> None:
        items = [{"id": item.id, "categories": list(item.categories), "features": item.features} for item in shop.items]
        self._bandit, self._shop = api.new_bandit(items, seed=seed), shop
        self._numbers = {item.id: number for number, item in enumerate(shop.items)}

    def choose(self, turn: Turn) -> Pick:
        only = [self._shop.items[number].id for number in turn.candidates.tolist()]
        answer = self._bandit.recommend(context=self._shop.user_vectors[turn.user].tolist(), only=only)
        return Pick(self._numbers[answer["items"][0]["id"]], 0, answer["round_id"])

    def learn(self, turn: Turn, pick: Pick, reward: float) -> None:
        self._bandit.feedback(pick.memo, reward)


def main() -> None:
    parser = stack.parser(__doc__)
    parser.add_argument("folder", type=Path, help="MovieLens, unpacked")
    parser.add_argument("--rounds", type=int, default=10_000, help="for each seed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each splits the ratings anew")
    options = parser.parse_args()
    dataset = read_dataset(options.folder)
    worlds = [World(dataset, seed=seed) for seed in options.seeds]

    def measure(name: str, new_player: Callable[[Shop, int], Player]) -> dict[str, float]:
        began, rewards = time.perf_counter(), {}
        for world in worlds:
            reward = play(world, new_player(world.shop, world.seed), options.rounds).mean_reward
            rewards[f"Seed {world.seed}"] = reward
            print(f"{name}, seed {world.seed}: {reward:.4f}", file=sys.stderr)
        pace = len(worlds) * options.rounds / (time.perf_counter() - began)
        return {**rewards, "Mean reward": statistics.fmean(rewards.values()), "Rounds per second": pace}

    columns = {"library": measure("library", BanditPlayer)}
    for back_end in options.back_ends:
        with stack.running_server(back_end) as server:
            served = columns[back_end] = measure(back_end, partial(ServicePlayer, server.api()))
        served["Over the library"] = served["Mean reward"] / columns["library"]["Mean reward"]
    report("http_reward", vars(options), columns)


if __name__ == "__main__":
    main()
