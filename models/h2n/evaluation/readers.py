"""Public data sets, read from the files as their publishers ship them."""

from __future__ import annotations

import csv
import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.datasets import Dataset, narrow
from h2n.evaluation.reviews import read_amazon, read_yelp
from h2n.schema.items import Item


def read_dataset(folder: str | os.PathLike[str]) -> Dataset:
    """Read MovieLens, The Complete Journey, Yelp or Amazon reviews; the names of the files say which it is."""
    path = Path(folder)
    if not path.is_dir():
        raise InvalidInput(str(path), "is not a folder")
    for pattern, reader in _READERS.items():
        if any(path.glob(pattern)):
            return reader(path)
    raise InvalidInput(str(path), f"holds no known data set: looked for {', '.join(_READERS)}")


def _read_movielens(folder: Path) -> Dataset:
    items = []
    for movie_id, title, genres in movies(folder):
        year = re.search(r"\((\d{4})\)\s*$", title)
        items.append(Item(movie_id, genres, {"genres": genres, "year": int(year[1]) if year else None}))
    rows = csv_columns(folder / "ratings.csv", "userId", "movieId", "rating")
    return Dataset.from_rows(rows, items, name="movielens")


def movies(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    """The id, title and genres of each of MovieLens's films."""
    for movie_id, title, genres in csv_columns(folder / "movies.csv", "movieId", "title", "genres"):
        yield movie_id, title, [genre for genre in genres.split("|") if genre != "(no genres listed)"]


def csv_columns(path: Path, *names: str) -> Iterator[list[str]]:
    if not path.is_file():
        raise InvalidInput(str(path), "is missing")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        if not set(names) <= set(header):
            raise InvalidInput(str(path), f"must have the columns {', '.join(names)}")
        columns = [header.index(name) for name in names]
        for row in filter(None, rows):
            if len(row) != len(header):
                raise InvalidInput(f"{path}, line {rows.line_num}", f"has {len(row)} cells, not {len(header)}")
            yield [row[column] for column in columns]


def _read_groceries(folder: Path) -> Dataset:
    purchases = read_parquet(folder / "transactions.parquet").select("household_id", "product_id").fetchnumpy()
    products = {row["product_id"]: row for row in parquet_rows(folder / "products.parquet")}
    listed = np.isin(purchases["product_id"], list(products))
    households, pair_users = np.unique(purchases["household_id"][listed], return_inverse=True)
    bought, pair_items = np.unique(purchases["product_id"][listed], return_inverse=True)
    demographics = parquet_rows(folder / "demographics.parquet")
    dataset = Dataset(
        "groceries",
        [grocery_item(product_id, products[product_id]) for product_id in bought.tolist()],
        [str(household) for household in households],
        {str(row.pop("household_id")): row for row in demographics},
        pair_users,
        pair_items,
        np.ones(len(pair_users)),
        candidates=None,
    )
    return narrow(dataset, max_items=None, max_users=None, min_users=5)


def grocery_item(product_id: int, row: Mapping[str, Any]) -> Item:
    path = " > ".join(row[level] for level in ("department", "product_category") if row.get(level))
    features = {key: row[key] for key in ("brand", "manufacturer_id", "product_type") if row.get(key) is not None}
    return Item(str(product_id), [path] if path else [], features)


def read_parquet(path: Path) -> Any:
    """As a DuckDB relation."""
    import duckdb

    if not path.is_file():
        raise InvalidInput(str(path), "is missing")
    return duckdb.connect().read_parquet(glob.escape(str(path)))


def parquet_rows(path: Path) -> list[dict[str, Any]]:
    table = read_parquet(path)
    return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


_READERS: dict[str, Callable[[Path], Dataset]] = {
    "movies.csv": _read_movielens,
    "transactions.parquet": _read_groceries,
    "*business.json*": read_yelp,
    "meta_*.json*": read_amazon,
}
