"""A replica's copy of the stored keys, so that checking one reads nothing."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from h2n_service.domain.keys import Key, lists_origin
from h2n_service.serving.sql import Sql
from h2n_service.storage import keys

POLL_SECONDS = 0.2


class Keyring:
    def __init__(self, sql: Sql) -> None:
        self.keys: dict[str, Key] = {}
        self._origins = set[str]()
        self._sql, self._fingerprint = sql, 0
        self._lock, self._polled = asyncio.Lock(), asyncio.Event()

    async def poll(self) -> None:
        async with self._lock:
            polled, self._polled = self._polled, asyncio.Event()
            try:
                self._fingerprint, changed = await self._sql.read_promptly(keys.read_changed, self._fingerprint)
                if changed is not None:
                    self.keys = {key.id: key for key in changed}
                    self._origins = {origin for key in changed for origin in key.origins}
            finally:
                polled.set()

    async def find(self, key_id: str) -> Key | None:
        if key_id not in self.keys:
            await self._next_poll()
        return self.keys.get(key_id)

    async def has_origin(self, origin: str) -> bool:
        if not lists_origin(self._origins, origin):
            await self._next_poll()
        return lists_origin(self._origins, origin)

    async def _next_poll(self) -> None:
        """Another replica may just have stored a key. Waiting finds it, and lets no stranger cause a query."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._polled.wait(), 5 * POLL_SECONDS)
