"""Imports a shop's two files, and shows its answers in five places: home, product page, cart, search and mail."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from h2n_service.client import Client, Item, Recommendation

SLOTS = 5
MOST_SEARCH_RESULTS = 1000
DAY = 86_400


class Storefront:
    """The calls that a shop's backend makes. Each place has its name, under which it is learned and reported."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def home(self, shopper: str) -> Recommendation:
        return self.client.recommend(user_id=shopper, placement="home", k=SLOTS, defer=True, explain=True)

    def product_page(self, shopper: str | None, sku: str) -> Recommendation:
        return self.client.recommend(
            user_id=shopper, placement="product", seed_items=[sku], k=SLOTS, defer=True, explain=True
        )

    def cart(self, shopper: str | None, skus: Sequence[str]) -> Recommendation:
        return self.client.recommend(
            user_id=shopper, placement="cart", seed_items=skus, relation="together", k=SLOTS, defer=True, explain=True
        )

    def search(self, shopper: str, relevance: dict[str, float]) -> Recommendation:
        return self.client.recommend(
            user_id=shopper, placement="search", base_scores=relevance, k=SLOTS, defer=True, explain=True
        )

    def mail(self, shopper: str) -> Recommendation:
        """For many shoppers at once, use `h2n recommend`."""
        fresh = [{"event": "offered", "within_seconds": 30 * DAY}, {"event": "purchase"}]
        return self.client.recommend(
            user_id=shopper, placement="mail", exclude_history=fresh, k=SLOTS, defer=True, explain=True
        )


def name_of(item: Item) -> str:
    """The groceries have no titles, only a shelf, a type and a size."""
    features = item.features if isinstance(item.features, dict) else {}
    levels = item.categories[0].split(" > ")[-2:] if item.categories else [item.id]
    return features.get("title") or " ".join(f"{': '.join(levels)} {features.get('package_size', '')}".lower().split())


def search_engine(names: dict[str, str], query: str) -> dict[str, float]:
    """Stands in for yours: the more of a name that the query's words make up, the better."""
    wanted, found = words_of(query), {}
    for sku, name in names.items():
        if wanted and wanted <= (words := words_of(name)):
            found[sku] = len(wanted) / len(words)
    return dict(sorted(found.items(), key=lambda pair: -pair[1])[:MOST_SEARCH_RESULTS])


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def import_files(folder: Path, url: str, bandit: str) -> None:
    for kind, stems in (("items", ("products",)), ("events", ("events", "transactions"))):
        file = next((file for stem in stems for file in folder.glob(f"{stem}.*")), None)
        if file is None:
            raise SystemExit(f"{folder} has no file named {' or '.join(stems)}.")
        command = [sys.executable, "-m", "h2n_service", "import", kind, file, "--url", url, "--bandit", bandit]
        if subprocess.run(command).returncode:
            raise SystemExit(1)


def show(heading: str, answer: Recommendation, names: dict[str, str]) -> None:
    print(f"\n{heading}")
    for item in answer.items:
        reasons = dict.fromkeys(reason.kind for reason in item.because or ())
        print(f"  {names[item.id]:<62}{', '.join(reasons)}".rstrip())


def tour(client: Client, shopper: str | None, query: str) -> None:
    shop, names = Storefront(client), {item.id: name_of(item) for item in client.items()}
    shopper = shopper or next(user.id for user in client.users() if client.user(user.id).variant == "bandit")
    relevance = search_engine(names, query)
    if not relevance:
        raise SystemExit(f"No product's name has the words {query!r}. Choose others with --search.")
    matches = client.recommend(only=list(relevance), k=min(len(relevance), 100), preview=True).items
    sku = max(matches, key=lambda item: item.expected_reward).id

    lately = dict.fromkeys(names.get(entry.item_id, entry.item_id) for entry in client.user(shopper).history)
    print(f"\nShopper {shopper} lately took {'; '.join(list(lately)[:3])}.")
    show("Home page", shop.home(shopper), names)
    show(f"Product page of {names[sku]}, for a stranger", shop.product_page(None, sku), names)
    show("A stranger's cart with that product", shop.cart(None, [sku]), names)
    show(f"Search for {query}", shop.search(shopper, relevance), names)
    show("Mail", shop.mail(shopper), names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="files to import first: write_files.py's, or the groceries"
    )
    parser.add_argument("--url", default=os.environ.get("H2N_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--bandit", default="shop")
    parser.add_argument("--shopper", help="default: the first")
    parser.add_argument("--search", default="bakery", help="also picks the product for the product page and the cart")
    arguments = parser.parse_args()
    with Client(arguments.url, api_key=os.environ.get("H2N_ADMIN_KEY"), bandit=arguments.bandit, timeout=30) as client:
        if arguments.folder:
            client.configure()
            import_files(arguments.folder, arguments.url, arguments.bandit)
        tour(client, arguments.shopper, arguments.search)
