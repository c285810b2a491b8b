"""Writes docs/results.md and its plots: python -m benchmarks.reward DATA_FOLDER"""

from __future__ import annotations

import argparse
import os
from importlib.metadata import version
from pathlib import Path
from string import Template

from benchmarks.figures import ROOT, markdown, processor, saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds movielens/ (ml-latest-small) and groceries/")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/reward", help="delete it after changing a policy")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # before numpy and torch load, so that every policy is timed on one thread
    write_page(arguments.data, arguments.cache, arguments.docs)


def write_page(data: Path, cache: Path, docs: Path) -> None:
    from benchmarks import reward_compare as compare
    from benchmarks.reward_paper import Studies
    from benchmarks.reward_runs import Lab

    lab = Lab(data, cache)
    parts = {f"{name}_{variant}": compare.simulation(lab, name, variant).table() for name, variant in compare.FIELDS}
    parts["filter_movielens"], parts["filter_groceries"] = compare.filter_tables(lab)
    parts["ablations_movielens"], parts["ablations_groceries"] = compare.ablations(lab)
    studies = Studies(lab)
    parts |= {
        "targets": compare.targets(lab),
        "ablations_users": compare.user_ablations(lab),
        "hard_conditions": compare.hard_conditions(lab),
        "settings": compare.chosen_settings(lab),
        "claims": studies.claims(),
        "categories_kept": studies.categories_kept(),
        "one_change": studies.one_change(),
        "through_http": markdown(saved("http_reward")["figures"]),
        "minutes": f"{sum(lab.seconds.values()) / 60:.0f}",
        "machine": processor(),
        "versions": ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "vowpalwabbit")),
    }
    (docs / "images").mkdir(parents=True, exist_ok=True)
    compare.simulation(lab, "movielens", "plain").plot().savefig(docs / "images/reward-regret.png")
    studies.plot(docs / "images/reward-exploration.png")
    page = Template(Path(__file__).with_name("reward_page.md").read_text(encoding="utf-8"))
    (docs / "results.md").write_text(page.substitute(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
