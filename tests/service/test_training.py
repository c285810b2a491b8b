"""The trainer's promises, with its steps taken one at a time in this process against a server's database."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from sqlalchemy import select, update

from h2n import DamagedModel, H2NError, Item
from h2n_service.config import Config
from h2n_service.domain.feedback import Reward
from h2n_service.errors import ConstraintViolated, DatabaseUnavailable
from h2n_service.serving.replica import Replica
from h2n_service.storage import bandits, catalog, feedback, leases, retention, tables
from h2n_service.storage.cache import MemoryCache, open_cache
from h2n_service.storage.snapshots import SnapshotLoader
from h2n_service.training import import_steps
from h2n_service.training.bandit_trainer import BanditTrainer
from h2n_service.training.trainer import Trainer
from harness import Server, wait_for
from harness.in_process import LocalServer
from tests.internals.probes import (
    interrupt_learning,
    make_learning_yield_nan,
    surround_rebuilding,
)
from tests.service.helpers import ABC, database_of, play, problem, scores, sql

PAYS = {"a": 1, "b": 0, "c": 0}
CPU = torch.device("cpu")
KEYS = itertools.count()


@pytest.fixture(scope="module")
def replica(tmp_path_factory, stores):
    with LocalServer(tmp_path_factory.mktemp("untrained"), trainer=False, **stores) as started:
        yield started


@pytest.fixture(scope="module")
def database(replica):
    with database_of(replica) as opened:
        yield opened


@pytest.fixture
def api(replica):
    return replica.api().new_bandit(ABC, seed=0)


@pytest.fixture
def state(database, api):
    """Reads the bandit's state afresh."""
    return lambda: database.read(bandits.read, database.read(bandits.find, api.name))


@pytest.fixture
def trainer(database):
    return BanditTrainer(database, MemoryCache(), CPU)


def labels_in_model(database, state):
    return SnapshotLoader(database, MemoryCache(), CPU).last_good(state, state.model_version)[0].labels_learned


def test_a_deposed_trainer_cannot_publish(database, api, state, trainer):
    database.write(leases.renew, "old", -1, seize=True)
    play(api, 5, PAYS)
    as_the_old_one_saw_it = state()
    database.write(leases.renew, "new", 60)
    with pytest.raises(leases.Fenced):
        trainer.learn(as_the_old_one_saw_it)
    assert (state().owner, state().learned, state().model_version) == ("new", 0, 0)
    trainer.learn(state())
    assert state().learned == labels_in_model(database, state()) == 5


def test_what_was_read_from_a_former_primary_cannot_be_published(api, state, trainer):
    play(api, 2, PAYS)
    with pytest.raises(leases.Fenced):
        trainer.learn(replace(state(), server_start=state().server_start - 1))
    assert state().learned == 0


def test_a_second_trainer_leaves_a_live_lease_alone(database, state):
    database.write(leases.renew, "leader", 60, seize=True)
    epoch = state().epoch
    database.write(leases.renew, "standby", 60)
    database.write(leases.renew, "leader", 60, busy=[state().id])
    assert (state().owner, state().epoch) == ("leader", epoch)
    database.write(leases.release, "leader")
    database.write(leases.renew, "standby", 60)
    assert (state().owner, state().epoch) == ("standby", epoch + 1)


@pytest.mark.parametrize("committed", [False, True], ids=["lost before the commit", "lost after it"])
def test_a_publication_of_unknown_fate_learns_each_reward_once(database, api, state, trainer, monkeypatch, committed):
    play(api, 4, PAYS)
    trainer.learn(state())
    play(api, 3, PAYS)
    write = database.write

    def lose_the_connection(*arguments):
        if committed:
            write(*arguments)
        raise DatabaseUnavailable

    with monkeypatch.context() as patch:
        patch.setattr(database, "write", lose_the_connection)
        with pytest.raises(DatabaseUnavailable):
            trainer.learn(state())
    play(api, 2, PAYS)
    trainer.learn(state())
    assert state().learned == labels_in_model(database, state()) == api.stats()["rewards"] == 9


