import re

import pytest

from benchmarks.cases.learning import favour, play, share, start
from h2n import Bandit, DamagedModel, InvalidInput, Item
from tests.internals.probes import (
    labels_taken,
)
from tests.library.shops import contexts, trained


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "paper"},
        {"advanced": {"filter": "always", "leaf_size": 8}},
        {"advanced": {"covariance": "full", "width": 4}},
    ],
)
def test_a_loaded_bandit_decides_as_the_saved_one_would(tmp_path, settings):
    bandit = trained(rounds=103, epsilon=0.3, reward_range=(0, 2), **settings)
    bandit.upsert([Item("映画", ["new"], {"tags": ["a"]}), Item("off", active=False)])
    bandit.recommend()
    bandit.save(tmp_path / "shop.h2n")
    loaded = Bandit.load(tmp_path / "shop.h2n")
    assert (len(loaded), labels_taken(loaded)) == (len(bandit), 103)
    for context in contexts(10):
        saved, opened = (each.recommend(context, user_id="u1", k=3) for each in (bandit, loaded))
        assert [(c.item, c.probability) for c in opened.items] == [(c.item, c.probability) for c in saved.items]
        assert [c.expected_reward for c in opened.items] == pytest.approx(
            [c.expected_reward for c in saved.items], abs=1e-5
        )
    with pytest.raises(InvalidInput, match="has 1 numbers"):
        loaded.recommend([1.0])
    assert [path.name for path in tmp_path.iterdir()] == ["shop.h2n"]


def test_training_after_a_restart_forgets_nothing(tmp_path):
    bandit, random = start(0, "abcd")
    play(bandit, random, 400, favour("c"))
    bandit.save(tmp_path / "shop.h2n")
    assert share(play(Bandit.load(tmp_path / "shop.h2n"), random, 100, favour("c")), lambda _: "c") > 0.9


def test_an_untrained_bandit_saves_and_loads(tmp_path):
    Bandit().save(tmp_path / "empty.h2n")
    assert len(Bandit.load(tmp_path / "empty.h2n")) == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: b"", "not an H2N bandit"),
        (lambda data: data[:-50] + bytes([data[-50] ^ 1]) + data[-49:], "checksum"),
        (lambda data: re.sub(rb'"format":"\d"', b'"format":"9"', data, count=1), "upgrade H2N"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    path = tmp_path / "shop.h2n"
    trained(5, 5).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DamagedModel, match=message):
        Bandit.load(path)
