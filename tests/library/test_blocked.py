"""A blocked item stays out until a write names that field."""

import time

import pytest

from h2n import Bandit, InvalidInput, Item


def offered(bandit, **request):
    return sorted(choice.id for choice in bandit.recommend(k=5, **request).items)


@pytest.fixture
def bandit():
    made = Bandit(seed=0)
    made.upsert(Item(name, ["A"], attributes={"price": 1}) for name in "ab")
    assert offered(made) == ["a", "b"]
    made.upsert([Item("a", ["A"], blocked=True)])
    return made


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"only": ["a", "b"]},
        {"categories": ["A"]},
        {"where": {"price": 1}},
        {"base_scores": {"a": 9, "b": 1}},
        {"pinned_items": [{"id": "a", "slot": 0}]},
        {"candidates": [Item("a", active=True, blocked=True), Item("b", blocked=False)]},
    ],
)
def test_no_request_gets_a_blocked_item(bandit, asked):
    assert (offered(bandit, **asked), len(bandit)) == (["b"], 1)


def test_only_a_write_that_names_it_changes_it(bandit):
    bandit.upsert([Item("a", ["B"], active=False)])
    bandit.upsert([Item("a", ["B"], active=True), Item("c", blocked=True), Item("c", ["C"])])
    assert offered(bandit) == ["b"]
    bandit.upsert([Item("a", ["B"], blocked=False), Item("c", active=False, blocked=False)])
    assert offered(bandit) == ["a", "b"]


def test_it_survives_saving_apart_from_active(bandit, tmp_path):
    bandit.save(tmp_path / "bandit")
    loaded = Bandit.load(tmp_path / "bandit")
    loaded.upsert([Item("a", active=True)])
    assert offered(loaded) == ["b"]
    loaded.upsert([Item("a", blocked=False)])
    assert offered(loaded) == ["a", "b"]


def test_it_goes_with_a_removed_item(bandit):
    bandit.remove(["a"])
    bandit.upsert([Item("c")])
    assert offered(bandit) == ["b", "c"]


def test_it_must_be_true_or_false(bandit):
    with pytest.raises(InvalidInput, match=r"items\[1\]\.blocked"):
        bandit.upsert([Item("a", blocked=False), Item("b", blocked="no")])
    assert offered(bandit) == ["b"]


def test_items_return_when_a_clock_that_was_ahead_is_put_right(monkeypatch):
    bandit, now = Bandit(), time.time()
    month = {"expires_at": now + 30 * 86_400}
    bandit.upsert([Item("old", expires_at=now - 1), Item("a", **month), Item("blocked", blocked=True, **month)])
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 1e8)
        bandit.upsert([Item("b", **month), Item("lasting")])
        assert len(bandit) == 1
    assert sorted(choice.id for choice in bandit.recommend(k=5).items) == ["a", "b", "lasting"]
    monkeypatch.setattr(time, "time", lambda: now + 31 * 86_400)
    assert len(bandit) == 1