def test_a_reward_whose_transaction_commits_late_is_still_learned(replica, database, api, state, trainer):
    if database.embedded:
        pytest.skip("SQLite has one writer at a time, so its commits cannot overtake each other")
    api.configure(default_reward=0, reward_window_seconds=1)
    windowed = api.recommend()["round_id"]
    api.configure(default_reward=None)
    held = [Reward(state().id, round_id, None, None, None, 1.0) for round_id in (windowed, api.recommend()["round_id"])]
    with database.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        assert [receipt.status for receipt in feedback.apply(connection, held).results] == ["recorded", "recorded"]
        play(api, 3, PAYS)
        trainer.learn(state())
        wait_for(lambda: state().training_lag)
        trainer.learn(state())
        assert state().learned == 3
        connection.commit()
    trainer.learn(state())
    assert state().learned == 5
    assert (1.0,) in sql(replica, select(tables.labels.c.reward).where(tables.labels.c.round_id == windowed))


@pytest.mark.parametrize(
    "settings", [{}, {"default_reward": 0, "reward_window_seconds": 1}], ids=["at once", "windowed"]
)
def test_a_round_id_used_again_after_an_erasure_teaches_only_its_own_reward(api, state, trainer, settings):
    api.configure(**settings)
    api.feedback(api.recommend(round_id="r", user_id="u", k=3)["round_id"], item_id="c")
    api.call("DELETE", "/users/u")
    api.feedback(api.recommend(round_id="r", user_id="v")["round_id"], 0.25)
    wait_for(lambda: trainer.learn(state()) and state().next_due is None)
    assert (state().learned, api.stats()["mean_reward"]) == (1, 0.25)


def test_what_waited_for_the_trainer_teaches_nothing_once_its_user_is_erased(database, api, state, trainer):
    api.configure(preset="paper")
    trainer.rebuild(state())
    for user in ("erased", "kept"):
        api.feedback(api.recommend(user_id=user)["round_id"])
        api.call("POST", "/log", {"rows": [{"key": user, "user_id": user, "item_id": "a", "reward": 1}]})
    api.call("DELETE", "/users/erased")
    trainer.learn(state())
    assert (state().next_due, labels_in_model(database, state())) == (None, 2)


def test_training_goes_on_after_a_round_id_was_erased_and_used_again_during_a_step(api, state, trainer, monkeypatch):
    def erase_and_reuse():
        api.call("DELETE", "/users/u")
        api.feedback(api.recommend(round_id="r")["round_id"])

    api.feedback(api.recommend(round_id="r", user_id="u")["round_id"])
    with monkeypatch.context() as patch:
        interrupt_learning(patch, erase_and_reuse)
        trainer.learn(state())
    with pytest.raises(ConstraintViolated):
        trainer.learn(state())
    trainer.learn(state())
    assert (state().learned, state().next_due) == (1, None)


def test_a_model_that_went_nan_is_not_published_and_its_rewards_wait(database, api, state, trainer, monkeypatch):
    play(api, 4, PAYS)
    trainer.learn(state())
    play(api, 3, PAYS)
    with monkeypatch.context() as patch:
        make_learning_yield_nan(patch)
        with pytest.raises(DamagedModel):
            trainer.learn(state())
    assert (state().model_version, api.stats()["unlearned"]) == (1, 3)
    trainer.learn(state())
    assert state().learned == labels_in_model(database, state()) == 7


def test_a_damaged_model_is_never_served_and_training_goes_on_from_the_last_good_one(
    replica, database, api, state, trainer
):
    play(api, 6, PAYS)
    trainer.learn(state())
    api.call("PUT", "/models/pin", {"version": 1})
    good_scores = scores(api)
    play(api, 4, PAYS)
    trainer.learn(state())
    data = bytearray(api.request("GET", "/models/2/file").content)
    data[-20] ^= 1
    second = (tables.models.c.bandit_id == state().id, tables.models.c.version == 2)
    sql(replica, update(tables.models).where(*second).values(data=bytes(data)))

    api.call("DELETE", "/models/pin")
    wait_for(lambda: replica.metric("h2n_rejected_models_total", bandit=api.name))
    assert (api.recommend()["model_version"], scores(api)) == (1, good_scores)
    problem(api.request("PUT", "/models/pin", {"version": 2}), 409, "damaged_model")

    BanditTrainer(database, MemoryCache(), CPU).learn(state())
    assert api.wait_until_learned(10)["serving_version"] == 3
    assert labels_in_model(database, state()) == 10


