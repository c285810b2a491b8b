"""What `h2n demo` does and prints."""

from __future__ import annotations

import json
import random
import signal
import time

import httpx
from rich.console import Console

from h2n.errors import H2NError
from h2n_service.demo.server import temporary_server, usable_port
from h2n_service.demo.shop import Shop
from h2n_service.demo.traffic import Outcomes, send_shoppers

# More random draws than a real shop would want, and a holdout, so that both lifts show within the minute.
SETTINGS = {"epsilon": 0.1, "holdout": {"policy": "popular", "fraction": 0.1}}
EXAMPLE = {"context": {"segment": "cook", "daypart": "evening"}, "k": 3}
# Short at first, where the learning is quick.
REPORT_VISITS = (100, 200, 300, 400, 500, 500, 750, 750, 750, 750)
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
    shop, rng = Shop(), random.Random(0)
    http.put("/bandits/default", json=SETTINGS).raise_for_status()
    http.put("/items", json={"items": shop.items()}).raise_for_status()
    dashboard = http.base_url.join("/dashboard?period=300")
    console.print(f"The shop has {len(shop.products)} products and {len(shop.shoppers):,} shoppers.", end=" ")
    console.print("H2N knows nothing of their tastes.")
    console.print(f"Watch it learn, here or at [bold]{dashboard}[/]\n")

    console.print("[bold]Seconds  Visits  Random     H2N  Click rate, out of the best possible[/]")
    began, sent = time.monotonic(), 0
    for step in REPORT_VISITS:
        step = min(step, visits - sent)
        outcomes, sent = send_shoppers(http, shop, rng, step), sent + step
        if outcomes.visits:
            console.print(
                f"{time.monotonic() - began:7.0f}  {sent:6,}  {_describe(outcomes, console.options.ascii_only)}"
            )

    console.print(f"\nThe server is still up. Its dashboard is at [bold]{dashboard}[/]")
    console.print("Ask it what to show a cook in the evening:\n")
    request = f"curl {http.base_url.join('/recommend')} -H 'Content-Type: application/json' -d '{json.dumps(EXAMPLE)}'"
    console.print(f"  {request}\n", markup=False)
    console.print("Press Ctrl-C to stop.")
    send_shoppers(http, shop, rng, visits - sent)
    console.print("The simulated shoppers have left. The server stays up.")
    while True:
        time.sleep(1)
        http.get("/healthz")


def _describe(outcomes: Outcomes, ascii_only: bool) -> str:
    filled = min(BAR_WIDTH, round(BAR_WIDTH * outcomes.clicks / outcomes.best_clicks))
    full, rest = "#." if ascii_only else "█░"
    rates = f"{outcomes.random_clicks / outcomes.visits:6.1%}  [bold]{outcomes.clicks / outcomes.visits:6.1%}[/]"
    return f"{rates}  [blue]{full * filled}[/][dim]{rest * (BAR_WIDTH - filled)}[/]"
