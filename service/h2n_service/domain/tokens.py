"""Tokens: JWTs for one user of one bandit, each signed with the secret of a browser key."""

from __future__ import annotations

import math
from typing import NamedTuple

import jwt

from h2n_service.domain.keys import Key
from h2n_service.errors import Problem

# As long as a browser keeps a cookie.
LONGEST_SECONDS = 400 * 86_400
_ALGORITHM, _TYPE = "HS256", "h2n+jwt"


class Claims(NamedTuple):
    user_id: str
    bandit: str
    is_visitor: bool  # no backend has vouched for them
    expires_at: float


def sign(claims: Claims, key: Key) -> str:
    payload = {"sub": claims.user_id, "aud": claims.bandit, "visitor": claims.is_visitor}
    headers = {"typ": _TYPE, "kid": key.id}
    return jwt.encode(payload | {"exp": math.ceil(claims.expires_at)}, key.signing_secret, _ALGORITHM, headers)


def key_id_in(text: str) -> str | None:
    """None unless it has the form of a token. A gateway's own JWT has not."""
    try:
        header = jwt.get_unverified_header(text)
    except jwt.InvalidTokenError:
        return None
    return str(header.get("kid")) if header.get("typ") == _TYPE else None


def verify(text: str, key: Key | None) -> Claims:
    """The caller checks the bandit, so that its refusal can say which."""
    if key is None:
        raise Problem("unauthorized", "The token's key was deleted. Get a new token.")
    try:
        payload = jwt.decode(text, key.signing_secret, [_ALGORITHM], {"require": ["exp"], "verify_aud": False})
    except jwt.ExpiredSignatureError:
        raise Problem("unauthorized", "The token has expired. Get a new one.") from None
    except jwt.InvalidTokenError:
        raise Problem("unauthorized", "This server did not sign that token.") from None
    return Claims(payload["sub"], payload["aud"], payload["visitor"], payload["exp"])
