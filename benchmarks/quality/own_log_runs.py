"""Runs of the own-log protocol. Each is kept on disk, so that none runs twice.

benchmarks/sasrec.py imports this under RecTools' older numpy, so it must need nothing but numpy.
"""

from __future__ import annotations

import hashlib
import json
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import h2n
from h2n.evaluation.event_folders import read_folder
from h2n.evaluation.own_log.policies import H2N, rival_of
from h2n.evaluation.own_log.rivals import RIVALS
from h2n.evaluation.own_log.split import Rules
from h2n.evaluation.own_log.study import Study
from h2n.evaluation.own_log.tasks import Task
from h2n.evaluation.specs import parse_policy
from h2n.evaluation.standings import Outcome

SASREC = "sasrec"
RULES = {"movielens": Rules(share=0.2), "groceries": Rules(days=14, repeats=True)}


class Setup(NamedTuple):
    data: str
    variant: str = "plain"
    repeats: bool = False


TASKS = {
    "movielens": Setup("movielens"),
    "groceries": Setup("groceries", repeats=True),
    "groceries-new": Setup("groceries"),
    "shuffled": Setup("movielens", "shuffled"),
    "shifted": Setup("movielens", "shifted"),
}


class Lab:
    """A file's name holds a digest of the task's events and visits, so other data never gets an old result."""

    def __init__(self, data_folder: Path, cache_folder: Path) -> None:
        self._data_folder, self._cache_folder = data_folder, cache_folder
        self.stale: set[str] = set()  # policies with a result from another version of the library

    def study(self, task: str) -> Study:
        return _study(self._data_folder, TASKS[task].data, TASKS[task].variant)

    def task(self, task: str, seed: int) -> Task:
        return self.study(task).task(seed, TASKS[task].repeats)

    def outcome(self, task: str, spec: str, seed: int, *, again: bool = False) -> Outcome:
        name, given = parse_policy(spec)
        settings = given if name == H2N else self._tuned(task, rival_of(name), given, seed)

        def play() -> dict[str, float]:
            return self.study(task).play(name, settings, seed, TASKS[task].repeats)

        record = self.record(task, name, settings, seed, play, again=again)
        if name == H2N and record["library"] != _library_digest():
            self.stale.add(spec)
        return Outcome(spec, seed, False, settings, record["measures"])

    def record(
        self,
        task: str,
        policy: str,
        settings: Mapping[str, Any],
        seed: int,
        play: Callable[[], dict[str, float]],
        *,
        again: bool = False,
    ) -> dict[str, Any]:
        """The kept run, made with `play` if there is none."""
        key = {"task": task, "policy": policy, "settings": settings, "seed": seed}
        key["events"] = _task_digest(self.task(task, seed))
        library = {"library": _library_digest()} if policy == H2N else {}
        return self._kept(f"{task}-{policy}-{seed}", key, lambda: {"measures": play(), **library}, again)

    def sasrec_outcomes(self, task: str, seed: int) -> list[Outcome]:
        """What benchmarks/sasrec.py has left here, with any settings."""
        outcomes = []
        for path in sorted(self._cache_folder.glob(f"{task}-{SASREC}-{seed}-*.json")):
            record = json.loads(path.read_text())
            if record["events"] == _task_digest(self.task(task, seed)):
                spec = f"{SASREC}:{spelled(record['settings'])}"
                outcomes.append(Outcome(spec, seed, False, record["settings"], record["measures"]))
        return outcomes

    def tuning(
        self,
        task: str,
        policy: str,
        given: Mapping[str, Any],
        seed: int,
        tune: Callable[[Task, Mapping[str, Any]], Any],
    ) -> dict[str, Any]:
        """The kept settings for this seed's validation split, found with `tune` if there are none."""
        validation = self.study(task).validation(seed, TASKS[task].repeats)
        ladders = RIVALS[policy].ladders if policy in RIVALS else None
        key = {"policy": policy, "given": given, "ladders": ladders, "events": _task_digest(validation)}
        name = f"tuned-{TASKS[task].data}-{policy}"
        return self._kept(name, key, lambda: {"settings": tune(validation, given)})["settings"]

    def _tuned(self, task: str, rival: str, given: Mapping[str, Any], seed: int) -> dict[str, Any]:
        study, repeats = self.study(task), TASKS[task].repeats
        return self.tuning(task, rival, given, seed, lambda *_: study.settings(rival, given, seed, repeats))

    def _kept(
        self, name: str, key: dict[str, Any], make: Callable[[], dict[str, Any]], again: bool = False
    ) -> dict[str, Any]:
        path = self._cache_folder / f"{name}-{_digest(json.dumps(key, sort_keys=True).encode())}.json"
        if again or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            start = time.process_time()
            made = make()
            seconds = time.process_time() - start
            unfinished = path.with_suffix(".partial")
            unfinished.write_text(json.dumps({**key, **made, "seconds": seconds}))
            unfinished.replace(path)
            print(f"{seconds:6.1f} s  {name}  {made}", file=sys.stderr, flush=True)
        return json.loads(path.read_text())


def spelled(settings: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in settings.items())


@cache
def _study(folder: Path, data: str, variant: str) -> Study:
    return Study(read_folder(folder / data), RULES[data], variant)


def _task_digest(task: Task) -> str:
    arrays = task.past.pairs(), task.future.items, task.future.starts, task.day_one_users, task.visits, [task.repeats]
    return _digest(b"".join(np.asarray(array, dtype=np.int64).tobytes() for array in arrays))


@cache
def _library_digest() -> str:
    root = Path(h2n.__file__).parent
    sources = [path for path in sorted(root.rglob("*.py")) if path.relative_to(root).parts[0] != "evaluation"]
    return _digest(b"".join(path.read_bytes() for path in [*sources, root / "evaluation/own_log/bandit.py"]))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
