"""The outermost layer: keys, load shedding and metrics for every request, and a shortcut for the hot routes."""

from __future__ import annotations

import hmac
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel, SecretStr
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from h2n_service import metrics
from h2n_service.api import browsers
from h2n_service.api.bodies import Bodies
from h2n_service.api.parsing import DOCUMENT, HeavyParser, is_heavy, validated
from h2n_service.api.problems import problem_response, refuse_unknown_parameters
from h2n_service.codec import dumps
from h2n_service.config import MIB
from h2n_service.errors import Overloaded, Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage.bandits import DEFAULT

_PUBLIC = frozenset({"/", "/healthz", "/readyz", "/metrics", "/docs", "/openapi.json", "/dashboard"})
_PUBLIC_FOLDERS = "/dashboard/", "/docs/"
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_JSON = (b"content-type", b"application/json")

Endpoint = Callable[[Any, Replica, ServedBandit], Awaitable[Any]]


class HotRoute(NamedTuple):
    """A POST route that is called directly. FastAPI documents it, but its routing would cost more than the work."""

    body: type[BaseModel]
    endpoint: Endpoint
    longest_body: float = math.inf  # a longer one is a bulk write, and goes FastAPI's way
    heavy: Endpoint | None = None  # in place of `endpoint`, for a heavy body


class Gate:
    """A request holds a place only from its last byte until its answer is made, so no client sets the pace."""

    def __init__(self, app: ASGIApp, replica: Replica, hot: Mapping[str, HotRoute]) -> None:
        self._app, self._replica, self._hot, self._config = app, replica, hot, replica.config
        self._client_key, self._admin_key = _encoded(self._config.api_key), _encoded(self._config.admin_key)
        self._has_keys = bool(self._client_key or self._admin_key)
        self._bodies, self._heavy = Bodies(self._config), HeavyParser(self._config)
        self._working = 0
        metrics.PENDING_REQUESTS.set_function(lambda: self._working + self._bodies.arriving)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, method = time.perf_counter(), scope["path"], scope["method"]
        hot = self._hot.get(path) if method == "POST" else None
        if method == "HEAD":
            scope = {**scope, "method": "GET"}  # the server keeps its own, and so leaves the body out
        try:
            headers = dict(scope["headers"])
            if not self._has_keys:
                browsers.check_host(headers, self._config.allowed_hosts)
            if path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS):
                answer = await self._forward(scope, b"", receive)
                answer[0]["headers"] = [*answer[0]["headers"], browsers.NO_FRAMES]
            else:
                answer = await self._admit(scope, headers, receive, hot)
        except ConnectionAbortedError:
            return
        except Exception as error:
            response = problem_response(error.with_traceback(None) if isinstance(error, Problem) else error)
            answer = _messages(response.status_code, response.raw_headers, bytes(response.body))
        for message in answer:
            await send(message)
        route = path if hot else getattr(scope.get("route"), "path_format", "other")
        count, observe = _instruments(route, method if method in _METHODS else "other", answer[0]["status"])
        count()
        observe(time.perf_counter() - started)

    async def _admit(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, hot: HotRoute | None
    ) -> list[Message]:
        places, length = self._config.max_pending_requests, int(headers.get(b"content-length", 0))
        if self._has_keys:
            self._check_key(headers.get(b"authorization", b""), hot is not None or _is_for_clients(scope))
        else:
            browsers.check_site(headers, scope["method"])
        browsers.check_form(headers, scope["method"])
        self._bodies.check_size(length)
        if self._working >= places:
            raise Overloaded
        body = await self._bodies.read(receive, length, headers.get(b"content-encoding"))
        self._working += 1
        try:
            if self._working > places:
                raise Overloaded
            if hot is None or len(body) > hot.longest_body:
                if len(body) > MIB // 8 or is_heavy(body):  # FastAPI's parser is the slowest
                    scope[DOCUMENT] = await self._heavy.parse(body)
                return await self._forward(scope, body, receive)
            query = scope["query_string"]
            bandit = await self._replica.find(_bandit_name(query) if query else DEFAULT)
            if is_heavy(body):
                endpoint, fields = hot.heavy or hot.endpoint, hot.body.model_validate(await self._heavy.parse(body))
            else:
                endpoint, fields = hot.endpoint, validated(hot.body, body)
            answer = dumps(await endpoint(fields, self._replica, bandit))
            return _messages(200, [_JSON, (b"content-length", b"%d" % len(answer))], answer)
        finally:
            self._working -= 1
            self._bodies.release(body)
            scope.pop(DOCUMENT, None)  # an idle connection keeps its last scope

    async def _forward(self, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
        """Every body is JSON, also when `curl -d` calls it a form."""
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"content-type"] + [_JSON]
        unread: list[Message] = [{"type": "http.request", "body": body}]
        answer: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def keep(message: Message) -> None:
            answer.append(message)

        try:
            await self._app(scope, replay, keep)
        except Exception:
            if not answer:  # otherwise it was answered and logged, and Starlette merely raises it again
                raise
        return answer

    def _check_key(self, header: bytes, client_route: bool) -> None:
        scheme, _, key = header.partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if self._admin_key and hmac.compare_digest(key, self._admin_key):
            return
        if not (self._client_key and hmac.compare_digest(key, self._client_key)):
            raise Problem("unauthorized", "Send the key in the header Authorization: Bearer KEY.")
        if not client_route:
            raise Problem("forbidden", "This route needs the admin key, which the server reads from H2N_ADMIN_KEY.")


def _messages(status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> list[Message]:
    start = {"type": "http.response.start", "status": status, "headers": headers}
    return [start, {"type": "http.response.body", "body": body}]


def _bandit_name(query: bytes) -> str:
    parameters = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    refuse_unknown_parameters(parameters, "bandit")
    return parameters.get("bandit", DEFAULT)


def _is_for_clients(scope: Scope) -> bool:
    """Beside the hot routes."""
    path: str = scope["path"]
    is_impressions = path.startswith("/rounds/") and path.endswith("/impressions")
    return scope["method"] == "POST" and (is_impressions or path in ("/recommend/batch", "/users/merge"))


def _encoded(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


@cache
def _instruments(route: str, method: str, status: int) -> tuple[Callable[[], None], Callable[[float], None]]:
    return metrics.REQUESTS.labels(route, method, status).inc, metrics.REQUEST_SECONDS.labels(route).observe
