"""Revenue in a top ten, with and without the objective: python -m benchmarks.quality.revenue DATA_FOLDER

The gift shop's last 60 days are replayed in time. Before each sampled order its customer gets both lists from one
bandit, which hears of every line as an event with its value. A list holds the revenue of the order's lines that it has.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from h2n import Bandit, Item
from h2n.evaluation.intervals import mean_interval

DAYS, ASKED = 60, 3000


def read_lines(data):
    """Known customers' purchases of products, oldest first."""
    table = pd.read_parquet(data / "gifts/orders.parquet")
    table = table[table.CustomerID.notna() & (table.Quantity > 0) & table.StockCode.str.match(r"\d{5}")]
    columns = {
        "user_id": table.CustomerID.astype(str),
        "item_id": table.StockCode,
        "type": "purchase",
        "time": (pd.to_datetime(table.InvoiceDate) - pd.Timestamp(0)).dt.total_seconds(),
        "value": table.Quantity * table.UnitPrice,
        "title": table.Description,
    }
    return pd.DataFrame(columns).sort_values(["time", "user_id"], ignore_index=True)


def play(lines, seed):
    """For each objective, the revenue and the hits of each asked order."""
    bandit, known, told, found = Bandit(seed=seed), set(), 0, []
    orders = list(lines[lines.time > lines.time.max() - DAYS * 86_400].groupby(["time", "user_id"]))
    for place in np.sort(np.random.default_rng(seed).permutation(len(orders))[:ASKED]):
        (time, user), order = orders[place]
        new, told = lines[told : order.index[0]], order.index[0]
        arrivals = new[~new.item_id.isin(known)].drop_duplicates("item_id")
        bandit.upsert(Item(row.item_id, features={"title": row.title}) for row in arrivals.itertuples())
        known.update(arrivals.item_id)
        bandit.record(new)
        values = order.groupby("item_id").value.sum().to_dict()
        lists = (bandit.recommend(user_id=user, k=10, objective=aim, time=time) for aim in ("reward", "revenue"))
        held = [[values[choice.id] for choice in each.items if choice.id in values] for each in lists]
        found.append([[sum(own), len(own)] for own in held])
    return np.array(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="tune on seeds from 100 up")
    parser.add_argument("--earlier", action="store_true", help="play the 60 days before, for tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    lines = read_lines(options.data)
    lines = lines[lines.time <= lines.time.max() - options.earlier * DAYS * 86_400]
    means = np.array([play(lines, seed).mean(axis=0) for seed in options.seeds])
    for name, own in zip(("Revenue", "Hits"), means.transpose(2, 1, 0), strict=True):
        ratio = mean_interval((own[1] / own[0]).tolist())
        print(f"{name} an order: {own[0].mean():.2f} without and {own[1].mean():.2f} with, {ratio:.2f} times")


if __name__ == "__main__":
    main()
