"""What Uvicorn leaves unbounded: the time and size of a request's head and trailers, unread answers, and the
connections. Also requests with an Upgrade header, whose bodies it would drop."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from http import HTTPStatus
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from h2n_service import metrics
from h2n_service.api.problems import MEDIA_TYPE, problem_document
from h2n_service.codec import dumps
from h2n_service.config import Config
from h2n_service.errors import Problem

log = logging.getLogger(__package__)

_MOST_HEAD_BYTES = 64 * 1024
_PIECE = 16 * 1024  # a head is measured to within this
_CHUNK_FRAMING = 20  # a chunk's size and two line breaks, which count as body
_OTHER_DESCRIPTORS = 200  # for the stores, and for a burst of connections that are not yet counted


class Connection(HttpToolsProtocol):
    """It is looked at once a second, so a request pays for no timer."""

    since = 0.0  # when what it is now doing was first noticed
    _noticed: tuple[object, object] = None, (True, 0)  # the request, and how far its answer was
    _measured: object = None
    _head_bytes = 0  # all of the measured request but its body, so also its trailers and chunk extensions
    _body_bytes = 0  # in the piece that is being parsed

    def __init__(self, watch: Watch, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._watch = watch

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.since = time.monotonic()
        self._watch.make_room()

    def data_received(self, data: bytes) -> None:
        if len(data) > _PIECE:
            for start in range(0, len(data), _PIECE):
                if not self.transport.is_closing():
                    self.data_received(data[start : start + _PIECE])
            return
        self._unset_keepalive_if_required()
        self._body_bytes = 0
        self._parse(data)
        if self._measured is not self.scope:
            self._measured, self._head_bytes = self.scope, 0
        if len(data) > self._body_bytes:
            self._head_bytes += len(data) - self._body_bytes
        if self._head_bytes >= _MOST_HEAD_BYTES:
            detail = f"The limit is {_MOST_HEAD_BYTES:,} bytes, with any trailers and chunk extensions."
            self._refuse(Problem("head_too_large", detail), "head")

    def eof_received(self) -> None:
        if self.cycle and self.cycle.more_body and not self.cycle.response_complete:
            self._refuse(Problem("malformed_request", "The connection ended before the body did."), "malformed")

    def on_body(self, body: bytes) -> None:
        self._body_bytes += len(body)
        super().on_body(body)

    def on_chunk_header(self) -> None:
        self._body_bytes += _CHUNK_FRAMING
        self.headers = []  # or Uvicorn would add the trailers to the request's headers

    @property
    def waits_for_client(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body or self.flow.write_paused

    def end_if_overdue(self, config: Config, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        progress = self.cycle is None or self.cycle.response_complete, unsent
        if self.scope is not self._noticed[0] or progress != self._noticed[1]:
            self._noticed, self.since = (self.scope, progress), now
        waited, patience = now - self.since, config.request_timeout_seconds
        if unsent:
            if waited >= patience:
                self.drop("unread")
        elif self.cycle is None or self.cycle.response_complete:
            if self._is_in_head():
                if waited >= patience:
                    self._refuse(Problem("request_timeout", f"Send the headers within {patience:g} seconds."), "head")
            # Uvicorn's timer does not start before the first answer, and any byte stops it, as of a refused body.
            elif waited > config.keep_alive_seconds:
                self.transport.close()

    def drop(self, reason: str) -> None:
        metrics.CONNECTIONS_DROPPED.labels(reason).inc()
        self.connections.discard(self)
        self.transport.abort()

    def _parse(self, data: bytes) -> None:
        """The parser takes what follows an Upgrade request's head for another protocol. H2N never upgrades, so a new
        parser gets the request again without that header."""
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserError as error:
                return self._refuse(Problem("malformed_request", f"It cannot be parsed: {error}."), "malformed")
            except HttpParserUpgrade as upgrade:
                method, version = self.parser.get_method(), self.parser.get_http_version().encode()
                if method == b"CONNECT":
                    return self._refuse(Problem("malformed_request", "H2N is not a proxy."), "malformed")
                headers = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
                data = b"%s %s HTTP/%s\r\n%s\r\n%s" % (method, self.url, version, headers, data[upgrade.args[0] :])
                self.parser = HttpRequestParser(self)

    def _should_upgrade(self) -> bool:
        """Uvicorn asks this only about an Upgrade request, and then leaves it to `_parse`."""
        return True

    def _is_in_head(self) -> bool:
        return self.scope is not (self.cycle and self.cycle.scope)

    def _refuse(self, problem: Problem, reason: str) -> None:
        if self.transport.is_closing():
            return
        metrics.CONNECTIONS_DROPPED.labels(reason).inc()
        if self._withdraw_request():
            body, status = dumps(problem_document(problem)), HTTPStatus(problem.status)
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: {MEDIA_TYPE}\r\nconnection: close\r\n"
            self.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        self.transport.close()

    def _withdraw_request(self) -> bool:
        """Keeps the application from reading it. Says whether a refusal can follow, and not pass for the answer to a
        request that has had one or is being carried out."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return self._is_in_head()
        cycle.disconnected = True
        is_unread = cycle.more_body or cycle.message_event.is_set()
        return is_unread and not cycle.response_started and not self.pipeline


class Watch:
    """Over one worker's connections."""

    def __init__(self, config: Config, connections: set[Any]) -> None:
        self._config, self._connections = config, connections
        self._most = _claim_descriptors(config.max_connections)
        self._end_overdue()

    def make_room(self) -> None:
        """The longest waiting go, several at once so that a flood is not sorted for each of its connections."""
        if (excess := len(self._connections) - self._most) > 0:
            waiting = sorted((each for each in self._connections if each.waits_for_client), key=lambda each: each.since)
            for connection in waiting[: excess + self._most // 32]:
                connection.drop("crowded")

    def _end_overdue(self) -> None:
        asyncio.get_running_loop().call_later(1, self._end_overdue)
        now = time.monotonic()
        for connection in list(self._connections):
            connection.end_if_overdue(self._config, now)


def _claim_descriptors(connections: int) -> int:
    """How many of those connections the process can hold. The usual soft limit of 1,024 is raised as needed."""
    if sys.platform == "win32":
        return connections
    import resource

    wanted = connections + _OTHER_DESCRIPTORS
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, allowed = (wanted if limit == resource.RLIM_INFINITY else min(limit, wanted) for limit in limits)
    if soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, limits[1]))
    if allowed < wanted:
        connections = max(allowed - _OTHER_DESCRIPTORS, allowed // 2)
        log.warning("The limit on open files is below H2N_MAX_CONNECTIONS", extra={"connections": connections})
    return connections
