"""The faults. Each breaks one part, sees traffic go on without it, and mends it."""

import os
import signal
import time
from contextlib import contextmanager
from functools import partial

from harness import Postgres, wait_for
from tests.faults.cluster import BANDITS, leases
from tests.faults.visitors import EVENTS, REWARD, ROUND

STAGED_KINDS = "items", "events", "log", "merge", "erasure"


def _more(ledger, route, what, count=15):
    target = ledger.acknowledged.count(route) + count
    wait_for(lambda: ledger.acknowledged.count(route) >= target, what)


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
    _more(ledger, REWARD, "rewards through the other replica")
    replica.start()


def _cut_staged_write(kind, cluster, ledger):
    """Kills a replica while a write of that kind is half done, until the write was its own."""
    replica, unfinished = cluster.replicas[1], 'SELECT id, "left" FROM staged_writes WHERE "left" > 0 AND kind = %s'
    with cluster.connect() as database:

        def look():
            return set(database.execute(unfinished, [kind]).fetchall())

        is_cut = False
        while not is_cut:
            ledger.wants_bulk = True
            wait_for(look, f"a staged write of {kind}", 300, 0.002)
            replica.kill()
            ledger.wants_bulk, at_the_kill = False, look()
            time.sleep(0.02)
            is_cut = bool(at_the_kill & look())
            replica.start()


def _kill_worker(cluster, ledger):
    replica = cluster.replicas[0]
    worker = replica.children()[0]
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: len(set(replica.children()) - {worker}) == replica.workers, "a new worker", interval=0.2)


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
    # It stands down, and may be given its share again a moment later.
    wait_for(lambda: sum(map(leases, cluster.trainers)) == len(BANDITS), "one leader for each bandit", interval=0.2)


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
        _more(ledger, REWARD, "rewards without Redis")
        _learning_goes_on(cluster)


def _fill_redis(cluster, ledger):
    with cluster.redis.full():
        _more(ledger, EVENTS, "events while Redis is full")


def _break_postgres(how, cluster, ledger):
    with _broken(cluster.servers.primary, how):
        _more(ledger, ROUND, "recommendations without Postgres", 5)
    _catch_up(cluster)


def _fail_over(end, cluster, ledger):
    """To a synchronous standby, so nothing may be lost."""
    servers = cluster.servers
    servers.add_standby(synchronous=True)
    end(servers.primary)
    _more(ledger, ROUND, "recommendations without Postgres", 5)
    servers.promote()
    _more(ledger, REWARD, "rewards on the new primary")
    _catch_up(cluster)
    servers.spare.kill()


def _turn_read_only(postgres):
    postgres.set("default_transaction_read_only", "on")


def _fail_over_behind(cluster, ledger):
    """The old primary comes back read-only. What it has and the standby lacks, and only that, is sent again."""
    servers, api = cluster.servers, cluster.api("default")
    servers.add_standby()
    servers.spare.fall_behind()
    lost_item, new_item = (f"{name}-{len(ledger.acknowledged)}" for name in ("lost", "new"))
    api.put_items([lost_item])
    _more(ledger, REWARD, "rewards that the standby misses", 50)
    _learning_goes_on(cluster)
    servers.primary.kill()
    servers.primary.start_read_only()
    _turn_read_only(servers.spare)
    servers.promote()
    missed = cluster.sightings(servers.spare) - cluster.sightings()
    ledger.send_again(missed)
    servers.primary.set("default_transaction_read_only", "off")
    _catch_up(cluster)
    # A backlog may have held a round whose commit was in doubt.
    rounds = {each.key for each in missed if each.table == "rounds"}
    ledger.gone_rounds |= rounds - {each.key for each in cluster.sightings()}

    api.put_items([new_item])
    for replica in cluster.replicas:
        ids = partial(replica.api().ids, only=[lost_item, new_item], k=2)
        wait_for(lambda ids=ids: ids() == [new_item], "the new primary's catalogue")


def _catch_up(cluster):
    def has_caught_up(replica):
        return replica.metric("h2n_database_up") and not replica.metric("h2n_backlog_rounds")

    wait_for(lambda: all(map(has_caught_up, cluster.replicas)), "the backlogs to be written", interval=0.2)


# On either back end. A trainer that is paused would keep SQLite's one write lock.
PROCESS_FAULTS = {
    "kill -9 a replica": partial(_end_replica, 1, "kill"),
    "kill -9 a supervisor": partial(_end_replica, 0, "kill"),
    "kill -9 a worker": _kill_worker,
    "SIGTERM a replica": partial(_end_replica, 0, "stop"),
    "kill -9 the leading trainer": _kill_leader,
    **{f"cut a staged write: {kind}": partial(_cut_staged_write, kind) for kind in STAGED_KINDS},
}
FAULTS = PROCESS_FAULTS | {
    "pause the leading trainer": _pause_leader,
    "wipe Redis": _wipe_redis,
    "stop Redis": partial(_break_redis, "kill"),
    "pause Redis": partial(_break_redis, "pause"),
    "fill Redis": _fill_redis,
    "restart Postgres": partial(_break_postgres, "stop"),
    "crash Postgres": partial(_break_postgres, "kill"),
    "pause Postgres": partial(_break_postgres, "pause"),
    "fail over from a crashed primary": partial(_fail_over, Postgres.kill),
    "fail over from a frozen primary": partial(_fail_over, Postgres.pause),
    "fail over from a read-only primary": partial(_fail_over, _turn_read_only),
    "fail over to a standby that is behind": _fail_over_behind,
}


def inject(name, cluster, ledger):
    FAULTS[name](cluster, ledger)
    _more(ledger, REWARD, f"rewards after: {name}")
    _learning_goes_on(cluster)
