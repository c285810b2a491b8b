"""Generated ratings and purchases."""

import numpy as np

from h2n import Item
from h2n.evaluation import Dataset


def tastes_dataset():
    """Each of 120 users rates most of the 20 items of one genre in six. No item is a bestseller."""
    random = np.random.default_rng(0)
    items = [
        Item(f"i{n}", [f"genre {n % 6}", *(["sale"] if n % 7 == 0 else [])], {"genre": f"g{n % 6}", "year": 1900 + n})
        for n in range(120)
    ]
    rows = [
        (f"u{user}", item.id, random.integers(3, 6))
        for user in range(120)
        for n, item in enumerate(items)
        if random.random() < (0.85 if n % 6 == user % 6 else 0.02)
    ]
    users = {f"u{user}": {"likes": f"g{user % 6}"} for user in range(120)}
    return Dataset.from_rows(rows, items, user_features=users, name="tastes", candidates=60)


def shelf_log(*, again):
    """Over 100 days, each of 80 users takes 10 to 19 of 60 items, mostly from one shelf in four. Rows, and items."""
    random = np.random.default_rng(0)
    items = [Item(f"i{n}", [f"shelf {n % 4}"]) for n in range(60)]
    rows = []
    for user in range(80):
        liking = np.where(np.arange(60) % 4 == user % 4, 20, 1)
        for item in random.choice(60, 10 + user % 10, replace=again, p=liking / liking.sum()):
            rows.append((f"u{user}", f"i{item}", int(1_700_000_000 + random.integers(100 * 86_400))))
    return rows, items
