"""What a saved bandit holds."""

import pytest

from h2n import Bandit, DamagedModel, Item, archive
from h2n.tuning import PRESETS, RETIRED, Tuning
from tests.library.shops import scores, trained


def test_a_model_keeps_its_shape_when_the_preset_changes(tmp_path, monkeypatch):
    bandit = trained(10, 20)
    bandit.save(tmp_path / "shop.h2n")
    monkeypatch.setitem(PRESETS, "default", Tuning(depth=3, embedding_size=4))
    assert scores(Bandit.load(tmp_path / "shop.h2n"), [1, 2, 3, 4]) == scores(bandit, [1, 2, 3, 4])


@pytest.mark.parametrize("name", RETIRED)
def test_a_retired_setting_is_taken_and_stored_with_a_warning_and_changes_nothing(tmp_path, name):
    with pytest.warns(FutureWarning, match=f"advanced.{name} no longer does anything"):
        bandit = trained(10, 20, advanced={name: RETIRED[name].default})
    assert scores(bandit, [1, 2, 3, 4]) == scores(trained(10, 20), [1, 2, 3, 4])
    bandit.save(tmp_path / "shop.h2n")
    with pytest.warns(FutureWarning, match=name):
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
