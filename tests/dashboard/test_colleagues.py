"""Two people at once, each on a replica of their own."""

import pytest
from playwright.sync_api import expect

from harness.in_process import LocalServer
from tests.dashboard import shop
from tests.dashboard.shop import accept_dialogs, lose_answer, press, visit
from tests.dashboard.test_placements import save, saved


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, postgres, redis):
    stores = {"database_url": postgres.create_database(), "redis_url": redis.url}
    with (
        LocalServer(tmp_path_factory.mktemp("first"), **stores) as first,
        LocalServer(tmp_path_factory.mktemp("second"), **stores) as second,
    ):
        yield first, second


@pytest.fixture
def bandits(replicas):
    first = replicas[0].api().new_bandit(shop.items())
    first.call("PUT", "/placements/home", {"k": 1})
    return first, replicas[1].api(first.name)


@pytest.fixture
def tabs(visitor, browser, bandits):
    with browser.new_page() as other:
        for tab, bandit in zip((visitor, other), bandits, strict=True):
            visit(tab, bandit, view="placements", id="home")
        yield visitor, other


@pytest.mark.parametrize("is_offline", [False, True])
def test_the_second_to_save_is_stopped_and_can_keep_both_changes(tabs, bandits, is_offline):
    mine, theirs = tabs
    mine.get_by_label("Order").select_option("newest")
    theirs.get_by_label("Items to show").fill("7")
    save(theirs)
    if is_offline:
        lose_answer(mine, "PUT", arrives=False)
    press(mine, "Save")
    expect(mine.locator("#outcome")).to_contain_text("Someone else has changed")
    expect(mine.locator("#conflict li")).to_have_text(["Items to show: 7"])
    assert saved(bandits[0], "home") == {"name": "home", "k": 7}
    press(mine, "Put my changes on top of theirs")
    save(mine)
    assert saved(bandits[1], "home") == {"name": "home", "k": 7, "strategy": "newest"}
    expect(theirs.locator("#adopted")).to_contain_text("Someone else changed Order")
    expect(theirs.get_by_label("Order")).to_have_value("newest")


def test_entries_that_both_add_to_one_list_are_all_kept(tabs, bandits):
    mine, _ = tabs
    mine.get_by_label("Find an item to leave out").fill("green")
    mine.get_by_role("button", name="Green tea").click()
    bandits[1].call("PUT", "/placements/home", {"exclude": ["pot"], "return_attributes": True})
    press(mine, "Put my changes on top of theirs")
    save(mine)
    assert saved(bandits[0], "home") == {"name": "home", "exclude": ["pot", "tea"], "return_attributes": True}


def test_a_stale_tab_cannot_delete_a_colleagues_work(tabs, bandits):
    mine, _ = tabs
    mine.get_by_label("Items to show").fill("2")
    bandits[1].call("PUT", "/placements/home", {"k": 7})
    expect(mine.locator("#save-state")).to_have_text("Changed by someone else")
    accept_dialogs(mine)
    press(mine, "Delete")
    expect(mine.locator("#outcome")).to_contain_text("Nothing was changed. Someone else")
    assert saved(bandits[0], "home")["k"] == 7


def test_a_user_who_is_erased_on_one_replica_is_a_stranger_on_the_other(tabs, bandits):
    mine, theirs = tabs
    bandits[1].record([{"user_id": "ann", "item_id": "tea", "type": "view"}])
    assert bandits[1].recommend(user_id="ann")["history_items"] == 1
    visit(theirs, bandits[1], view="users", id="ann")
    accept_dialogs(mine)
    for user, said in (("anne", 'Nothing was found for "anne"'), ("ann", '"ann" is erased')):
        visit(mine, bandits[0], view="users", id=user)
        press(mine, "Erase user")
        expect(mine.locator("#outcome")).to_contain_text(said)
    expect(theirs.locator("#history")).to_contain_text("No history")
    assert bandits[1].recommend(user_id="ann")["history_items"] == 0
