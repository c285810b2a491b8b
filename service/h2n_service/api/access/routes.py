"""Keys, and the tokens that browsers get under them."""

from __future__ import annotations

import re
import secrets
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from h2n.errors import InvalidInput
from h2n.schema.checks import check_id
from h2n_service import clock
from h2n_service.api.bandits import check_name
from h2n_service.api.fields import Body, Deleted, Id, Many, Number, example
from h2n_service.api.parsing import ParsedRoute
from h2n_service.api.problems import documented
from h2n_service.api.shared import NamedBandit, ThisCaller, ThisReplica
from h2n_service.config import AN_ORIGIN, ORIGIN
from h2n_service.domain import tokens
from h2n_service.domain.keys import BROWSER, Key, covers, new_key
from h2n_service.domain.settings import DAY
from h2n_service.errors import Problem
from h2n_service.serving.replica import Replica
from h2n_service.storage import keys

router = APIRouter(tags=["Keys and tokens"], responses=documented(), route_class=ParsedRoute)
_USUAL_PORT = re.compile(r"(https://.*):443|(http://.*):80")
_Scope = Literal["serve", "items", "read", "admin", "browser"]


class KeyBody(Body):
    model_config = example({"name": "site", "scopes": ["browser"], "origins": ["https://shop.example.com"]})

    name: str
    scopes: Many[_Scope] = Field(min_length=1, max_length=5)
    bandits: Many[str] | None = Field(None, min_length=1, max_length=1000, description="Default: all that yours opens.")
    origins: Many[Annotated[str, Field(max_length=300)]] | None = Field(
        None, max_length=100, description="For the scope `browser`: the sites that may use the key."
    )


class StoredKey(BaseModel):
    id: str
    name: str
    scopes: list[str]
    bandits: list[str] | None = Field(description="Null opens all.")
    origins: list[str]
    created_at: float


class NewKey(StoredKey):
    key: str = Field(description="It is shown only this once.")


class KeyList(BaseModel):
    keys: list[StoredKey]


class TokenBody(Body):
    model_config = example({"user_id": "u7", "key_id": "5f0c2a9e41b7", "expires_in_seconds": 3600})

    user_id: Id
    key_id: str = Field(description="Of the site's browser key.")
    expires_in_seconds: Annotated[Number, Field(gt=0, le=tokens.LONGEST_SECONDS)] = DAY
    visitor_token: str | None = Field(
        None, max_length=8192, description="At sign-in: the page's token until now. Its history becomes the user's."
    )


class Token(BaseModel):
    user_id: str
    token: str
    expires_at: float


@router.post("/keys")
async def create_key(body: KeyBody, replica: ThisReplica, caller: ThisCaller) -> NewKey:
    """Store a key. It works at once, on every replica."""
    scopes, origins = sorted(set(body.scopes)), _checked_origins(body)
    if BROWSER in scopes and len(scopes) > 1:
        raise InvalidInput("scopes", "must hold `browser` alone, as anyone can read such a key in a page")
    named = [check_name(name, f"bandits[{index}]") for index, name in enumerate(body.bandits or ())]
    bandits = sorted(set(named or caller.bandits or ())) or None
    if not covers(caller.bandits, bandits):
        raise Problem("forbidden", "A key can make keys only for its own bandits.", "bandits")
    key, text = new_key(check_id(body.name, "name", replica.config.limits), scopes, bandits, origins, clock.now())
    await replica.sql.write(keys.add, key)
    await replica.on_every_worker(replica.adopt_keys)
    return NewKey(**key._asdict(), key=text)


@router.get("/keys")
async def list_keys(replica: ThisReplica, caller: ThisCaller) -> KeyList:
    """List the stored keys that open no more bandits than yours, oldest first."""
    stored = await replica.sql.read(keys.read_all)
    return KeyList(keys=[StoredKey(**key._asdict()) for key in stored if covers(caller.bandits, key.bandits)])


@router.delete("/keys/{id}", responses=documented("unknown_key"))
async def delete_key(id: str, replica: ThisReplica, caller: ThisCaller) -> Deleted:
    """Delete a key. It and its tokens stop working on every replica within a second."""
    key = next((each for each in await replica.sql.read(keys.read_all) if each.id == id), None)
    if key is None or not covers(caller.bandits, key.bandits):
        raise Problem("unknown_key", "There is no key with that id. GET /keys lists them.", "id")
    await replica.sql.write(keys.delete, key)
    await replica.on_every_worker(replica.adopt_keys)
    return Deleted(deleted=1)


@router.post("/visitors", responses=documented("unknown_bandit", "rate_limited"))
async def create_visitor(replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller) -> Token:
    """A token for a new anonymous visitor. It needs a browser key, and one of that key's origins."""
    if caller.key is None or BROWSER not in caller.scopes:
        raise Problem("forbidden", "Only a browser key has visitors. POST /keys makes one.")
    replica.allowances.new_visitors.spend(caller.address)
    user_id, expires_at = f"visitor-{secrets.token_hex(12)}", clock.now() + tokens.LONGEST_SECONDS
    return _signed(tokens.Claims(user_id, bandit.state.name, True, expires_at), caller.key)


@router.post("/tokens", responses=documented("unknown_bandit"))
async def create_token(body: TokenBody, replica: ThisReplica, bandit: NamedBandit) -> Token:
    """A token for a user whom your backend has signed in."""
    name, user_id = bandit.state.name, check_id(body.user_id, "user_id", replica.config.limits)
    key = await replica.keyring.find(body.key_id)
    if key is None or BROWSER not in key.scopes or not covers(key.bandits, [name]):
        raise InvalidInput("key_id", f"must be the id of a browser key that opens the bandit {name!r}")
    if body.visitor_token and (visitor := await _visitor_of(body.visitor_token, name, replica)):
        await replica.merge_users(bandit.state.id, visitor, user_id)
    return _signed(tokens.Claims(user_id, name, False, clock.now() + body.expires_in_seconds), key)


async def _visitor_of(token: str, bandit: str, replica: Replica) -> str | None:
    """A page may send anything, and a stale token must not fail a sign-in. So a bad one only merges nothing."""
    try:
        claims = tokens.verify(token, await replica.keyring.find(tokens.key_id_in(token) or ""))
    except Problem:
        return None
    return claims.user_id if claims.is_visitor and claims.bandit == bandit else None


def _signed(claims: tokens.Claims, key: Key) -> Token:
    return Token(user_id=claims.user_id, token=tokens.sign(claims, key), expires_at=claims.expires_at)


def _checked_origins(body: KeyBody) -> list[str]:
    """As a browser sends them."""
    if bool(body.origins) != (BROWSER in body.scopes):
        raise InvalidInput("origins", "belong to the scope `browser`, which needs at least one")
    origins = set()
    for index, given in enumerate(body.origins or ()):
        if not ORIGIN.fullmatch(origin := given.lower().removesuffix("/")):
            raise InvalidInput(f"origins[{index}]", f"must be {AN_ORIGIN}")
        origins.add(found[1] or found[2] if (found := _USUAL_PORT.fullmatch(origin)) else origin)
    return sorted(origins)
