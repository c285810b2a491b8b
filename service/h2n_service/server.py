"""`h2n serve`: check the set-up, migrate, load, serve, and drain."""

from __future__ import annotations

import asyncio
import ipaddress
import logging
import math
import signal
import socket
from contextlib import closing, nullcontext
from typing import NoReturn

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.logs import configure_logging
from h2n_service.process import leave, listen, settle_memory, start_torch
from h2n_service.storage.cache import Cache, open_cache
from h2n_service.storage.database import Database, open_database
from h2n_service.training.process import child_trainer

log = logging.getLogger(__name__)


def run_server(config: Config, host: str, port: int, with_trainer: bool, no_auth: bool) -> NoReturn:
    configure_logging(config)
    with closing(listen(host, port)) as bound:
        if not (
            ipaddress.ip_address(bound.getsockname()[0]).is_loopback or config.api_key or config.admin_key or no_auth
        ):
            raise StartupError(
                f"{host} is reachable from other machines: set H2N_ADMIN_KEY and H2N_API_KEY, or pass --no-auth"
            )
        if config.api_key and not config.admin_key:
            log.warning("H2N_ADMIN_KEY is not set, so nobody can use the admin routes")
        with (
            closing(open_cache(config)) as cache,
            open_database(config) as database,
            child_trainer(config) if with_trainer else nullcontext(),
        ):
            # The runner is not closed, as that would wait for threads which a dead database may hold for ever.
            asyncio.Runner(loop_factory=auto_loop_factory()).run(_serve(config, database, cache, bound))
    leave(0)


async def _serve(config: Config, database: Database, cache: Cache, bound: socket.socket) -> None:
    device = start_torch(config)
    from h2n_service.api.app import create_app
    from h2n_service.serving.replica import Replica

    settle_memory()
    replica = Replica(config, database, cache, device)
    await replica.start()
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(replica),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than proxies keep idle connections, so they never reuse a closed one
            timeout_graceful_shutdown=math.ceil(config.drain_seconds),
        )
    )
    settle_memory()
    # Uvicorn drains on either signal and then raises it again, which must not cut the rest of the shutdown short.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    bound.listen()
    host, port = bound.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info("Serving on %s (see /docs and /dashboard)", url, extra={"database": database.name, "device": str(device)})
    await server.serve([bound])
    await replica.close()
    log.info("Drained and stopped")
