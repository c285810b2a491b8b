"""Reward from a team's own log, as Markdown tables and targets: python -m benchmarks.quality.own_log DATA_FOLDER"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.figures import ROOT

if TYPE_CHECKING:
    from h2n.evaluation.own_log.results import Results
    from h2n.evaluation.standings import Outcome

# The task, the rivals whose best is to be beaten, and by how many times.
TARGETS = (
    ("movielens", ("ease", "als", "item-knn"), 1.2),
    ("movielens", ("sasrec",), 1.0),
    ("groceries", ("buy-again",), 1.0),
    ("groceries-new", ("ease",), 1.0),
    ("shuffled", ("ease",), 0.95),
    ("shifted", ("ease-told",), 1.05),
)
TASK_NAMES = list(dict.fromkeys(task for task, _, _ in TARGETS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds movielens/ (ml-latest-small) and groceries/")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/own-log")
    parser.add_argument("--tasks", nargs="+", choices=TASK_NAMES, default=TASK_NAMES)
    parser.add_argument(
        "--policies", nargs="+", default=["h2n", "rivals"], help="h2n, h2n:alpha=0.3,advanced.width=64, ease, rivals"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="tune on seeds from 100 up")
    parser.add_argument("--again", action="store_true", help="replace H2N's kept results, after changing the library")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before numpy and torch load
    from h2n import H2NError

    try:
        report(arguments)
    except H2NError as error:
        raise SystemExit(f"Error: {error}") from None


def report(arguments: argparse.Namespace) -> None:
    from benchmarks.quality.own_log_runs import TASKS, Lab
    from h2n.evaluation.own_log.policies import H2N, NEEDS_ALS, POLICIES, can_play, check_policy, has_als
    from h2n.evaluation.own_log.results import Results
    from h2n.evaluation.results import markdown_table
    from h2n.evaluation.specs import parse_policy

    rivals = [name for name in POLICIES if name != H2N and (name != "als" or has_als())]
    specs = [spec for asked in arguments.policies for spec in (rivals if asked == "rivals" else [asked])]
    names = {spec: parse_policy(spec)[0] for spec in specs}
    for spec in names:
        check_policy(spec)
    if "rivals" in arguments.policies and not has_als():
        print(f"ALS is left out, as it {NEEDS_ALS}\n")
    lab, results = Lab(arguments.data, arguments.cache), {}
    for task in arguments.tasks:
        outcomes = [
            lab.outcome(task, spec, seed, again=arguments.again and name == H2N)
            for spec, name in names.items()
            if can_play(name, repeats=TASKS[task].repeats, shifted=TASKS[task].variant == "shifted")
            for seed in arguments.seeds
        ]
        sasrec = [outcome for seed in arguments.seeds for outcome in lab.sasrec_outcomes(task, seed)]
        results[task] = Results({}, outcomes + sasrec)
        print(f"## {task}\n\n{results[task].table()}\n")
        if tuned := settings_rows([outcome for outcome in outcomes if names[outcome.policy] != H2N]):
            print(markdown_table(["Rival", "Tuned settings, by seed where they differ"], tuned), end="\n\n")
    if rows := list(target_rows(results)):
        print("## Targets\n\n" + markdown_table(["Task", "Measure", "Policy", "Over", "Times", "Target", ""], rows))
    if lab.stale:
        print(f"\nThe library has changed since some runs of {'; '.join(sorted(lab.stale))}. --again replaces them.")


def settings_rows(outcomes: Sequence[Outcome]) -> list[list[str]]:
    from benchmarks.quality.own_log_runs import spelled

    tuned: dict[str, list[str]] = {}
    for outcome in outcomes:
        tuned.setdefault(outcome.policy, []).append(spelled(outcome.settings))
    return [[policy, "; ".join(each) if len(set(each)) > 1 else each[0]] for policy, each in tuned.items()]


def target_rows(results: Mapping[str, Results]) -> Iterator[list[str]]:
    from h2n.evaluation.own_log.results import TITLES

    for task, rivals, target in TARGETS:
        if (played := results.get(task)) is None:
            continue
        specs = [spec for spec in played.policies if spec.partition(":")[0] in rivals]
        absent = sorted(set(rivals) - {spec.partition(":")[0] for spec in specs})
        for policy in played.bandits:
            for measure in played.measures:
                lead = played.lead(policy, measure, specs)
                verdict = "met" if lead and lead[0].value >= target else "**missed**"
                if absent or not lead:
                    verdict = f"open: no run of {', '.join(absent or rivals)}"
                figures = [lead[1], f"{lead[0]:.3f}"] if lead else ["", ""]
                yield [task, TITLES[measure], policy, *figures, f"{target:g}", verdict]


if __name__ == "__main__":
    main()
