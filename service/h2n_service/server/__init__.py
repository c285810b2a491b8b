"""`h2n serve`: check the set-up, migrate, load, serve, and drain."""

from __future__ import annotations

import ipaddress
import logging
import os
from contextlib import closing, nullcontext
from functools import partial
from typing import NoReturn

from h2n_service.config import Config
from h2n_service.errors import StartupError
from h2n_service.logs import configure_logging
from h2n_service.process import leave, listen, run_in_child, shorten_pauses
from h2n_service.storage.cache import open_cache
from h2n_service.storage.database import Database, hold_database, migrate_when_up
from h2n_service.storage.history_cache import void_all
from h2n_service.training.process import child_trainer

log = logging.getLogger(__name__)


def run_server(config: Config, host: str, port: int, workers: int, with_trainer: bool, no_auth: bool) -> NoReturn:
    configure_logging(config)
    if workers > 1 and not hasattr(os, "fork"):
        raise StartupError("--workers needs a system that can fork, such as Linux; run several servers instead")
    with closing(listen(host, port)) as bound:
        if not (
            ipaddress.ip_address(bound.getsockname()[0]).is_loopback or config.api_key or config.admin_key or no_auth
        ):
            raise StartupError(
                f"{host} is reachable from other machines: set H2N_ADMIN_KEY and H2N_API_KEY, or pass --no-auth"
            )
        if config.api_key and not config.admin_key:
            log.warning("H2N_ADMIN_KEY is not set, so nobody can use the admin routes")
        hosts = ("*",) if no_auth else (*config.allowed_hosts, host.lower())
        config = config.model_copy(update={"allowed_hosts": hosts})
        with hold_database(config) as database, closing(open_cache(config, database.folder)) as cache:
            if workers > 1:  # on macOS, a child crashes if it was forked after libpq had connected
                run_in_child(partial(_prepare, config, database), closing=[bound])
            else:
                _prepare(config, database)
            # Children are forked once torch is imported, which spares each of them seconds and most of its memory.
            # Until then there must be no thread, no open connection and no use of CUDA, as none survives a fork.
            from h2n_service.server import supervisor, worker

            shorten_pauses()
            if workers > 1:
                supervisor.Supervisor(config, database, cache, bound).run(workers, with_trainer)
            else:
                with child_trainer(config, bound) if with_trainer else nullcontext():
                    worker.run_loop(worker.serve_alone(config, database, cache, bound))
    log.info("Drained and stopped")
    leave(0)


def _prepare(config: Config, database: Database) -> None:
    with closing(database):
        migrate_when_up(database)
        if config.redis_url:  # the database may have been restored from a backup that is older than what Redis holds
            database.write(void_all)
