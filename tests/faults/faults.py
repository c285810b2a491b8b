"""The faults. Each breaks one part, sees traffic go on without it, and mends it."""

import time
from contextlib import contextmanager
from functools import partial

from tests.faults.cluster import BANDITS, leases
from tests.support import wait_for


def _more(events, what, count=30):
    target = len(events) + count
    wait_for(lambda: len(events) >= target, what)


def _learning_goes_on(cluster):
    def learned():
        response = cluster.api("default").request("GET", "/stats")
        return response.is_success and response.json()["learned"]

    before = wait_for(learned, "/stats", interval=0.2)
    wait_for(lambda: learned() > before, "learning to go on", interval=0.2)


def _take_over(cluster, old_leader):
    (standby,) = (trainer for trainer in cluster.trainers if trainer is not old_leader)
    wait_for(lambda: leases(standby) == len(BANDITS), "the standby to take over", interval=0.2)
    _learning_goes_on(cluster)


def _end_replica(number, how, cluster, ledger):
    replica = cluster.replicas[number]
    getattr(replica, how)()
    _more(ledger.acknowledged, "rewards through the other replica")
    replica.start()


def _kill_leader(cluster, ledger):
    leader = cluster.leader()
    leader.kill()
    _take_over(cluster, leader)
    leader.start()


def _pause_leader(cluster, ledger):
    leader = cluster.leader()
    leader.pause()
    _take_over(cluster, leader)
    leader.resume()
    wait_for(lambda: leases(leader) == 0, "the woken trainer to stand down", interval=0.2)


def _wipe_redis(cluster, ledger):
    cluster.redis.wipe()
    with cluster.redis.client() as client:
        wait_for(client.dbsize, "the cache to refill")


@contextmanager
def _broken(store, how):
    getattr(store, how)()
    yield
    store.resume() if how == "pause" else store.start()


def _break_redis(how, cluster, ledger):
    with _broken(cluster.redis, how):
        _more(ledger.acknowledged, "rewards without Redis")
        _learning_goes_on(cluster)


def _break_postgres(how, cluster, ledger):
    began = time.monotonic()
    with _broken(cluster.postgres, how):
        _more(ledger.served, "recommendations without Postgres")
    for replica in cluster.replicas:
        wait_for(partial(_has_caught_up, replica), "the backlog to be written", interval=0.2)
    ledger.database_outages.append((began, time.monotonic()))


def _has_caught_up(replica):
    return replica.metric("h2n_database_up") and not replica.metric("h2n_backlog_rounds")


FAULTS = {
    "kill -9 the first replica": partial(_end_replica, 0, "kill"),
    "kill -9 the leading trainer": _kill_leader,
    "wipe Redis": _wipe_redis,
    "restart Postgres": partial(_break_postgres, "stop"),
    "pause the leading trainer": _pause_leader,
    "kill -9 the second replica": partial(_end_replica, 1, "kill"),
    "stop Redis": partial(_break_redis, "kill"),
    "crash Postgres": partial(_break_postgres, "kill"),
    "SIGTERM a replica": partial(_end_replica, 0, "stop"),
    "pause Redis": partial(_break_redis, "pause"),
    "pause Postgres": partial(_break_postgres, "pause"),
}


def inject(name, cluster, ledger):
    FAULTS[name](cluster, ledger)
    _more(ledger.acknowledged, f"rewards after: {name}")
    _learning_goes_on(cluster)
