"""Yelp's and Amazon's review JSON, one record a line, plain or gzipped."""

from __future__ import annotations

import ast
import gzip
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from h2n.errors import InvalidInput
from h2n.evaluation.datasets import Dataset
from h2n.schema.items import Item

YELP_CATEGORIES = 20


def read_yelp(folder: Path) -> Dataset:
    """Restaurants in their 20 commonest categories. A business's stars would leak the rewards, so they are left out."""
    kinds, cities = {}, {}
    for (business_id,), business in _records(sorted(folder.glob("*business.json*")), [("business_id",)]):
        listed = business.get("categories") or []
        names = [name.strip() for name in (listed.split(",") if isinstance(listed, str) else listed)]
        if "Restaurants" in names:
            kinds[business_id] = [name for name in names if name and name != "Restaurants"]
            cities[business_id] = business.get("city")
    common = dict(Counter(name for names in kinds.values() for name in names).most_common(YELP_CATEGORIES))
    items = (
        Item(business_id, [name for name in names if name in common], {"kinds": names, "city": cities[business_id]})
        for business_id, names in kinds.items()
    )
    files = _required(sorted(folder.glob("*review.json*")), folder, "yelp_academic_dataset_review.json")
    reviews = _records(files, [("user_id",), ("business_id",), ("stars",)])
    return Dataset.from_rows((row for row, _ in reviews if row[1] in kinds), items, name="yelp")


def read_amazon(folder: Path) -> Dataset:
    """The 2014, 2018 and 2023 editions: `meta_*` files hold products, and the other JSON files reviews."""
    products = sorted(folder.glob("meta_*.json*"))
    files = _required(sorted(set(folder.glob("*.json*")) - set(products)), folder, "reviews, such as Books_5.json.gz")
    asin = ("parent_asin", "asin")
    reviews = _records(files, [("reviewerID", "user_id"), asin, ("overall", "rating")])
    items = (_amazon_item(item_id, product) for (item_id,), product in _records(products, [asin]))
    return Dataset.from_rows((row for row, _ in reviews), items, name="amazon")


def _amazon_item(item_id: str, product: Mapping[str, Any]) -> Item:
    listed = product.get("categories") or product.get("category") or []
    paths = listed if listed and isinstance(listed[0], list) else [listed]
    categories = {" > ".join(filter(None, map(str.strip, path[:2]))) for path in paths}
    try:
        price = float(str(product.get("price")).lstrip("$").replace(",", ""))
    except ValueError:
        price = None
    brand = product.get("brand") or product.get("store") or None
    return Item(item_id, sorted(categories - {""}), {"brand": brand, "price": price})


def _required(files: list[Path], folder: Path, what: str) -> list[Path]:
    if not files:
        raise InvalidInput(str(folder), f"has no {what}")
    return files


def _records(files: list[Path], fields: Sequence[Sequence[str]]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """Each record, with the values of `fields`. A field is given by the names that the editions have for it."""
    for path in files:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                record = _parse(line)
                if not isinstance(record, dict):
                    raise InvalidInput(f"{path}, line {number}", "is not a JSON object")
                values = [next((record[name] for name in names if name in record), None) for names in fields]
                if None in values:
                    raise InvalidInput(f"{path}, line {number}", f"has no {' or '.join(fields[values.index(None)])}")
                yield values, record


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        try:
            return ast.literal_eval(line.decode())  # Amazon's 2014 product files are Python literals
        except (ValueError, SyntaxError):
            return None
