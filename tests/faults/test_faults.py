"""A short run, with a fault of each part. `python -m tests.faults` is the long one, with every fault."""

import time

import orjson
import pytest

from harness import wait_for
from tests.faults.checker import COUNTED, OF_BANDIT, find_violations
from tests.faults.cluster import IMPORTING, running_cluster
from tests.faults.faults import inject
from tests.faults.traffic import running_traffic
from tests.faults.visitors import EVENTS, IMPORT, ITEMS, REWARD

ON_BOTH = "kill -9 a worker", "cut a staged write: events", "kill -9 a replica", "kill -9 the leading trainer"
SHORT_RUNS = {
    "embedded": (*ON_BOTH, "kill -9 a supervisor"),
    "postgres": (
        *ON_BOTH,
        "pause the leading trainer",
        "stop Redis",
        "crash Postgres",
        "fail over to a standby that is behind",
    ),
}


@pytest.mark.parametrize("kind", SHORT_RUNS)
def test_no_acknowledged_write_is_lost_or_counted_twice_and_the_checker_would_see_it(tmp_path, request, kind):
    stores = map(request.getfixturevalue, ("own_postgres", "own_redis")) if kind == "postgres" else ()
    with running_cluster(tmp_path, *stores) as cluster:
        with running_traffic(cluster, clients=4, pause_seconds=0.03) as ledger:
            for name in SHORT_RUNS[kind]:
                inject(name, cluster, ledger)
            wait_for(lambda: len(ledger.visitors) > 200, "visitors of every kind")

        if kind == "postgres":  # on SQLite the other replica answers at once
            assert ledger.retried, "the faults never got in a client's way"
            assert ledger.unreplicated[REWARD]
            assert ledger.unreplicated[EVENTS]
        assert find_violations(cluster, ledger) == {}

        with cluster.connect() as database:
            planted = plant_faults(database, ledger)
        found = find_violations(cluster, ledger)
        assert [(kind, example) for kind, example in planted if example not in found.get(kind, ())] == []
        assert any("the model counts" in str(example) for example in found["learned twice"])
        assert {"rewards miscounted", "events miscounted", "wrong pulse"} <= found.keys()


def plant_faults(database, ledger):
    """Returns what the checker must then find."""

    def change(statement, *values):
        assert database.execute(statement, values).rowcount == 1

    def add_task(kind, entries):
        statement = "INSERT INTO tasks (bandit_id, due_at, kind, size, entries) SELECT id, 0, %s, 1, %s FROM bandits"
        change(f"{statement} WHERE name = 'default'", kind, orjson.dumps(entries))

    staying = [each for each in ledger.visitors if not each.is_erased]
    rewards = [write for each in staying if each.bandit == "default" for write in each.sent(REWARD)]
    twice, lost, *_, last = (write for write in rewards if write.answers in COUNTED)
    of_slot = f"{OF_BANDIT} AND round_id || ' ' || slot = %s"
    # The real trainer learns it again, as it would if a publication forgot what it had covered.
    change(f"DELETE FROM labels WHERE {of_slot}", "default", twice.sighting.key)
    round_id, slot = twice.sighting.key.split()
    add_task("rewarded", [[round_id, time.time(), int(slot), twice.body["reward"]]])
    add_task("recorded", [])
    change(f"DELETE FROM rewards WHERE {of_slot}", "default", lost.sighting.key)
    change("DELETE FROM rounds WHERE id = %s", last.body["round_id"])

    merged, unlucky, robbed = [each for each in staying if each.guest != each.user][:3]
    erased = next(each for each in ledger.visitors if each.is_erased and each.bandit == robbed.bandit)
    for visitor, user in ((merged, merged.guest), (robbed, erased.user)):
        change("UPDATE events SET user_id = %s WHERE event_id = %s", user, visitor.sent(EVENTS)[0].sighting.key)
    event = unlucky.sent(EVENTS)[0].body["events"][0]
    change("DELETE FROM events WHERE event_id = %s", event["event_id"])

    importer = next(each for each in staying if each.bandit == IMPORTING)
    row = importer.sent(IMPORT)[0].body["rows"][0]
    kept = "bandit_id, user_id, time, stored_at, item_id, reward, implicit, import_key, key_hash"
    change(f"INSERT INTO events (serial, {kept}) SELECT 0, {kept} FROM events WHERE import_key = %s", row["key"])
    item = next(write for each in ledger.visitors for write in each.sent(ITEMS)).sighting
    change(f"DELETE FROM items WHERE {OF_BANDIT} AND id = %s", item.bandit, item.key)
    return [
        ("item lost", item.key),
        ("learned twice", twice.sighting._replace(table="labels")),
        ("reward lost", lost.sighting.key),
        ("round lost", last.body["round_id"]),
        ("merge undone", merged.guest),
        ("erasure undone", erased.user),
        ("entry lost", (unlucky.user, event["item_id"], event["event_id"])),
        ("entry doubled", (importer.user, row["item_id"], row["key"])),
    ]
