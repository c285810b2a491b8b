"""Writes what a shop has before it has a recommender: products.csv, and purchases.csv with its past orders."""

import argparse
import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from h2n_service.demo.shop import Shop  # stands in for your shop; not part of H2N's public API

DAYS = 30
BROWSED_PER_VISIT = 20


def write_products(shop: Shop, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["sku", "department", "aisle", "brand", "price", "stars", "on_sale"])
        for p in shop.products.values():
            table.writerow([p.id, p.department, p.aisle, p.brand, p.price, p.stars, p.on_sale])


def write_purchases(shop: Shop, path: Path, visits: int, rng: random.Random) -> None:
    """Shoppers browse at random. Only what they buy is written down, as in a table of orders."""
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS)
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, ["time", "customer_id", "sku", *shop.visit(rng).context])
        table.writeheader()
        for number in range(visits):
            visit = shop.visit(rng)
            time = (start + timedelta(days=DAYS * number / visits)).isoformat(timespec="seconds")
            for sku in rng.sample(list(shop.products), BROWSED_PER_VISIT):
                if rng.random() < shop.click_chance(visit, sku) * shop.purchase_chance(visit, sku):
                    table.writerow({"time": time, "customer_id": visit.user_id, "sku": sku, **visit.context})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--visits", type=int, default=10_000, help="how many past visits to simulate")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_products(Shop(), arguments.folder / "products.csv")
    write_purchases(Shop(), arguments.folder / "purchases.csv", arguments.visits, random.Random(0))
    print(f"Wrote products.csv and purchases.csv to {arguments.folder}.")