def test_a_damaged_cache_entry_is_passed_over(replica, database, api, state, trainer):
    with closing(open_cache(Config(redis_url=replica.settings.get("redis_url")))) as cache:
        key = state().id, api.recommend()["round_id"]
        if copy := cache.get_rounds([key])[0]:
            cache.put_rounds({key: copy[:-1].decode()})
        assert api.feedback(key[1]) == "recorded"
        trainer.learn(state())
        api.wait_until_learned(1)
        cache.put_model(state().id, api.call("GET", "/models")["models"][0]["created_at"], b"not a model")
        assert SnapshotLoader(database, cache, CPU).last_good(state(), 1)[0].version == 1


def test_the_old_model_serves_until_its_successor_is_trained(api, state, trainer):
    play(api, 6, PAYS)
    trainer.learn(state())
    api.wait_until_learned(6)
    before = scores(api)
    api.configure(preset="paper", reward_range=[0, 10], feature_types={"price": "label"})
    assert (api.stats()["retraining"], scores(api)) == (True, before)
    trainer.rebuild(state())
    assert api.wait_until_learned(6)["serving_version"] == 2


def import_clicks(api, calls, each=20):
    for _ in range(calls):
        rows = [{"key": next(KEYS), "item_id": ABC[n % 3], "reward": n % 2, "context": {"n": n}} for n in range(each)]
        api.call("POST", "/log", {"rows": rows})


def test_live_rewards_go_ahead_of_an_import_whose_progress_shows_and_blames_no_trainer(
    replica, database, api, state, trainer, monkeypatch
):
    monkeypatch.setattr(import_steps, "_TURN_SECONDS", 0)
    import_clicks(api, 1)
    trainer.learn(state())
    assert api.stats()["import_progress"] is None
    import_clicks(api, 3)
    sql(replica, update(tables.tasks).where(tables.tasks.c.bandit_id == state().id).values(due_at=time.time() - 600))
    assert "Is a trainer running?" in api.stats()["warnings"][0]

    database.write(leases.renew, "trainer", 60, seize=True)
    play(api, 4, PAYS)
    trainer.learn(state())
    stats = api.stats()
    assert stats["import_progress"] == {"rows": 60, "learned": 20, "stage": "learning"}
    assert (stats["learned"], stats["live_lag_seconds"], stats["warnings"]) == (44, 0, [])
    assert stats["training_lag_seconds"] > 600

    trainer.learn(state())
    assert (api.stats()["import_progress"], state().learned, labels_in_model(database, state())) == (None, 84, 84)
    database.write(leases.release, "trainer")


@pytest.mark.parametrize("change", [{}, {"seed": 1}], ids=["a retrain", "new settings"])
@pytest.mark.parametrize("fails", [False, True], ids=["sound", "failing"])
def test_the_old_network_learns_during_a_rebuild_and_the_new_one_has_each_label_once(
    database, api, state, trainer, monkeypatch, change, fails
):
    play(api, 5, PAYS)
    trainer.learn(state())
    api.configure(**change) if change else api.call("POST", "/retrain", {})
    learned_meanwhile = []

    def send_traffic():
        if not learned_meanwhile:
            play(api, 3, PAYS)
            time.sleep(0.2)

    def note_progress():
        learned_meanwhile.append((state().learned, state().rebuilding))

    with monkeypatch.context() as patch:
        surround_rebuilding(patch, send_traffic, note_progress)
        if fails:
            make_learning_yield_nan(patch)
        trainer.rebuild(state())
    assert (learned_meanwhile[0], state().rebuilding) == ((5 if fails else 8, True), False)
    trainer.learn(state())
    assert state().learned == labels_in_model(database, state()) == 8


