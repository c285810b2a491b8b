"""Versions that are stored as what changed, and trainers that share the bandits."""

from contextlib import ExitStack, closing

import pytest
from sqlalchemy import func, select, update

from h2n.runtime.device import CPU
from h2n_service.config import Config
from h2n_service.storage import bandits, tables
from h2n_service.storage.cache import MemoryCache
from h2n_service.storage.database import open_database
from h2n_service.storage.models import ModelRow
from h2n_service.storage.retention import models_to_keep
from h2n_service.training.trainer import Trainer
from tests.internals.probes import open_model
from tests.service.helpers import scores, sql


@pytest.fixture
def visited(own_server):
    """After 3,000 visitors come six rewarded rounds. Gives the server, and each of those versions' scores."""
    server = own_server()
    api = server.api()
    api.configure(epsilon=0, seed=0)
    api.put_items(list("abc"))
    rows = [
        {"key": n, "user_id": n, "item_id": "abc"[n % 3], "reward": n % 2, "context": {"n": n % 5}} for n in range(3000)
    ]
    api.call("POST", "/log", {"rows": rows})
    api.wait_until_learned()
    by_version = {}
    for n in range(6):
        api.feedback(api.recommend(user_id=f"new {n}")["round_id"], n % 2)
        version = api.wait_until_learned()["model_version"]
        by_version[version] = scores(api)
    return server, by_version


def test_a_step_stores_a_fraction_of_the_model_and_every_version_can_be_pinned_and_downloaded(visited):
    server, by_version = visited
    api, sizes = server.api(), dict(sql(server, select(tables.models.c.version, func.length(tables.models.c.data))))
    assert sorted(sizes[version] for version in by_version)[3] < max(sizes.values()) / 4
    server.prune()
    server.restart()
    for version, expected in reversed(by_version.items()):
        api.call("PUT", "/models/pin", {"version": version})
        assert scores(api) == pytest.approx(expected, rel=1e-3)
        assert open_model(api, version).version == version
    for model in api.call("GET", "/models")["models"]:
        assert len(api.request("GET", f"/models/{model['version']}/file").content) == model["bytes"]


def test_damage_to_one_change_costs_only_the_versions_since_and_those_are_learned_again(visited):
    server, by_version = visited
    *_, sound, damaged, _, _ = by_version
    sql(server, update(tables.models).where(tables.models.c.version == damaged).values(data=b"junk"))
    api = server.restart().api()
    assert api.stats()["serving_version"] == sound
    api.feedback(api.recommend()["round_id"])
    stats = api.wait_until_learned(3007)
    assert stats["serving_version"] > max(by_version)


def test_a_kept_version_keeps_what_it_is_read_from_and_old_spans_keep_a_whole_one():
    def model(version):
        return ModelRow(1, version, version, 0, None, False, 1, None, version // 100 * 100 if version % 100 else None)

    stored = list(map(model, range(9950, 99, -1)))
    kept = models_to_keep(stored, 9950, 86_400)
    assert all(kept.issuperset(model(version).needs) for version in kept)
    assert all(version % 100 == 0 for version in kept if version < 9600)
    assert len(kept) < 400


def test_trainers_share_the_bandits_and_take_over_those_of_one_that_leaves(tmp_path, postgres):
    config = Config(database_url=postgres.create_database(), lease_seconds=3600)
    with open_database(config) as database, ExitStack() as stack:
        for name in "abcde":
            database.write(bandits.ensure, name)

        def shares(trainers):
            for trainer in 2 * trainers:
                trainer._renew_at = 0
                trainer.step(None, 0)
            owners = database.read(lambda connection: list(connection.scalars(select(tables.training.c.owner))))
            return [owners.count(trainer._owner) for trainer in trainers]

        first, second, third = (
            stack.enter_context(closing(Trainer(config, database, MemoryCache(), CPU))) for _ in range(3)
        )
        assert shares([first]) == [5]
        assert shares([first, second]) == [3, 2]
        assert shares([first, second, third]) == [2, 2, 1]
        first.close()
        assert shares([second, third]) == [3, 2]
