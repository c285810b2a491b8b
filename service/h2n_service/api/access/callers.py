"""Who is calling, by the key or token that they sent."""

from __future__ import annotations

import hmac
from collections.abc import Collection
from typing import NamedTuple

from h2n_service.api.access.scopes import TOKEN
from h2n_service.config import Config
from h2n_service.domain import keys, tokens
from h2n_service.domain.keys import ADMIN, SERVE, Key
from h2n_service.errors import Problem
from h2n_service.serving.keyring import Keyring

CALLER = "h2n.caller"  # in a request's scope


class Caller(NamedTuple):
    scopes: Collection[str]
    bandits: Collection[str] | None = None
    key: Key | None = None  # a stored one, or that which signed the token
    token: tokens.Claims | None = None
    address: str = ""  # of a browser

    @property
    def user_id(self) -> str | None:
        """The one user whom a token may act as."""
        return self.token and self.token.user_id

    def opens(self, bandit: str) -> bool:
        return self.bandits is None or bandit in self.bandits


OWNER = Caller([ADMIN])


class Credentials:
    def __init__(self, config: Config, keyring: Keyring) -> None:
        given = (config.admin_key, OWNER), (config.api_key, Caller([SERVE]))
        self.variables = [(key.get_secret_value().encode(), caller) for key, caller in given if key]
        self._keyring = keyring

    async def identify(self, authorization: bytes) -> Caller | None:
        """None if it holds nothing of H2N's. A key or a token that is no longer valid is refused."""
        scheme, _, sent = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            return None
        for key_text, caller in self.variables:
            if hmac.compare_digest(sent.strip(), key_text):
                return caller
        text = sent.strip().decode("latin-1")
        if key_id := keys.id_in(text):
            if (key := await self._keyring.find(key_id)) is None or not key.is_named_by(text):
                raise Problem("unauthorized", "This key is not stored here. It may have been deleted.")
            return Caller(key.scopes, key.bandits, key)
        if key_id := tokens.key_id_in(text):
            claims = tokens.verify(text, key := await self._keyring.find(key_id))
            return Caller(
                [TOKEN], [claims.bandit] if key and keys.covers(key.bandits, [claims.bandit]) else [], key, claims
            )
        return None
