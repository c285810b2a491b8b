"""Two replicas, one of them with two workers, and two trainers: on one SQLite file, or on Postgres and Redis."""

import sqlite3
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import psycopg

from h2n_service.demo.shop import Shop
from harness import PostgresPair, Redis, Server, Trainer, wait_for
from tests.faults import witness

SETTINGS = {"lease_seconds": 2, "database_timeout_seconds": 3}
IMPORTING = "importing"
# A reward is learned at once, or summed when its window ends: the two paths from feedback to label.
BANDITS = {
    "default": {},
    "windowed": {"default_reward": 0, "reward_aggregation": "sum", "reward_window_seconds": 4},
    IMPORTING: {},
}


class _SqliteConnection(sqlite3.Connection):
    def execute(self, statement, values=()):
        """With psycopg's placeholders."""
        return super().execute(statement.replace("%s", "?"), values)


@dataclass
class Cluster:
    servers: PostgresPair | None
    redis: Redis | None
    replicas: list[Server]
    trainers: list[Trainer]
    shop: Shop

    def api(self, bandit):
        return next(replica for replica in self.replicas if replica.running).api(bandit)

    def leader(self):
        return wait_for(lambda: next((each for each in self.trainers if leases(each)), None), "a leading trainer")

    def connect(self, postgres=None):
        """A context manager: a connection to the primary or to that server, which commits each statement."""
        if self.servers:
            return psycopg.connect((postgres or self.servers.primary).url(self.servers.database), autocommit=True)
        file = self.replicas[0].settings["data_dir"] / "h2n.db"
        connection = sqlite3.connect(file, timeout=60, isolation_level=None, factory=_SqliteConnection)
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.execute("PRAGMA foreign_keys = ON")
        return closing(connection)

    def sightings(self, postgres=None):
        with self.connect(postgres) as database:
            return witness.read(database)


def leases(trainer):
    return trainer.metric("h2n_trainer_leases")


@contextmanager
def running_cluster(folder, postgres=None, redis=None):
    with ExitStack() as stack:
        servers = postgres and stack.enter_context(closing(PostgresPair(postgres)))
        settings = SETTINGS | ({"database_url": servers.url, "redis_url": redis.url} if servers else {})
        replicas = [Server(folder, trainer=False, workers=workers, **settings) for workers in (2, 1)]
        trainers = [Trainer(folder, **settings) for _ in range(2)]
        cluster = Cluster(servers, redis, replicas, trainers, Shop())
        # All at once on an empty database, so they also race to migrate it.
        for process in (*replicas, *trainers):
            stack.callback(process.close)
            process.start(wait=False)
        for process in (*replicas, *trainers):
            process.wait_until_ready()
        with cluster.connect() as database:
            witness.install(database)
        for name, bandit_settings in BANDITS.items():
            cluster.api(name).configure(**bandit_settings)
            cluster.api(name).put_items(cluster.shop.items())
            variants = {"a": {"share": 0.5}, "b": {"share": 0.5, "objective": "revenue"}}
            cluster.api(name).call("PUT", "/experiments/test", {"placement": "home", "variants": variants})
        previews = [(replica.api(name), {"preview": True}) for replica in replicas for name in BANDITS]
        wait_for(lambda: all(api.request("POST", "/recommend", body).is_success for api, body in previews), "items")
        yield cluster
