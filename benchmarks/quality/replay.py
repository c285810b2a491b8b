"""Four real logs replayed in time, as Markdown tables: python -m benchmarks.quality.replay DATA_FOLDER"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch

from h2n import Item
from h2n.evaluation.event_folders import read_folder
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.replay.comparison import Comparison
from h2n.evaluation.replay.steps import Replay, replay_of
from h2n.features.matrix import NAMES
from h2n.history.reach import RECENT_SUMS
from h2n.training import affinity


class Setup(NamedTuple):
    days: float
    repeats: bool
    target: float  # over the best of PLAIN_RIVALS


SETUPS = {
    "news": Setup(1, False, 1.12),
    "sessions": Setup(3, True, 1.25),
    "gifts": Setup(60, True, 1.08),
    "groceries": Setup(14, True, 1.12),
}
PLAIN_RIVALS = ["trending", "buy-again", "recent-neighbours"]
GROUPS = {
    "pulses": ("share_", "surge", "youth", "staleness", "recent_users"),
    "recent-links": tuple(f"recent_{name}" for name in RECENT_SUMS),
    "neighbours": ("similar_", "follows_", "second_step"),
    "own": ("own_",),
    "resemblance": ("like_",),
}


def read_log(data: Path, name: str) -> EventLog:
    folder, catalogue = data / name, list[Item]()
    if name == "groceries":
        return read_folder(folder, keeps_rare=True)
    if name == "news":
        table = pd.read_parquet(folder / "clicks.parquet")
        users, items, times = table.user_id, table.click_article_id, table.click_timestamp / 1000
    elif name == "sessions":
        table = pd.read_csv(folder / "train.tsv.gz", sep="\t")
        users, items, times = table.SessionId, table.ItemId, table.Time
    else:
        table = pd.read_parquet(folder / "orders.parquet")
        table = table[table.CustomerID.notna() & (table.Quantity > 0) & table.StockCode.str.match(r"\d{5}")]
        users, items = table.CustomerID, table.StockCode
        times = (pd.to_datetime(table.InvoiceDate) - pd.Timestamp(0)).dt.total_seconds()
        titles = table.dropna(subset="Description").drop_duplicates("StockCode")
        catalogue = [Item(row.StockCode, features={"title": row.Description}) for row in titles.itertuples()]
    rows = zip(map(str, users), map(str, items), times, strict=True)
    return EventLog.from_rows(rows, catalogue, name, keeps_rare=True)


def read_replay(data: Path, name: str) -> Replay:
    return replay_of(read_log(data, name), days=SETUPS[name].days, repeats=SETUPS[name].repeats)


def leave_out(group: str) -> None:
    """From here on, the affinity network gives no weight to the features whose names start as the group's do."""
    columns, train = [n for n, name in enumerate(NAMES) if name.startswith(GROUPS[group])], affinity.train

    def train_without(examples, random):
        examples.x[..., columns] = 0
        weights = train(examples, random)
        weights["first"][columns] = 0
        return weights

    affinity.train = train_without


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(SETUPS)}")
    parser.add_argument("--logs", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--policies", nargs="+", default=["all"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="tune on seeds from 100 up")
    parser.add_argument("--earlier", action="store_true", help="play the stretch before the future, for tuning")
    parser.add_argument("--without", choices=GROUPS, help="a group of features to leave out")
    parser.add_argument("--out", type=Path, default=Path("results/replay"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.without:
        leave_out(arguments.without)
    for name in arguments.logs:
        replay, started = read_replay(arguments.data, name), time.process_time()
        comparison = Comparison(replay.earlier() if arguments.earlier else replay, arguments.policies, arguments.seeds)
        results = comparison.run()
        results.save(arguments.out / name)
        print(f"## {name}\n", *comparison.notes, "", results.table(), "", sep="\n")
        for policy in results.bandits:
            if lead := results.lead(policy, "ndcg", PLAIN_RIVALS):
                print(f"{policy} over {lead[1]}: {lead[0]:.2f}; the target is {SETUPS[name].target}.")
        print(f"That took {time.process_time() - started:.0f} processor seconds.\n", flush=True)


if __name__ == "__main__":
    main()
