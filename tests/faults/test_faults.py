"""A short run of every fault. `python -m benchmarks.faults` is the long one."""

import time

import orjson
import psycopg

from tests.faults.checker import OF_BANDIT, find_violations
from tests.faults.cluster import running_cluster
from tests.faults.faults import FAULTS, inject
from tests.faults.traffic import running_traffic


def test_no_acknowledged_reward_is_lost_or_learned_twice_and_the_checker_would_see_it(
    tmp_path, own_postgres, own_redis
):
    with running_cluster(tmp_path, own_postgres, own_redis) as cluster:
        with running_traffic(cluster, clients=4, pause_seconds=0.1) as ledger:
            for name in FAULTS:
                inject(name, cluster, ledger)

        assert ledger.retried, "the faults never got in a client's way"
        assert find_violations(cluster, ledger) == {}

        first, second, *_ = (each for each in ledger.feedback if each.bandit == "default" and each.acknowledged)
        plant_double_apply(cluster, first)
        assert set(find_violations(cluster, ledger)) == {"learned twice", "rewards miscounted"}

        delete_row(cluster, "rewards", second)
        assert find_violations(cluster, ledger)["reward lost"] == [(second.round_id, second.slot)]


def delete_row(cluster, table, feedback):
    with psycopg.connect(cluster.database_url) as database:
        statement = f"DELETE FROM {table} WHERE {OF_BANDIT} AND round_id = %s AND slot = %s"
        assert database.execute(statement, [feedback.bandit, feedback.round_id, feedback.slot]).rowcount == 1


def plant_double_apply(cluster, feedback):
    """Makes the real trainer learn a reward again, as it would if a publication forgot what it had covered."""
    delete_row(cluster, "labels", feedback)
    entries = orjson.dumps([[feedback.round_id, time.time(), feedback.slot, feedback.reward]])
    with psycopg.connect(cluster.database_url) as database:
        database.execute(
            "INSERT INTO tasks (bandit_id, due_at, kind, size, entries)"
            " SELECT id, 0, 'rewarded', 1, %s FROM bandits WHERE name = %s",
            [entries, feedback.bandit],
        )