def test_a_replica_that_slept_through_forgotten_deletions_loads_the_catalogue_afresh(replica, database, api, state):
    def delete_and_forget(connection):
        catalog.store(connection, bandit_id, *catalog.draft(connection, bandit_id, ["a"], lambda *_: None).columns)
        tombstone = (tables.items.c.bandit_id == bandit_id, tables.items.c.id == "a")
        connection.execute(update(tables.items).where(*tombstone).values(deleted_at=time.time() - 2 * 86_400))
        retention.prune_tombstones(connection, replace(bandits.read(connection, bandit_id), pruned_at=time.time()))
        catalog.store(connection, bandit_id, *catalog.draft(connection, bandit_id, ["d"], lambda *_: Item("d")).columns)

    bandit_id = state().id
    database.write(delete_and_forget)
    assert state().catalog_floor == 4
    wait_for(lambda: sorted(api.ids(k=4)) == ["b", "c", "d"])


def test_items_loaded_at_start_up_are_not_newcomers_but_the_next_one_is(database, api, state, trainer):
    play(api, 1, PAYS)
    trainer.learn(state())

    async def start_and_add():
        started = Replica(Config(database_timeout_seconds=60), database, MemoryCache(), CPU)
        await started.poll()
        bandit = started.bandits[api.name]
        await bandit.sync_model()
        api.put_items(["d"])
        await bandit.sync_catalog()
        return list(bandit.copy.catalog.newcomers)

    assert asyncio.run(start_and_add()) == ["d"]


def test_pruning_keeps_the_pinned_and_the_newest_models(replica, database, api, state, trainer, monkeypatch):
    monkeypatch.setattr("h2n_service.training.publishing._MOST_CHANGES", 0)  # so that no version needs another
    for _ in range(6):
        api.recommend()
        trainer.learn(state())
    api.call("PUT", "/models/pin", {"version": 2})
    sql(replica, update(tables.models).where(tables.models.c.bandit_id == state().id).values(created_at=0))
    monkeypatch.setattr(retention, "_PRUNED_BYTES", 0)
    assert database.write(retention.prune_models, state())
    assert len(api.call("GET", "/models")["models"]) == 5
    trainer.prune(state())
    assert [model["version"] for model in api.call("GET", "/models")["models"]] == [6, 5, 4, 2]


def test_a_failing_trainer_says_so_and_one_that_hangs_gives_up_its_lease(replica, database, api, state, monkeypatch):
    stop, release = threading.Event(), threading.Event()

    def fail_and_then_hang(_, bandit):
        if bandit.name != api.name:
            return 60
        if not bandit.failures:
            raise DamagedModel("NaN")
        release.wait()
        return 60

    monkeypatch.setattr(BanditTrainer, "learn", fail_and_then_hang)
    monkeypatch.setattr("h2n_service.training.trainer._FINISHING_SECONDS", 0)
    api.recommend()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(Trainer(Config(stall_seconds=2), database, MemoryCache(), CPU).run, stop)
        try:
            wait_for(lambda: replica.metric("h2n_training_failures", bandit=api.name))
            assert "Training fails" in api.stats()["warnings"][0]
            with pytest.raises(H2NError, match="hangs"):
                running.result(60)
        finally:
            stop.set()
            release.set()
    assert state().owner is None


@pytest.mark.slow
def test_memory_levels_off_over_a_hundred_model_swaps(tmp_path, replica, api, state, trainer):
    api.configure(advanced={"width": 1024})
    trainer.rebuild(state())
    for _ in range(2):
        play(api, 2, PAYS)
        trainer.learn(state())

    def memory_after(swaps):
        for swap in range(swaps):
            served.call("PUT", "/models/pin", {"version": swap % 2 + 1})
            wait_for(lambda: served.recommend()["model_version"] == served.stats()["pinned_version"])
        return process.metric("process_resident_memory_bytes")

    with Server(tmp_path, trainer=False, **replica.settings) as process:
        served = process.api(api.name)
        warm = memory_after(20)
        assert memory_after(100) - warm < 40 * api.call("GET", "/models")["models"][0]["bytes"]
