"""A process that answers requests: the whole server, or one of a supervisor's workers."""

from __future__ import annotations

import asyncio
import logging
import math
import signal
import socket
from collections.abc import Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, cast

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from h2n.errors import H2NError
from h2n_service.api.app import create_app
from h2n_service.config import Config
from h2n_service.process import STOP_SIGNALS, leave, shorten_pauses, start_torch
from h2n_service.server.channel import Channel, readable
from h2n_service.server.connections import Connection, Watch
from h2n_service.server.totals import Report, own_report
from h2n_service.serving.replica import Replica
from h2n_service.serving.siblings import Siblings
from h2n_service.storage.cache import Cache
from h2n_service.storage.database import Database

log = logging.getLogger(__package__)

BACKLOG = 2048  # connections that wait to be accepted


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    # The runner is not closed, as that would wait for threads which a dead database may hold for ever.
    asyncio.Runner(loop_factory=auto_loop_factory()).run(main)


def announce(bound: socket.socket, **details: object) -> None:
    bound.listen(BACKLOG)
    host, port = bound.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info("Serving on %s (see /docs and /dashboard)", url, extra=details)


async def serve_alone(config: Config, database: Database, cache: Cache, bound: socket.socket) -> None:
    device = start_torch(config)
    replica = Replica(config, database, cache, device)
    await replica.start()
    server = _HttpServer(replica)
    for number in STOP_SIGNALS:
        signal.signal(number, server.handle_exit)
    announce(bound, database=database.name, device=str(device))
    await server.serve([bound])
    await replica.close()


class Worker(Siblings):
    """Serves the connections that arrive on `handovers`. It drains when the supervisor shuts that, or ends."""

    _channel: Channel

    def __init__(self, config: Config, database: Database, cache: Cache) -> None:
        self._config, self._database, self._cache = config, database, cache
        self._replica: Replica | None = None  # once it is loaded

    async def run(self, messages: socket.socket, handovers: socket.socket) -> None:
        self._channel = await Channel.open(messages)
        listening = asyncio.create_task(self._channel.listen({"report": self._report, "do": self._do}))
        listening.add_done_callback(lambda _: self._replica or leave(0))
        try:
            device = start_torch(self._config)
            replica = Replica(self._config, self._database, self._cache, device, self)
            await replica.start()
            self._replica = replica
            # A change that a sibling acknowledged during the load was not passed on to this one.
            await replica.adopt_everything()
        except H2NError as error:
            await self._channel.ask("failed", str(error))
            leave(1)
        server = _HttpServer(replica)
        taking = asyncio.create_task(self._take_connections(server, handovers, str(device)))
        await server.serve([])
        await replica.close()
        await taking

    async def ask(self, action: str, *arguments: object) -> list[Any]:
        return await self._channel.ask("others", action, *arguments) or []

    async def metrics(self) -> bytes:
        text: str | None = await self._channel.ask("metrics")
        if text is None:
            raise ConnectionAbortedError  # this worker's share would read as a fall of every counter
        return text.encode()

    async def _take_connections(self, server: _HttpServer, handovers: socket.socket, device: str) -> None:
        loop = asyncio.get_running_loop()
        handovers.setblocking(False)
        try:
            await self._channel.ask("ready", device)
            while True:
                try:
                    mark, descriptors, _, _ = socket.recv_fds(handovers, 1, 1)
                except BlockingIOError:
                    await readable(handovers)
                    continue
                except ConnectionResetError:  # the supervisor was killed
                    return
                if not mark:
                    return
                with suppress(OSError):
                    handovers.send(mark)  # the supervisor can now close its copy
                for descriptor in descriptors:  # none, if this process is out of them
                    with suppress(OSError):
                        await loop.connect_accepted_socket(server.new_protocol, socket.socket(fileno=descriptor))
        finally:
            server.should_exit = True

    async def _report(self) -> Report:
        if self._replica:
            self._replica.update_gauges()
        return own_report()

    async def _do(self, action: str, *arguments: object) -> Any:
        with suppress(H2NError):  # such as an outage, after which the poll catches up
            return self._replica and await getattr(self._replica, action)(*arguments)
        return None


class _HttpServer(uvicorn.Server):
    def __init__(self, replica: Replica) -> None:
        config = uvicorn.Config(
            create_app(replica),
            http=cast(type[asyncio.Protocol], self.new_protocol),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=replica.config.keep_alive_seconds,
            timeout_graceful_shutdown=math.ceil(replica.config.drain_seconds),
        )
        config.load()
        super().__init__(config)
        self._watch = Watch(replica.config, self.server_state.connections)
        shorten_pauses()

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Uvicorn would raise the signal again once it has drained, and so cut the rest of the shutdown short."""
        return nullcontext()

    def new_protocol(self, **_: object) -> asyncio.Protocol:
        return Connection(self._watch, config=self.config, server_state=self.server_state, app_state={})
