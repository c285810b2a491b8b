"""Tunes each peer on a seed that is not reported. Every peer gets the same number of trials.

A search starts from a sensible setting and takes one parameter at a time: it tries the listed values in the best
setting so far, and keeps the winner. Winners are kept in reward_tuned.json; delete one to search for it again.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from benchmarks.reward_runs import Lab, Trial

SEED, ROUNDS, TRIALS = 100, 5000, 10
WINNERS = Path(__file__).with_name("reward_tuned.json")

Space = dict[str, list[Any]]  # each list begins with the starting value

_LINEAR: Space = {"alpha": [0.3, 0.01, 0.03, 0.1, 0.6, 1.0], "ridge": [1.0, 0.1, 0.3, 3.0, 10.0]}
_KERNEL: Space = {"alpha": [0.1, 0.03, 0.3, 0.6], "bandwidth": [1.0, 0.5, 0.7, 1.5], "ridge": [1.0, 0.1, 0.3, 3.0]}
_NEURAL: Space = {
    "ridge": [0.001, 0.0001, 0.003, 0.01],
    "alpha": [0.03, 0.003, 0.01, 0.1, 0.3],
    "learning_rate": [0.003, 0.001, 0.01],
}
SPACES: dict[str, Space] = {
    "context-free": {"alpha": [0.1, 0.01, 0.03, 0.3, 0.6], "prior": [0.0, -0.2, -0.1, 0.05, 0.1, 0.2]},
    "outer-lin-ucb": {"alpha": _LINEAR["alpha"], "ridge": [10.0, 1.0, 3.0, 30.0, 100.0]},
    "lin-ucb": _LINEAR,
    "lin-ucb-category": _LINEAR,
    "kernel-ucb": _KERNEL,
    "kernel-ucb-ind": _KERNEL,
    "kmtl-ucb": {
        "alpha": [0.1, 0.03, 0.3],
        "bandwidth": [1.0, 0.7, 1.5],
        "task_bandwidth": [0.5, 0.2, 1.0],
        "ridge": _KERNEL["ridge"],
    },
    "neural-ucb": _NEURAL,
    "neural-ucb-category": _NEURAL,
    "neural-ts": _NEURAL,
    "h2n-paper": _NEURAL,
    "ee-net": {
        "ridge": _NEURAL["ridge"],
        "learning_rate": [0.003, 0.0003, 0.001, 0.01],
        "exploration_rate": [0.001, 0.0001, 0.003, 0.01],
    },
}
_VOWPAL_VECTORS: Space = {
    "namespaces": ["I", "ICD"],
    "explore": [f"--squarecb --gamma_scale {scale}" for scale in (30_000, 300, 3000, 300_000)],
    "rate": ["", "-l 0.2", "-l 1.5", "--coin"],
    "model": ["-q UI", "-q UI --noconstant", "-q UI --power_t 0.4"],
}
_VOWPAL_RAW: Space = {
    "namespaces": ["ID"],
    "explore": [f"--squarecb --gamma_scale {scale}" for scale in (3000, 100, 500, 30_000)],
    "model": ["", "--ignore V", "-q VI", "--lrq VD4"],
    "rate": ["", "-l 0.05", "-l 0.2", "--coin"],
}


def tuned(lab: Lab, data: str, variant: str, policy: str) -> dict[str, Any]:
    if policy not in (*SPACES, "vowpal-wabbit"):
        return {}
    winners, key = json.loads(WINNERS.read_text()) if WINNERS.exists() else {}, f"{data} {variant} {policy}"
    if key not in winners:
        winners[key] = _search(lab, data, variant, policy)
        WINNERS.write_text(json.dumps(winners, indent=1) + "\n")
    return winners[key]


def _search(lab: Lab, data: str, variant: str, policy: str) -> dict[str, Any]:
    vowpal = policy == "vowpal-wabbit"
    space = (_VOWPAL_RAW if variant == "raw" else _VOWPAL_VECTORS) if vowpal else SPACES[policy]
    assert 1 + sum(len(values) - 1 for values in space.values()) == TRIALS, policy

    def settings(choice: dict[str, Any]) -> dict[str, Any]:
        if policy == "h2n-paper":
            # The paper has no uniform draws, and neither have its baselines.
            advanced = {name: choice[name] for name in ("ridge", "learning_rate")}
            return {"epsilon": 0, "alpha": choice["alpha"], "advanced": advanced}
        if not vowpal:
            return choice
        options = " ".join(filter(None, (choice[part] for part in ("model", "explore", "rate"))))
        return {"options": options, "namespaces": choice["namespaces"]}

    def reward(choice: dict[str, Any]) -> float:
        return lab.run(Trial(data, variant, policy, settings(choice), SEED, ROUNDS)).mean_reward

    best = {name: values[0] for name, values in space.items()}
    for name, values in space.items():
        best = max(({**best, name: value} for value in values), key=reward)
    return settings(best)
