"""Two splits that papers report on: python -m benchmarks.quality.published_splits DATA_FOLDER

Amazon Beauty (McAuley and others, 2015) as S3-Rec prepares it, and Diginetica (CIKM Cup 2016) as GCE-GNN splits it.
Neither has times, so they are made up from the order.
"""

import argparse
import gzip
import json
import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random
from statistics import fmean

import torch

from h2n import Bandit, Decision, Item
from h2n.evaluation.intervals import mean_interval
from h2n.evaluation.results import markdown_table

END, DAY, MINUTE = 1_700_000_000, 86_400, 60
DIGINETICA_CASES = 5000


def lines_of(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt") as file:
        return [line.split() for line in file]


def events_of(user: str, items: list[str], kind: str, end: float, gap: float) -> Iterator[dict[str, object]]:
    for back, item in enumerate(reversed(items)):
        yield {"user_id": user, "item_id": item, "type": kind, "time": end - back * gap}


def rank_of(item: str, decision: Decision) -> float:
    return next((rank for rank, choice in enumerate(decision.items, 1) if choice.id == item), math.inf)


def hit_rate(ranks: Iterable[float]) -> float:
    return fmean(rank < math.inf for rank in ranks)


def with_ties_shuffled(items: list[str], places: dict[str, int], random: Random) -> list[str]:
    """Items of one day are in the catalogue's order, which a model can learn. So each such run is taken for a day."""
    days = accumulate((places[later] < places[earlier] for earlier, later in pairwise(items)), initial=0)
    return [item for _, _, item in sorted((day, random.random(), item) for day, item in zip(days, items, strict=True))]


def beauty(data: Path, seed: int, shuffles: bool = False) -> dict[str, float]:
    """Each user's last item, among all that they have not had. Every history ends on one day."""
    histories = {user: items for user, *items in lines_of(data / "beauty/sequences.txt.gz")}
    with gzip.open(data / "beauty/attributes.json.gz") as file:
        attributes = json.load(file)
    if shuffles:
        places, random = {item: place for place, item in enumerate(attributes)}, Random(seed)
        histories = {user: with_ties_shuffled(own, places, random) for user, own in histories.items()}
    bandit = Bandit(seed=seed)
    bandit.upsert(Item(item, list(map(str, own))) for item, own in attributes.items())
    bandit.record(e for user, own in histories.items() for e in events_of(user, own[:-1], "purchase", END, DAY))
    ranks = [
        rank_of(own[-1], bandit.recommend(user_id=user, k=10, exclude=own[:-1], time=END + DAY))
        for user, own in histories.items()
    ]
    return {"HR@10": hit_rate(ranks), "NDCG@10": fmean(1 / math.log2(rank + 1) for rank in ranks)}


def diginetica(data: Path, seed: int) -> dict[str, float]:
    """The next click of a session, with repeats allowed."""
    sessions, cases = (lines_of(data / f"diginetica/{part}.txt.gz") for part in ("train", "test"))
    bandit = Bandit(seed=seed)
    bandit.upsert(map(Item, sorted({item for items in sessions for item in items})))
    bandit.record(
        event
        for back, items in enumerate(reversed(sessions))
        for event in events_of(f"past {back}", items, "click", END - back * MINUTE, MINUTE)
    )
    ranks = []
    # A session's longer case holds the shorter one's answer, so the shorter are asked first.
    for number, (*prefix, answer) in enumerate(sorted(Random(seed).sample(cases, DIGINETICA_CASES), key=len)):
        bandit.record(events_of(f"case {number}", prefix, "click", now := END + number * MINUTE, MINUTE))
        ranks.append(rank_of(answer, bandit.recommend(user_id=f"case {number}", k=20, time=now + MINUTE)))
    return {"HR@20": hit_rate(ranks), "MRR@20": fmean(1 / rank for rank in ranks)}


SPLITS = {"beauty": beauty, "beauty-shuffled": partial(beauty, shuffles=True), "diginetica": diginetica}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds beauty/ and diginetica/")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="tune on seeds from 100 up")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rows = []
    for name in arguments.splits:
        runs = [SPLITS[name](arguments.data, seed) for seed in arguments.seeds]
        rows += [[name, measure, f"{mean_interval([run[measure] for run in runs]):.3f}"] for measure in runs[0]]
    print(markdown_table(["Split", "Measure", "H2N"], rows))


if __name__ == "__main__":
    main()
