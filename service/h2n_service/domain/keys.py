"""Stored keys: what each opens, and how one is made and recognised."""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

SERVE, ITEMS, READ, ADMIN, BROWSER = "serve", "items", "read", "admin", "browser"
MOST_KEYS = 1000
_KEY = re.compile(r"h2n_([0-9a-f]{12})_[0-9a-f]{40}")
_LONGEST_ORIGIN = 300


class Key(NamedTuple):
    id: str
    name: str
    scopes: Sequence[str]
    bandits: Sequence[str] | None  # None opens all
    origins: Sequence[str]
    created_at: float
    digest: str
    # Signs its tokens. A browser's key is public, so this owes nothing to it.
    signing_secret: str

    def is_named_by(self, text: str) -> bool:
        return hmac.compare_digest(self.digest, _digest(text))


def new_key(
    name: str, scopes: Sequence[str], bandits: Sequence[str] | None, origins: Sequence[str], now: float
) -> tuple[Key, str]:
    """With its text, which is never stored."""
    key_id = secrets.token_hex(6)
    text = f"h2n_{key_id}_{secrets.token_hex(20)}"
    return Key(key_id, name, scopes, bandits, origins, now, _digest(text), secrets.token_hex(32)), text


def id_in(text: str) -> str | None:
    """None unless it has the form of a stored key."""
    return found[1] if (found := _KEY.fullmatch(text)) else None


def covers(bandits: Collection[str] | None, others: Collection[str] | None) -> bool:
    return bandits is None or (others is not None and all(name in bandits for name in others))


def lists_origin(origins: Collection[str], origin: str) -> bool:
    return len(origin) <= _LONGEST_ORIGIN and any(spelling in origins for spelling in _spellings(origin))


def _spellings(origin: str) -> Iterator[str]:
    """Itself, and each pattern such as https://*.example.com that it matches."""
    yield origin
    scheme, _, host = origin.partition("://")
    while host := host.partition(".")[2]:
        yield f"{scheme}://*.{host}"


def _digest(text: str) -> str:
    """A key has 160 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(text.encode()).hexdigest()
