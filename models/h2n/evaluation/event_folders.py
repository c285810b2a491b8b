"""MovieLens and The Complete Journey as a team would have them: ids, categories, titles and a log."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.event_log import EventLog
from h2n.evaluation.readers import csv_columns, grocery_item, movies, parquet_rows, read_parquet
from h2n.schema.items import Item

LAST_GROCERY_WEEK = 14


def has_events(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("movies.csv", "transactions.parquet"))


def read_folder(folder: Path, *, keeps_rare: bool = False) -> EventLog:
    if (folder / "movies.csv").is_file():
        catalogue = [Item(movie_id, genres, {"title": title}) for movie_id, title, genres in movies(folder)]
        return EventLog.from_rows(_ratings(folder / "ratings.csv"), catalogue, "movielens", keeps_rare=keeps_rare)
    if (folder / "transactions.parquet").is_file():
        return _read_groceries(folder, keeps_rare)
    problem = "holds neither MovieLens (movies.csv) nor groceries (transactions.parquet); name the log file itself"
    raise InvalidInput(str(folder), problem)


def _ratings(path: Path) -> Iterator[tuple[str, str, float]]:
    for user_id, movie_id, cell in csv_columns(path, "userId", "movieId", "timestamp"):
        try:
            time = float(cell)
        except ValueError:
            time = math.nan
        if not math.isfinite(time):
            raise InvalidInput(str(path), f"has the timestamp {cell!r}, which is not Unix seconds")
        yield user_id, movie_id, time


def _read_groceries(folder: Path, keeps_rare: bool) -> EventLog:
    names = ["household_id", "product_id", "transaction_timestamp", "week"]
    households, bought, times, weeks = (
        read_parquet(folder / "transactions.parquet").select(*names).fetchnumpy().values()
    )
    products = parquet_rows(folder / "products.parquet")
    kept = (weeks <= LAST_GROCERY_WEEK) & np.isin(bought, [row["product_id"] for row in products])
    sold = set(bought[kept].tolist())
    catalogue = [
        # The products have no names, and their type is the nearest thing to one.
        replace(grocery_item(row["product_id"], row), features={"title": row.get("product_type")})
        for row in products
        if row["product_id"] in sold
    ]
    seconds = times[kept].astype("datetime64[s]").astype(np.float64).tolist()
    rows = zip(map(str, households[kept].tolist()), map(str, bought[kept].tolist()), seconds, strict=True)
    return EventLog.from_rows(rows, catalogue, "groceries", keeps_rare=keeps_rare)
