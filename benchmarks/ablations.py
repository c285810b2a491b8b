"""Switches off each heuristic and each advanced setting in turn: python -m benchmarks.ablations DATA_FOLDER [WORD ...]

Prints the table of docs/results.md. Words choose rows. Runs are kept on disk; delete them after changing the library.
"""

import argparse
import json
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from benchmarks import ablation_cases as cases
from benchmarks import learning_cases
from benchmarks.figures import ROOT
from h2n import DamagedModel
from h2n.evaluation.intervals import mean_interval
from h2n.evaluation.policies.bandit import BanditPlayer
from h2n.evaluation.protocol import World
from h2n.evaluation.readers import read_dataset
from h2n.evaluation.results import markdown_table
from h2n.evaluation.runner import play
from h2n.recommend import rank
from h2n.training.top_items import TopItems

# These runs decide what stays, so they keep off the seeds that the other tables report.
FIRST_SEED = 100
CASES = {
    "Tastes": cases.tastes,
    "Tastes, fast rows": lambda seed, advanced: cases.tastes(seed, advanced={"embedding_rate": 10} | advanced),
    "One fan": cases.one_fan,
    "Bestsellers": cases.bestsellers,
    "Bestsellers, filtered": lambda seed, advanced: cases.bestsellers(
        seed, advanced={"filter": "always", "shortlist": 4} | advanced
    ),
    "Aisles from a log": cases.aisles_from_a_log,
    "Speed of change": cases.speed_of_change,
    "Clicks return": cases.clicks_return,
    "Clicks move": cases.clicks_move,
    "Restarts": cases.restarts,
    "Rounds per second": cases.rounds_per_second,
    "Newcomer": learning_cases.newcomer_in_a_neglected_category,
    "Filter": learning_cases.filter_learns_which_aisles_suit,
}
SIMULATIONS = {
    "MovieLens": ("movielens", "plain", 4000),
    "Groceries": ("groceries", "plain", 4000),
}


class Switch(NamedTuple):
    """A key with a dot names what to patch in `h2n`, and any other is an advanced setting."""

    label: str
    changes: dict
    case: str
    seeds: int


def constant_rivals(describer, _):
    return describer.settings.tuning.count_bonus**2 / 180


def without_drawn_labels(work, lap):
    return rank(
        [(stages, query._replace(is_traced=query.is_traced and len(query.rows) != 1)) for stages, query in work], lap
    )


def best_without_prior(top_items, table, totals, count, best=TopItems.best):
    return best(top_items, table, replace(totals, weight=totals.reward), count)


