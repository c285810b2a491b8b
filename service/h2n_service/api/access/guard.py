"""Decides from a request's head whether it may go on, so that a refused body is never read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from re import Pattern
from typing import NamedTuple

from starlette.datastructures import QueryParams
from starlette.routing import Route
from starlette.types import Scope

from h2n_service.api.access import browsers
from h2n_service.api.access.addresses import address_of, is_from_outside
from h2n_service.api.access.callers import CALLER, OWNER, Caller, Credentials
from h2n_service.api.access.scopes import ACROSS_BANDITS, ANYONE, SCOPES, TOKEN
from h2n_service.domain.keys import ADMIN, BROWSER, READ, lists_origin
from h2n_service.errors import Problem
from h2n_service.serving.replica import Replica
from h2n_service.storage.bandits import DEFAULT

Headers = Mapping[bytes, bytes]
_OF_PAGES = frozenset({BROWSER, TOKEN})


class Target(NamedTuple):
    name: str  # such as "GET /items/{id}"
    scopes: frozenset[str]
    bandit: str | None = None  # if the path names it


_NO_ROUTE = Target("This route", frozenset({ADMIN}))


class Guard:
    def __init__(self, replica: Replica, routes: Iterable[Route]) -> None:
        """`routes` are in the order in which the application tries them."""
        self._replica, self._config, self._keyring = replica, replica.config, replica.keyring
        self._credentials = Credentials(replica.config, replica.keyring)
        self._routes: list[tuple[str, Pattern[str], Target]] = [
            (method, route.path_regex, Target(name := f"{method} {route.path_format}", SCOPES[name]))
            for route in routes
            for method in (route.methods or set()) - {"HEAD"}
        ]

    def target(self, method: str, path: str) -> Target:
        for routes_method, pattern, target in self._routes:
            if routes_method == method and (found := pattern.match(path)):
                return target._replace(bandit=found["name"]) if path.startswith("/bandits/") else target
        return _NO_ROUTE

    async def admit(self, scope: Scope, headers: Headers, target: Target) -> Caller:
        sent = headers.get(b"authorization")
        caller = sent and await self._credentials.identify(sent)
        if not caller:
            caller = self._keyless(scope, headers)
        elif caller.key and caller.key.origins:
            caller = caller._replace(address=address_of(scope, self._config.trusted_proxies))
        scope[CALLER] = caller
        if caller.token:
            self._replica.allowances.spend(caller.address, caller.token[:2], 1)
        if caller.address:
            _check_origin(caller, headers.get(b"origin"))
        if target.scopes.isdisjoint(caller.scopes):
            raise Problem("forbidden", _needs(target, caller))
        if caller.bandits is not None and target.name not in ACROSS_BANDITS:
            bandit = target.bandit or QueryParams(scope["query_string"]).get("bandit", DEFAULT)
            if not caller.opens(bandit):
                what = "token" if caller.token else "key"
                raise Problem(
                    "forbidden", f"This {what} does not open the bandit {bandit!r}. Check ?bandit=.", "bandit"
                )
        browsers.check_form(headers, scope["method"])
        return caller

    async def admit_anyone(self, scope: Scope, headers: Headers, target: Target) -> None:
        """For the routes that need no key."""
        if target.name == "GET /metrics" and self._keyring.keys and is_from_outside(scope, headers):
            caller = await self._credentials.identify(headers.get(b"authorization", b""))
            if not caller or caller.bandits is not None or {READ, ADMIN}.isdisjoint(caller.scopes):
                raise Problem("unauthorized", "From outside, /metrics needs a key that may read all bandits.")
        elif not self._credentials.variables and target.name != "GET /h2n.js":
            browsers.check_host(headers, self._config.allowed_hosts)

    async def check_preflight(self, path: str, headers: Headers) -> None:
        target = self.target(headers[b"access-control-request-method"].decode("latin-1"), path)
        if target.scopes.isdisjoint(_OF_PAGES):
            raise Problem("forbidden", "A page on another site may not call this route.")
        if not await self._keyring.has_origin(origin := headers.get(b"origin", b"").decode("latin-1")):
            raise Problem("forbidden", f"No browser key has the origin {origin!r}.", "Origin")

    async def may_read(self, scope: Scope, origin: bytes, status: int) -> bool:
        """Whether a page gets to see the answer. It must see a 401, to know that it needs a new token."""
        if (caller := scope.get(CALLER)) is not None:
            return caller.key is not None and lists_origin(caller.key.origins, origin.decode("latin-1"))
        return status in (204, 401) and await self._keyring.has_origin(origin.decode("latin-1"))

    def _keyless(self, scope: Scope, headers: Headers) -> Caller:
        if self._credentials.variables:
            raise Problem("unauthorized", "Send the key in the header Authorization: Bearer KEY.")
        is_listed = browsers.check_host(headers, self._config.allowed_hosts)
        browsers.check_site(headers, scope["method"])
        # Whoever stores a key, and puts a proxy before the server, does not mean it to be open to all.
        if self._keyring.keys and not is_listed and is_from_outside(scope, headers):
            raise Problem("unauthorized", "This server has stored keys, so a call through a proxy needs one.")
        return OWNER


def _check_origin(caller: Caller, origin: bytes | None) -> None:
    """An app that holds a token sends none."""
    if origin is None and caller.token:
        return
    if not (caller.key and origin and lists_origin(caller.key.origins, origin.decode("latin-1"))):
        sent = f"{origin.decode('latin-1')!r} is not among them" if origin else "the request has no Origin header"
        raise Problem("forbidden", f"A browser key works only from its origins, and {sent}.", "Origin")


def _needs(target: Target, caller: Caller) -> str:
    scopes = " or ".join(sorted(target.scopes - {ANYONE, TOKEN}, reverse=True))
    held = "is a token" if caller.token else f"has {' and '.join(caller.scopes)}"
    return f"{target.name} needs a key with the scope {scopes}, such as H2N_ADMIN_KEY. This one {held}."
