"""What `h2n demo` does and prints."""

from __future__ import annotations

import json
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console

from h2n.errors import H2NError
from h2n_service.demo.front import shop_front
from h2n_service.demo.past import write_files
from h2n_service.demo.server import run_command, temporary_server, usable_port
from h2n_service.demo.shop import Shop
from h2n_service.demo.traffic import Outcomes, send_shoppers

# More random draws than a real shop would want, and a holdout on a fixed list, so that lifts show in a minute.
SETTINGS = {"epsilon": 0.1, "holdout": {"policy": "caller", "fraction": 0.2}}
PAST_VISITS = 5000
IMPORTS = (("import", "items", "products.csv"), ("import", "events", "events.csv"))
SEGMENTS_SHOWN = ("cook", "athlete", "parent")
# The visits of each line of the report, before and after the season turns.
REPORT_VISITS = (300, 300, 900, 1500, 1500), (300, 300, 900, 1500, 1500, 1500)
HITS = 20
BAR_WIDTH = 30


def run_demo(wanted_port: int, visits: int) -> None:
    console = Console(highlight=False, soft_wrap=True)
    # However the demo is ended, its server and its folder go too.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    port = usable_port(wanted_port)
    if port != wanted_port:
        console.print(f"Port {wanted_port} is taken, so the demo uses {port}.")
    console.print("Starting a server on a temporary database...")
    try:
        with temporary_server(port) as http:
            _run_shop(console, http, visits)
    except KeyboardInterrupt:
        console.print("\nStopped. The demo's data is removed.")
    except httpx.HTTPStatusError as error:
        raise H2NError(f"The server refused a simulated shopper: {error.response.text}") from error
    except httpx.TransportError as error:
        raise H2NError(f"The demo's server stopped answering: {error}") from error


def _run_shop(console: Console, http: httpx.Client, visits: int) -> None:
    shop = Shop()
    http.put("/bandits/default", json=SETTINGS).raise_for_status()
    console.print(f"A shop has {len(shop.products)} products, {len(shop.shoppers):,} shoppers and two files.\n")
    _import_files(console, http, shop)
    regulars = _regulars(http, shop)
    for shopper in regulars:
        _show_shopper(console, http, shop, shopper)
    with shop_front(http, shop) as front:
        _open_doors(console, http, shop, visits, front, regulars[0])


def _open_doors(console: Console, http: httpx.Client, shop: Shop, visits: int, front: str, regular: str) -> None:
    dashboard, rng = http.base_url.join("/dashboard?period=300"), random.Random(0)
    console.print(f"Shop there yourself, and watch the rows change: [bold]{front}[/]")
    console.print(f"Now the shoppers come, and it learns from their clicks. Watch here or at [bold]{dashboard}[/]\n")

    console.print("[bold]Seconds  Visits  Random   Fixed     H2N  Click rate, out of the best possible[/]")
    began, sent = time.monotonic(), 0
    for season in REPORT_VISITS:
        if 0 < sent < visits:
            hits = http.get("/stats").raise_for_status().json()["top_items"][:HITS]
            shop.out_of_fashion = {shop.bestseller, *(item["id"] for item in hits)}
            console.print("The season turns. The products that did best go out of fashion, and H2N is not told.")
        for step in season:
            step = min(step, visits - sent)
            outcomes, sent = send_shoppers(http, shop, rng, step), sent + step
            if outcomes.visits:
                rates = _describe(outcomes, console.options.ascii_only)
                console.print(f"{time.monotonic() - began:7.0f}  {sent:6,}  {rates}")

    console.print(f"\nIt is all still up: the dashboard at [bold]{dashboard}[/] and the shop at [bold]{front}[/]")
    console.print("Ask it what to show the first of those shoppers in the evening:\n")
    example = json.dumps({"user_id": regular, "context": {"daypart": "evening"}, "k": 3})
    request = f"curl {http.base_url.join('/recommend')} -H 'Content-Type: application/json' -d '{example}'"
    console.print(f"  {request}\n", markup=False)
    console.print("Press Ctrl-C to stop.")
    send_shoppers(http, shop, rng, visits - sent)
    console.print("The simulated shoppers have left. The server stays up.")
    while True:
        time.sleep(1)
        http.get("/healthz")


def _import_files(console: Console, http: httpx.Client, shop: Shop) -> None:
    with tempfile.TemporaryDirectory(prefix="h2n-demo-") as folder:
        write_files(shop, Path(folder), PAST_VISITS)
        for arguments in IMPORTS:
            console.print(f"[bold]$ h2n {' '.join(arguments)}[/]")
            console.print(run_command(http, Path(folder), arguments), markup=False)


def _regulars(http: httpx.Client, shop: Shop) -> list[str]:
    """A shopper with a long history from each of a few segments. The holdout's are shown the fixed list."""
    users = http.get("/users", params={"limit": 1000}).raise_for_status().json()["users"]
    segments = {shopper.id: shopper.segment for shopper in shop.shoppers}
    busiest = [user["id"] for user in sorted(users, key=lambda user: -user["events"])]
    return [
        next(name for name in busiest if segments[name] == segment and _user(http, name)["variant"] == "bandit")
        for segment in SEGMENTS_SHOWN
    ]


def _user(http: httpx.Client, user_id: str) -> Any:
    return http.get(f"/users/{user_id}").raise_for_status().json()


def _show_shopper(console: Console, http: httpx.Client, shop: Shop, user_id: str) -> None:
    past = Counter[str]()
    for entry in _user(http, user_id)["history"]:
        past[shop.products[entry["item_id"]].aisle] += entry["weight"]
    request = {"user_id": user_id, "k": 4, "exclude_history": {"event": "any"}, "preview": True}
    items = http.post("/recommend", json=request).raise_for_status().json()["items"]
    console.print(f"{user_id} went most for {', '.join(aisle for aisle, _ in past.most_common(3))}, and gets")
    console.print(f"  {', '.join(shop.products[item['id']].title for item in items)}\n")


def _describe(outcomes: Outcomes, ascii_only: bool) -> str:
    filled = min(BAR_WIDTH, round(BAR_WIDTH * outcomes.clicks / outcomes.best_clicks))
    full, rest = "#." if ascii_only else "█░"
    others = "  ".join(f"{each / outcomes.visits:6.1%}" for each in (outcomes.random_clicks, outcomes.fixed_clicks))
    rates = f"{others}  [bold]{outcomes.clicks / outcomes.visits:6.1%}[/]"
    return f"{rates}  [blue]{full * filled}[/][dim]{rest * (BAR_WIDTH - filled)}[/]"
