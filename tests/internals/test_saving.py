"""What a saved bandit holds."""

import pytest

from h2n import Bandit, DamagedModel, InvalidInput, Item
from h2n.schema.settings import Settings
from h2n.schema.tuning import PRESETS, Tuning
from h2n.storage import archive
from tests.library.shops import scores, trained


def test_a_model_keeps_its_shape_when_the_preset_changes(tmp_path, monkeypatch):
    bandit = trained(10, 20)
    bandit.save(tmp_path / "shop.h2n")
    monkeypatch.setitem(PRESETS, "default", Tuning(depth=3, embedding_size=4))
    assert scores(Bandit.load(tmp_path / "shop.h2n"), [1, 2, 3, 4]) == scores(bandit, [1, 2, 3, 4])


@pytest.mark.parametrize("name", ["embedding_decay", "grouping", "weight_average"])
def test_a_retired_setting_is_refused_and_a_file_that_has_it_opens(tmp_path, monkeypatch, name):
    with pytest.raises(InvalidInput, match=name):
        Bandit(advanced={name: 0.5})
    bandit, plain = trained(10, 20), Settings.to_dict
    with monkeypatch.context() as patch:
        patch.setattr(Settings, "to_dict", lambda self: plain(self) | {"advanced": {name: 0.5}})
        bandit.save(tmp_path / "shop.h2n")
    assert name.encode() in (tmp_path / "shop.h2n").read_bytes()
    assert scores(Bandit.load(tmp_path / "shop.h2n"), [1, 2, 3, 4]) == scores(bandit, [1, 2, 3, 4])


def test_inactive_items_and_labels_that_wait_are_saved_too(tmp_path):
    bandit = trained(rounds=103)
    bandit.upsert([Item("映画", ["new"], {"tags": ["a"]}), Item("off", active=False)])
    bandit.save(tmp_path / "shop.h2n")
    loaded = Bandit.load(tmp_path / "shop.h2n")
    assert list(loaded._state.catalog.items()) == list(bandit._state.catalog.items())
    assert len(loaded._state.labels) == len(bandit._state.labels) > 0


def test_a_file_of_another_kind_is_refused(tmp_path):
    (tmp_path / "shop.h2n").write_bytes(archive.pack("model", {}, {}))
    with pytest.raises(DamagedModel, match="model file, not a bandit"):
        Bandit.load(tmp_path / "shop.h2n")
