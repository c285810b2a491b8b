"""The demo's shop front: plain pages on an origin of their own, whose rows come from /h2n.js."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from string import Template

import httpx

from h2n_service.demo.shop import Shop

_SHOWN = {"public": True, "return_attributes": ["title", "price", "picture"]}
PLACEMENTS: dict[str, dict[str, object]] = {
    "for-you": {"k": 6, "exclude_history": {"event": "any"}},
    "trending": {"k": 6, "strategy": "trending"},
    "more": {"k": 12},
    "similar": {"k": 6},
    "together": {"k": 3, "relation": "together"},
}
_PICTURES = dict(
    Bakery="🥖", Cheese="🧀", Coffee="☕", Snacks="🍿", Cookware="🍳", Lighting="💡", Plants="🪴", Bedding="🛏️",
    Running="👟", Camping="⛺", Cycling="🚲", Climbing="🧗", Audio="🎧", Gaming="🎮", Cameras="📷", Phones="📱",
    Toys="🧸", Puzzles="🧩", Crafts="🎨", **{"Picture books": "📚"},
)  # fmt: skip
_CARD = '<template><a href="/products/{id}"><i>{picture}</i><b>{title}</b><span>${price:2}</span></a></template>'


@contextmanager
def shop_front(http: httpx.Client, shop: Shop) -> Iterator[str]:
    """Yields its address."""
    pages: dict[str, str] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")  # so that going back shows new rows
            self.end_headers()
            self.wfile.write(pages.get(self.path, "No such page.").encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        origins = [f"http://{host}:{server.server_port}" for host in ("127.0.0.1", "localhost")]
        pages.update(_pages(shop, str(http.base_url).removesuffix("/"), _prepare(http, shop, origins)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield origins[0]
        finally:
            server.shutdown()


def _prepare(http: httpx.Client, shop: Shop, origins: list[str]) -> str:
    """Returns the browser key."""
    pictures = [{"id": each.id, "attributes": {"picture": _PICTURES[each.aisle]}} for each in shop.products.values()]
    http.patch("/items", json={"items": pictures}).raise_for_status()
    for name, fields in PLACEMENTS.items():
        http.put(f"/placements/{name}", json=fields | _SHOWN).raise_for_status()
    key = http.post("/keys", json={"name": "shop front", "scopes": ["browser"], "origins": origins})
    return str(key.raise_for_status().json()["key"])


def _pages(shop: Shop, h2n: str, key: str) -> dict[str, str]:
    frame, home, product = (
        Template((files(__name__) / f"{name}.html").read_text("utf-8")) for name in ("frame", "home", "product")
    )
    bodies = {"/": home.substitute(card=_CARD)}
    for each in shop.products.values():
        facts = {"id": each.id, "title": each.title, "aisle": each.aisle, "price": f"{each.price:.2f}"}
        escaped = {name: escape(text) for name, text in facts.items()}
        bodies[f"/products/{each.id}"] = product.substitute(escaped, picture=_PICTURES[each.aisle], card=_CARD)
    return {path: frame.substitute(h2n=h2n, key=key, body=body) for path, body in bodies.items()}