SWITCHES = [
    Switch("Category training", {"training.category_losses.CategoryLosses.train": lambda *_: None}, "Filter", 4),
    Switch(
        "The prior on a category's spread",
        {"model.inputs.SPREAD_PRIOR": 0, "policy.decisions.has_kernel": lambda _: False},
        "Filter",
        6,
    ),
    Switch(
        "Labelling a drawn item's category", {"policy.decisions.rank": without_drawn_labels}, "Aisles from a log", 8
    ),
    Switch("Rehearsing the filter after a log", {"training.warm_start._REHEARSALS": 0}, "Aisles from a log", 3),
    Switch(
        "A smaller bonus among more items",
        {"features.describer.Describer.count_weight": constant_rivals},
        "MovieLens",
        4,
    ),
    Switch("A bonus that follows the spread of rewards", {"model.totals._LEAST_SPREAD": 1}, "Bestsellers", 6),
    Switch("Priors that grow as rewards get rare", {"model.totals._MOST_LABEL_SCALE": 1}, "Bestsellers", 6),
    Switch("Forgetting after a change", {"training.changes._SURE": 1e9}, "Clicks return", 4),
    Switch("A larger bonus while trying is cheap", {"features.describer._MOST_EXTRA_BONUS": 0}, "Clicks move", 6),
    Switch("The prior on the dot product", {"model.totals.Totals.dot_prior": lambda *_: 0.0}, "Tastes", 4),
    Switch("Discounting a user's repeats", {"training.counts._REPEAT_WEIGHT": 1}, "One fan", 6),
    Switch("Fewer steps as labels add up", {"training.arm_loss._LEAST_STEP_SHARE": 1}, "Rounds per second", 3),
    Switch("Adam's warm-up", {"training.adam._WARM_UP_STEPS": 1}, "Restarts", 6),
    Switch("The limit on an embedding's step", {"training.arm_loss._LONGEST_MOVE": 1e9}, "Tastes, fast rows", 3),
    Switch("Scaling purchases to live rewards", {"training.learner.scale_implicit": lambda *_: None}, "Bestsellers", 4),
    Switch("The weight of a guess from purchases", {"model.totals._MOST_IMPLIED_TRIALS": 0}, "Bestsellers", 6),
    Switch(
        "The prior that ranks the shortlist",
        {"training.top_items.TopItems.best": best_without_prior},
        "Bestsellers, filtered",
        8,
    ),
    *(
        Switch(f"`{name}={json.dumps(value)}`", {name: value}, case, seeds)
        for name, value, case, seeds in [
            ("inputs", "concatenated", "MovieLens", 3),
            ("item_history", False, "One fan", 6),
            ("pair_history", False, "MovieLens", 4),
            ("count_bonus", 0, "Newcomer", 3),
            ("scale_bonus", False, "Bestsellers", 6),
            ("half_life", None, "Speed of change", 4),
            ("recent_share", 0, "Speed of change", 4),
            ("leaf_size", None, "Groceries", 3),
            ("shortlist", 0, "Groceries", 3),
            ("embedding_rate", 0, "Tastes", 3),
            ("user_decay", 0, "Tastes", 4),
            ("weight_decay", None, "MovieLens", 4),
            ("embedding_size", 1, "Tastes", 4),
            ("id_rows", 64, "Tastes", 3),
            ("replay_size", 100, "Tastes", 4),
            ("batch_size", 4, "Tastes", 3),
            ("steps_per_reward", 0.01, "Tastes", 3),
            ("learning_rate", 1e-5, "Restarts", 3),
            ("width", 2, "Restarts", 4),
            ("category_width", 2, "Filter", 4),
        ]
    ),
]


dataset = cache(read_dataset)


def measure(data, case, changes, seed):
    """A run whose model breaks down earns nothing."""
    advanced = {name: value for name, value in changes.items() if "." not in name}
    with suppress(DamagedModel), ExitStack() as patches:
        for name in changes.keys() - advanced.keys():
            patches.enter_context(patch(f"h2n.{name}", changes[name]))
        if case in CASES:
            return float(CASES[case](seed, advanced=advanced))
        name, variant, rounds = SIMULATIONS[case]
        where = World(dataset(data / name), variant, seed)
        return play(where, BanditPlayer(where.shop, seed, advanced=advanced, device="cpu"), rounds).mean_reward
    return 0.0


def table(data, cache_folder, switches=SWITCHES):
    def kept(label, case, changes, seed):
        path = cache_folder / "ablations" / f"{case}-{label}-{seed}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measure(data, case, changes, seed)))
        return json.loads(path.read_text())

    rows = []
    for label, changes, case, count in switches:
        seeds = range(FIRST_SEED, FIRST_SEED + count)
        on, off = ([kept(name, case, made, seed) for seed in seeds] for name, made in (("on", {}), (label, changes)))
        effect = mean_interval([after - before for before, after in zip(on, off, strict=True)])
        rows.append([label, case, str(count), f"{sum(on) / count:.3f}", f"{effect:+.3f}"])
    return markdown_table(["Switched off, or set", "Case", "Seeds", "As shipped", "Change"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds movielens/ and groceries/")
    parser.add_argument("words", nargs="*", help="in a row's label or case")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/reward")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    chosen = [each for each in SWITCHES if any(word in each.label + each.case for word in arguments.words or [""])]
    print(table(arguments.data, arguments.cache, chosen))


if __name__ == "__main__":
    main()
