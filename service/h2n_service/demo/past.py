"""What the generated shop has before it has a recommender: a file of products, and one of what shoppers did."""

import csv
import random
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from h2n_service.demo.shop import Shop, Visit

DAYS = 30
BROWSED_PER_VISIT = 20
CHANCE_TO_ADD_COMPANION = 0.6


def write_files(shop: Shop, folder: Path, visits: int) -> None:
    products = (
        (p.id, p.title, p.department, p.aisle, p.brand, p.price, p.stars, p.on_sale) for p in shop.products.values()
    )
    columns = ("sku", "title", "department", "aisle", "brand", "price", "stars", "on_sale")
    _write(folder / "products.csv", columns, products)
    _write(folder / "events.csv", ("time", "customer_id", "sku", "event", "order_id"), _events(shop, visits))


def browse(shop: Shop, visit: Visit, rng: random.Random) -> tuple[list[str], list[str]]:
    """A shopper looks at random products, opens some and buys some of those."""
    met = rng.sample(list(shop.products), BROWSED_PER_VISIT)
    opened = [sku for sku in met if rng.random() < shop.click_chance(visit, sku)]
    bought = [sku for sku in opened if rng.random() < shop.purchase_chance(visit, sku)]
    return opened, bought + [
        sku for sku in map(shop.companion, bought) if sku and rng.random() < CHANCE_TO_ADD_COMPANION
    ]


def _events(shop: Shop, visits: int) -> Iterator[tuple[str | None, ...]]:
    rng = random.Random(0)
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS)
    for number in range(visits):
        visit = shop.visit(rng)
        time = (start + timedelta(days=DAYS * number / visits)).isoformat(timespec="seconds")
        opened, bought = browse(shop, visit, rng)
        yield from ((time, visit.user_id, sku, "view", None) for sku in opened)
        yield from ((time, visit.user_id, sku, "purchase", f"order-{number}") for sku in bought)


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(columns)
        table.writerows(rows)
