"""The headers by which a browser keeps a web page from using the server, or lets it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from h2n_service.errors import Problem

# In a frame on another site, /docs would take a visitor's clicks for that site's ends.
NO_FRAMES = (b"x-frame-options", b"SAMEORIGIN")
PREFLIGHT = [
    (b"access-control-allow-methods", b"POST"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"7200"),
]

_LOOPBACK = re.compile(r"([\w.-]+\.)?localhost|127(\.[0-9]{1,3}){3}|\[::1\]")
_PORT = re.compile(r":[0-9]*$")


def readable_from(origin: bytes) -> list[tuple[bytes, bytes]]:
    exposed = b"access-control-expose-headers", b"retry-after"
    return [(b"access-control-allow-origin", origin), exposed, (b"vary", b"origin")]


def check_host(headers: Mapping[bytes, bytes], allowed: Collection[str]) -> bool:
    """A site can point its own name at this machine, and the browser then lets its pages do anything here.

    Says whether the operator has allowed the name. Loopback's need no such word.
    """
    name = _name_to_check(headers.get(b"host", b""))
    if name and name not in allowed and "*" not in allowed:
        detail = f"This server has no keys, so it answers only to localhost. Add {name} to H2N_ALLOWED_HOSTS"
        raise Problem("unknown_host", f"{detail}, or set H2N_ADMIN_KEY and H2N_API_KEY.", "Host")
    return bool(name) or "*" in allowed


def check_site(headers: Mapping[bytes, bytes], method: str) -> None:
    """A page cannot read another site's answer, but can cause the work, and tell a 200 from a 404. Links are fine."""
    is_foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    if is_foreign and (method, headers.get(b"sec-fetch-dest")) != ("GET", b"document"):
        raise Problem("cross_site", "This server has no keys, so only its own pages may call it from a browser.")


def check_form(headers: Mapping[bytes, bytes], method: str) -> None:
    """A page can make a browser send a form anywhere, but JSON only where the server allows it."""
    is_from_page = b"origin" in headers and method == "POST"
    if is_from_page and headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise Problem("forbidden", "A browser must send Content-Type: application/json.")


@lru_cache(maxsize=16)
def _name_to_check(host: bytes) -> str:
    """Empty for loopback's names, and for a request without one, which no browser sends."""
    name = _PORT.sub("", host.decode("latin-1").lower()).removesuffix(".")
    return "" if _LOOPBACK.fullmatch(name) else name
