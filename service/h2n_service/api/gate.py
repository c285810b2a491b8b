"""The outermost layer: keys, load shedding and metrics for every request, and a shortcut for the hot routes."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from h2n_service import metrics
from h2n_service.api.access import browsers, pages
from h2n_service.api.access.callers import Caller
from h2n_service.api.access.guard import Guard, Target
from h2n_service.api.access.scopes import ANYONE
from h2n_service.api.bodies import Bodies, check_size
from h2n_service.api.parsing import is_heavy, read_aside, validated
from h2n_service.api.problems import problem_response, refuse_unknown_parameters
from h2n_service.codec import dumps
from h2n_service.errors import Overloaded, Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage.bandits import DEFAULT

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_JSON = (b"content-type", b"application/json")

Endpoint = Callable[[Any, Replica, ServedBandit, Caller], Awaitable[Any]]


class HotRoute(NamedTuple):
    """A POST route that is called directly. FastAPI documents it, but its routing would cost more than the work."""

    body: type[BaseModel]
    endpoint: Endpoint
    is_bulk: Callable[[bytes], bool] = lambda _: False  # then it goes FastAPI's way
    heavy: Endpoint | None = None  # in place of `endpoint`, for a heavy body


class Gate:
    """A request holds a place only from its last byte until its answer is made, so no client sets the pace."""

    def __init__(self, app: ASGIApp, replica: Replica, guard: Guard, hot: Mapping[str, HotRoute]) -> None:
        self._app, self._replica, self._hot, self._config = app, replica, hot, replica.config
        self._guard, self._hot_targets = guard, {path: guard.target("POST", path) for path in hot}
        self._bodies = Bodies(self._config)
        self._working = 0
        metrics.PENDING_REQUESTS.set_function(lambda: self._working + self._bodies.arriving)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, method = time.perf_counter(), scope["path"], scope["method"]
        hot = self._hot.get(path) if method == "POST" else None
        if method == "HEAD":
            scope = {**scope, "method": "GET"}  # the server keeps its own, and so leaves the body out
        headers = dict(scope["headers"])
        try:
            target = self._hot_targets[path] if hot else self._guard.target(scope["method"], path)
            if method == "OPTIONS" and b"access-control-request-method" in headers:
                await self._guard.check_preflight(path, headers)
                answer = _messages(204, browsers.PREFLIGHT, b"")
            elif ANYONE in target.scopes:
                await self._guard.admit_anyone(scope, headers, target)
                answer = await self._forward(scope, b"", receive)
                answer[0]["headers"] = [*answer[0]["headers"], browsers.NO_FRAMES]
            else:
                answer = await self._admit(scope, headers, receive, target, hot)
        except ConnectionAbortedError:
            return
        except Exception as error:
            response = problem_response(error.with_traceback(None) if isinstance(error, Problem) else error)
            answer = _messages(response.status_code, response.raw_headers, bytes(response.body))
        if (origin := headers.get(b"origin")) and await self._guard.may_read(scope, origin, answer[0]["status"]):
            answer[0]["headers"] = [*answer[0]["headers"], *browsers.readable_from(origin)]
        for message in answer:
            await send(message)
        route = path if hot else getattr(scope.get("route"), "path_format", "other")
        count, observe = _instruments(route, method if method in _METHODS else "other", answer[0]["status"])
        count()
        observe(time.perf_counter() - started)

    async def _admit(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, target: Target, hot: HotRoute | None
    ) -> list[Message]:
        places, length = self._config.max_pending_requests, int(headers.get(b"content-length", 0))
        caller = await self._guard.admit(scope, headers, target)
        limit = min(self._config.max_body_bytes, pages.LONGEST_BODY if caller.address else math.inf)
        check_size(length, limit)
        if self._working >= places:
            raise Overloaded
        body = await self._bodies.read(receive, length, limit, headers.get(b"content-encoding"))
        self._working += 1
        try:
            if self._working > places:
                raise Overloaded
            if hot is None or hot.is_bulk(body):
                return await self._forward(scope, body, receive)
            query = scope["query_string"]
            bandit = await self._replica.find(_bandit_name(query) if query else DEFAULT)
            if is_heavy(body):
                endpoint = hot.heavy or hot.endpoint
                fields = hot.body.model_validate(await read_aside(body, self._config))
            else:
                endpoint, fields = hot.endpoint, validated(hot.body, body)
            answer = dumps(await endpoint(fields, self._replica, bandit, caller))
            return _messages(200, [_JSON, (b"content-length", b"%d" % len(answer))], answer)
        finally:
            self._working -= 1
            self._bodies.release(body)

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


def _messages(status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> list[Message]:
    start = {"type": "http.response.start", "status": status, "headers": headers}
    return [start, {"type": "http.response.body", "body": body}]


def _bandit_name(query: bytes) -> str:
    parameters = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    refuse_unknown_parameters(parameters, "bandit")
    return parameters.get("bandit", DEFAULT)


@cache
def _instruments(route: str, method: str, status: int) -> tuple[Callable[[], None], Callable[[float], None]]:
    return metrics.REQUESTS.labels(route, method, status).inc, metrics.REQUEST_SECONDS.labels(route).observe
