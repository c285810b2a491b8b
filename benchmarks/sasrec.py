"""SASRec from RecTools on MovieLens, with the split, visits and cache of benchmarks.own_log.

RecTools pins its own numpy, so it needs an environment of its own:

    python -m venv ../rectools && ../rectools/bin/pip install torch==2.13.0 'rectools[torch]==0.19.0'
    PYTHONPATH=models ../rectools/bin/python -m benchmarks.sasrec DATA_FOLDER
"""

from __future__ import annotations

import argparse
import logging
import sys
import time
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from benchmarks.figures import ROOT
from benchmarks.own_log_runs import SASREC, Lab, spelled
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.own_log.play import day_one, play
from h2n.evaluation.own_log.rivals.base import RivalRecommender
from h2n.evaluation.own_log.tasks import Task
from h2n.evaluation.specs import parse_settings

TASK = "movielens"
SETTINGS = {"n_factors": 64, "n_heads": 2, "session_max_len": 50, "dropout_rate": 0.2, "lr": 0.002, "batch_size": 32}
CHECK_EVERY, PATIENCE, MOST_EPOCHS = 5, 15, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds movielens/ (ml-latest-small)")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/own-log")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, help="if left out, the number that does best on the validation split")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="arguments of SASRecModel")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pytorch_lightning|pydantic|rectools")
    lab, settings = Lab(arguments.data, arguments.cache), SETTINGS | parse_settings(arguments.set)
    for seed in arguments.seeds:
        tuned = {"epochs": arguments.epochs} if arguments.epochs else lab.tuning(TASK, SASREC, settings, seed, tune)
        chosen = settings | tuned
        record = lab.record(TASK, SASREC, chosen, seed, partial(run, lab.task(TASK, seed), chosen, seed))
        print(f"Seed {seed}, {spelled(chosen)}: {record['measures']}")


def tune(validation: Task, settings: Mapping[str, Any]) -> dict[str, int]:
    model, gains = SASRec(validation.past, settings, seed=0), {}
    for epochs in range(CHECK_EVERY, MOST_EPOCHS + 1, CHECK_EVERY):
        model.train(CHECK_EVERY)
        gains[epochs] = day_one(validation, SequenceRecommender(model, validation.past))
        print(f"Validation NDCG@10 after {epochs} epochs: {gains[epochs]:.4f}", file=sys.stderr, flush=True)
        if epochs - max(gains, key=gains.get) >= PATIENCE:
            break
    return {"epochs": max(gains, key=gains.get)}


def run(task: Task, settings: Mapping[str, Any], seed: int) -> dict[str, float]:
    model = SASRec(task.past, settings, seed)
    model.train(settings["epochs"])
    return play(task, SequenceRecommender(model, task.past))


class SASRec:
    """It gets the genres too. RecTools' `recommend` rebuilds a data set for each call, so this scores directly."""

    def __init__(self, past: EventLog, settings: Mapping[str, Any], seed: int) -> None:
        seed_everything(seed, verbose=False)
        self._model = SASRecModel(deterministic=True, **settings)
        self._dataset = windows(past, settings["session_max_len"])
        self._item_count = len(past.catalogue)

    def train(self, epochs: int) -> None:
        start = time.process_time()
        self._model.fit_partial(self._dataset, min_epochs=epochs, max_epochs=epochs)
        print(f"{(time.process_time() - start) / epochs:.1f} s per epoch", file=sys.stderr, flush=True)
        self._network = self._model.torch_model.eval()
        with torch.no_grad():
            self._embeddings = self._network.item_model.get_all_embeddings()
        known = self._model.data_preparator.item_id_map.to_internal.to_dict()
        self._tokens = np.array([known.get(item, 0) for item in range(self._item_count)])  # 0 is the padding

    @torch.no_grad()
    def scores(self, user: int, history: np.ndarray) -> np.ndarray:
        length, tokens = self._model.session_max_len, self._tokens[history]
        recent = tokens[tokens > 0][-length:]
        batch = {"x": torch.as_tensor(np.pad(recent, (length - len(recent), 0)))[None]}
        state = self._network.encode_sessions(batch, self._embeddings)[0, -1]
        return np.where(self._tokens > 0, (self._embeddings @ state).numpy()[self._tokens], -np.inf)


class SequenceRecommender(RivalRecommender):
    """A history is in order of time, and a hit joins its end."""

    def __init__(self, model: SASRec, past: EventLog) -> None:
        super().__init__(model, past)
        self._sequences = sequences(past)

    def learn(self, user: int, rewards: Mapping[int, float]) -> None:
        self._sequences[user] += [item for item, paid in rewards.items() if paid]

    def history(self, user: int) -> np.ndarray:
        return np.array(self._sequences[user], dtype=np.int64)


def sequences(past: EventLog) -> list[list[int]]:
    by_user: list[list[int]] = [[] for _ in past.user_ids]
    for user, item in zip(past.users.tolist(), past.items.tolist(), strict=True):
        by_user[user].append(item)
    return by_user


def windows(past: EventLog, length: int) -> Dataset:
    """RecTools trains on only the end of a long history, so each window of one becomes a user of its own."""
    cuts = [items[max(end - length - 1, 0) : end] for items in sequences(past) for end in range(len(items), 1, -length)]
    rows = [(number, item, 1.0, place) for number, items in enumerate(cuts) for place, item in enumerate(items)]
    events = pd.DataFrame(rows, columns=[Columns.User, Columns.Item, Columns.Weight, Columns.Datetime])
    # Places stand in for times, which keeps ties in the order that the seed gave them.
    events[Columns.Datetime] = pd.to_datetime(events[Columns.Datetime], unit="s")
    genres = [
        (item, "genre", name) for item in events[Columns.Item].unique() for name in past.catalogue[item].categories
    ]
    features = pd.DataFrame(genres, columns=["id", "feature", "value"])
    return Dataset.construct(events, item_features_df=features, cat_item_features=["genre"])


if __name__ == "__main__":
    main()
