"""The own-log protocol through a server, beside the library on the same visits.

One client plays as fast as it can and never waits for the trainer, so the model that serves is always behind.
"""

import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import http_stack as stack
from benchmarks.figures import ROOT, report
from benchmarks.own_log_runs import TASKS, Lab
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.play import play
from h2n.evaluation.own_log.results import TITLES
from tests.support import Api


class ServiceRecommender:
    def __init__(self, api: Api, past: EventLog, seed: int) -> None:
        self._bandit, self._users = api.new_bandit(seed=seed), past.user_ids
        self._items = [item.id for item in past.catalogue]
        self._numbers = {item_id: number for number, item_id in enumerate(self._items)}
        self._round_id = None
        items = [{"id": each.id, "categories": each.categories, "features": each.features} for each in past.catalogue]
        for start in range(0, len(items), stack.PAGE):
            self._bandit.put_items(items[start : start + stack.PAGE])
        stack.record_events(
            self._bandit,
            [
                {"user_id": self._users[user], "item_id": self._items[item], "type": "purchase", "time": time}
                for user, item, time in zip(past.users.tolist(), past.items.tolist(), past.times.tolist(), strict=True)
            ],
        )

    def recommend(self, user: int, k: int, exclude: Sequence[int]) -> list[int]:
        answer = self._bandit.recommend(user_id=self._users[user], k=k, exclude=[self._items[n] for n in exclude])
        self._round_id = answer["round_id"]
        return [self._numbers[item["id"]] for item in answer["items"]]

    def learn(self, user: int, rewards: Mapping[int, float]) -> None:
        for item, reward in rewards.items():
            self._bandit.feedback(self._round_id, reward, item_id=self._items[item])


def main() -> None:
    parser = stack.parser(__doc__)
    parser.add_argument("data", type=Path, help="holds movielens/ (ml-latest-small) and groceries/")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/own-log", help="of benchmarks.own_log")
    parser.add_argument("--task", choices=TASKS, default="movielens", help="which to play")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each splits the log anew")
    options = parser.parse_args()
    lab = Lab(options.data, options.cache)
    runs = {"library": [lab.outcome(options.task, "h2n", seed).measures for seed in options.seeds]}
    for back_end in options.back_ends:
        runs[back_end] = []
        for seed in options.seeds:
            with stack.running_server(back_end) as server:
                task = lab.task(options.task, seed)
                runs[back_end].append(play(task, ServiceRecommender(server.api(), task.past, seed)))
            print(back_end, seed, runs[back_end][-1], file=sys.stderr)
    columns = {
        name: {TITLES[measure]: statistics.fmean(run[measure] for run in own) for measure in own[0]}
        for name, own in runs.items()
    }
    for name in options.back_ends:
        columns[name] |= {f"{row}, over the library": columns[name][row] / v for row, v in columns["library"].items()}
    report("http_own_log", vars(options), columns)


if __name__ == "__main__":
    main()
