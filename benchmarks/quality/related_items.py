"""Similar items and bought together, as a Markdown table: python -m benchmarks.quality.related_items DATA_FOLDER"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.quality.own_log_runs import RULES
from h2n.evaluation.event_folders import read_folder
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.intervals import mean_interval
from h2n.evaluation.own_log.bandit import BanditRecommender
from h2n.evaluation.own_log.rivals import RIVALS
from h2n.evaluation.own_log.rivals.base import RivalRecommender
from h2n.evaluation.own_log.seeded import CountedPairs, SeededTask, similar_task, together_task
from h2n.evaluation.own_log.split import split, validation_rules
from h2n.evaluation.own_log.tasks import cut
from h2n.evaluation.results import markdown_table
from h2n.evaluation.tuning import climb

POLICIES = ("h2n", "bestsellers", "ease", "counted pairs")


class Setup(NamedTuple):
    data: str
    new_task: Callable[[EventLog, EventLog, int], SeededTask]
    rival: str
    target: float


SETUPS = {
    "similar": Setup("movielens", similar_task, "ease", 1.05),
    "together": Setup("groceries", together_task, "counted pairs", 0.97),
}


def play_rival(name: str, task: SeededTask, settings: dict[str, float]) -> float:
    model = CountedPairs(task.past) if name == "counted pairs" else RIVALS[name].fit(task.past, **settings)
    return task.play(RivalRecommender(model, task.past).related)


def play(relation: str, log: EventLog, seed: int) -> Iterator[float]:
    """Each of `POLICIES` on this seed. Bestsellers and EASE are tuned on the same task, cut from the past."""
    setup, rules = SETUPS[relation], RULES[SETUPS[relation].data]
    past, future = cut(log, rules, "plain", seed)
    task = setup.new_task(past, future, seed)
    validation = setup.new_task(*split(past, validation_rules(past, rules), np.random.default_rng(seed)), seed)
    yield task.play(partial(BanditRecommender(past, seed, {"device": "cpu"}).related, relation))
    for name in POLICIES[1:]:
        settings = climb(RIVALS[name].ladders, partial(play_rival, name, validation)) if name in RIVALS else {}
        yield play_rival(name, task, settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds movielens/ (ml-latest-small) and groceries/")
    parser.add_argument("--relations", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="tune on seeds from 100 up")
    arguments, rows = parser.parse_args(), []
    for relation in arguments.relations:
        setup = SETUPS[relation]
        log = read_folder(arguments.data / setup.data)
        figures = np.array([list(play(relation, log, seed)) for seed in arguments.seeds])
        lead = mean_interval((figures[:, 0] / figures[:, POLICIES.index(setup.rival)]).tolist())
        verdict = f"{setup.target:g}: {'met' if lead.value >= setup.target else '**missed**'}"
        rows.append([relation, *(f"{mean:.4f}" for mean in figures.mean(axis=0)), f"{lead:.3f} {setup.rival}", verdict])
    print(markdown_table(["Relation", *POLICIES, "Times the rival", "Target"], rows))


if __name__ == "__main__":
    main()
