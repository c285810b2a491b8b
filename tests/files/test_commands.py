"""`h2n import` and `h2n export` against a real server."""

import socket

import pytest

from h2n import Item
from harness import run_h2n
from tests.client.lossy import LossyProxy
from tests.files.reading import saved


def catalogue(folder, ids):
    return saved(folder, "id,title\n" + "".join(f"{item_id},Title\n" for item_id in ids))


def stored_ids(bandit):
    return {item.id for item in bandit.client.items()}


def test_a_dry_run_says_how_each_column_is_read_and_changes_nothing(shop, tmp_path):
    result = shop.h2n("import", "items", saved(tmp_path, "SKU;Category;Price\n007;A|B;3,5\n"), "--dry-run")
    assert result.status == 0
    assert result.text.splitlines()[1:] == [
        "  SKU       the item's id",
        "  Category  the categories, split at '|'",
        "  Price     feature price: a number, with a decimal comma",
        "Would import 1 item. Dry run: nothing was changed.",
    ]
    assert stored_ids(shop) == set()


def test_one_bad_row_among_ten_thousand_stops_the_import_until_it_is_skipped(shop, tmp_path):
    path = catalogue(tmp_path, [*range(9000), "", *range(9000, 9999)])
    refused = shop.h2n("import", "items", path)
    assert (refused.status, stored_ids(shop)) == (1, set())
    assert "line 9002: 'id': the item has no id" in refused.text
    assert "--skip-bad-rows" in refused.text
    skipped = shop.h2n("import", "items", path, "--skip-bad-rows")
    assert (skipped.status, len(stored_ids(shop))) == (0, 9999)
    assert "line 9002" in skipped.text
    assert "Skipped 1 bad row." in skipped.text


def test_sync_removes_what_the_file_no_longer_lists_and_revives_nothing(shop, tmp_path):
    shop.client.upsert(Item(str(n), active=n != 0) for n in range(10))
    path = catalogue(tmp_path, [*range(8), "new"])
    assert "and remove 2 items" in shop.h2n("import", "items", path, "--sync", "--dry-run").text
    assert len(stored_ids(shop)) == 10
    assert shop.h2n("import", "items", path, "--sync").status == 0
    assert stored_ids(shop) == {*map(str, range(8)), "new"}
    assert shop.client.item(0).active is False


def test_sync_refuses_to_remove_a_large_share_unless_forced(shop, tmp_path):
    shop.client.upsert(Item(str(n)) for n in range(10))
    path = catalogue(tmp_path, [*range(7), "new"])
    refused = shop.h2n("import", "items", path, "--sync")
    assert (refused.status, stored_ids(shop)) == (1, set(map(str, range(10))))
    assert "3 of the 10" in refused.text
    assert shop.h2n("import", "items", path, "--sync", "--force").status == 0
    assert len(stored_ids(shop)) == 8


@pytest.mark.parametrize("content", ["id,title\na,x\nb,x,y\n", "id,title\n"])
def test_sync_never_removes_an_item_because_the_file_is_broken(shop, tmp_path, content):
    shop.client.upsert([Item("a"), Item("b")])
    result = shop.h2n("import", "items", saved(tmp_path, content), "--sync", "--force", "--skip-bad-rows")
    assert (result.status, stored_ids(shop)) == (1, {"a", "b"})


def test_a_log_imported_twice_is_learned_once(bandits, server, tmp_path):
    shop = bandits(server.url)
    first = saved(tmp_path, "user,item,reward,time\nu,a,1,2024-01-31\nu,a,1,2024-01-31\nv,b,0.5,2024-02-01\n")
    again = saved(
        tmp_path, "Item;User;Time;Reward\r\nb;v;01.02.2024;0,5\r\na;u;31.01.2024;1\r\na;u;31.01.2024;1\r\n", "b"
    )
    result = shop.h2n("import", "log", first)
    assert "Imported 3 rows" in result.text
    assert "not in the catalogue" in result.text
    assert "3 rows had been imported before" in shop.h2n("import", "log", again).text
    stats = server.api(shop.client.bandit).wait_until_learned(3)
    assert (stats["imported"], stats["learned"]) == (3, 3)


def test_an_import_that_breaks_off_is_completed_by_running_it_again(shop, embedded_server, tmp_path):
    path = saved(tmp_path, "user,item,reward\n" + "".join(f"u{n},a,{n % 2}\n" for n in range(10_100)))
    with LossyProxy(embedded_server.url) as proxy:
        proxy.faults = [None, None, "reply", None, (500, {}, b"")]
        broken = shop.h2n("import", "log", path, "--url", proxy.url)
    assert broken.status == 1
    assert "Running it again is safe" in broken.text
    assert "Imported 100 rows" in shop.h2n("import", "log", path).text
    assert embedded_server.api(shop.client.bandit).stats()["imported"] == 10_100


def test_rewards_are_checked_against_the_range_of_that_bandit(bandits, tmp_path):
    path = saved(tmp_path, "item,rating\na,4\nb,2\n")
    assert "--reward-scale=0,4" in bandits().h2n("import", "log", path).text
    assert "Imported 2 rows" in bandits(reward_range=[1, 5]).h2n("import", "log", path).text


@pytest.mark.parametrize("file_format", ["csv", "jsonl.gz"])
def test_an_export_rebuilds_a_bandit_and_adds_nothing_to_its_own(bandits, embedded_server, tmp_path, file_format):
    original, copy = bandits(default_reward=0, reward_window_seconds=1), bandits()
    ids = ["a/b é", "映画", "<b>x</b>", "=1+1", "007"]
    original.client.upsert(
        Item(name, ["A > B|C"], {"t": f" {name} ", "n": [1.5]}, name != "007", 4e9, [len(name), 0.5]) for name in ids
    )
    original.client.fit([{"key": "=k", "item_id": "007", "reward": 1, "time": 1e9, "implicit": True}])
    answer = original.client.recommend({"q": "=cmd"}, user_id="+49 30", k=3, defer=True, context_vector=[0.25])
    original.client.impressions(answer, answer.ids[:2])
    embedded_server.api(original.client.bandit).wait_until_learned(3)
    assert original.client.round(answer).items[1].label == 0
    original.client.patch([{"id": answer.ids[0], "features": {"t": "changed since"}}])

    def labels(bandit):
        return [
            (
                round(r.created_at, 3),
                r.user_id,
                r.context,
                r.context_vector,
                r.implicit,
                i.id,
                i.categories,
                i.features,
                i.vector,
                i.label,
                i.probability,
            )
            for r in bandit.client.log()
            for i in r.items
            if i.label is not None
        ]

    assert original.h2n("export", tmp_path, "--format", file_format).status == 0
    assert copy.h2n("import", "items", tmp_path / f"items.{file_format}").status == 0
    assert "no label yet are left out: 1 row" in copy.h2n("import", "log", tmp_path / f"log.{file_format}").text
    assert list(copy.client.items()) == list(original.client.items())
    assert labels(copy) == labels(original)
    assert len(labels(copy)) == 3
    assert "Imported 0 rows" in original.h2n("import", "log", tmp_path / f"log.{file_format}").text


def test_an_export_takes_a_time_range_and_replaces_files_only_when_forced(shop, tmp_path):
    shop.client.fit({"item_id": "a", "reward": 1, "time": f"2024-0{month}-01"} for month in (1, 2, 3))
    arguments = "export", tmp_path, "--only", "log", "--since", "2024-01-15", "--until", "1708000000"
    assert "Wrote 1 row" in shop.h2n(*arguments).text
    assert [file.name for file in tmp_path.iterdir()] == ["log.jsonl"]
    assert "--force" in shop.h2n(*arguments).text
    assert shop.h2n(*arguments, "--force").status == 0


def test_a_wrong_name_key_or_address_says_what_to_do(shop, tmp_path):
    path = catalogue(tmp_path, "a")
    assert "unknown_bandit" in shop.h2n("import", "items", path, "--bandit", "absent").text
    with LossyProxy() as mock:
        mock.faults = [(401, {}, b"{}"), (200, {}, b"<html>")]
        assert "H2N_ADMIN_KEY" in shop.h2n("import", "items", path, "--url", mock.url).text
        assert "--url" in shop.h2n("import", "items", path, "--url", mock.url).text


def test_a_dry_run_needs_no_server_and_prints_a_hostile_header_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    path = saved(tmp_path, "item,reward,[red]映画\x1b[2J\na,0.5,x\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run_h2n("import", "log", path, "--dry-run", url=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert result.returncode == 0, result.stderr
    assert r"[red]\u6620\u753b\x1b[2J" in result.stdout
    assert "[0, 1] is assumed" in result.stdout


def test_a_catalogue_and_events_give_personal_recommendations_as_soon_as_the_command_ends(bandits, server, tmp_path):
    shop = bandits(server.url, epsilon=0, seed=0, event_rewards={"purchase": 1})
    shop.h2n("import", "items", catalogue(tmp_path, range(40)))
    rows = "".join(f"u{user};{(user + 4 * n) % 40};{n}\n" for user in range(120) for n in range(5))
    path = saved(tmp_path, f"Visitor ID;SKU;Time\n{rows}", "orders.csv")
    assert "Would import 600 events" in shop.h2n("import", "events", path, "--dry-run").text
    assert shop.client.stats().events == 0
    shop.client.recommend(user_id="u0", only=[0])

    assert "Recommendations are ready" in shop.h2n("import", "events", path).text
    answer = shop.client.recommend(user_id="u3", k=2, exclude_history={"event": "any"})
    assert [int(item_id) % 4 for item_id in answer.ids] == [3, 3]
    assert "Imported 0 events into" in shop.h2n("import", "events", path).text
    assert (shop.client.stats().events, shop.client.stats().rewards) == (600, 0)


def test_a_log_of_typed_events_stops_at_an_unknown_type_and_is_events_once_that_has_a_weight(shop, tmp_path):
    path = saved(tmp_path, "FeedbackType,UserId,ItemId\nlike,u1,lamp\nread,u1,stool\ndislike,u2,stool\n")
    refused = shop.h2n("import", "log", path, "--skip-bad-rows")
    assert (refused.status, shop.client.stats().events) == (1, 0)
    assert "'FeedbackType' has types that the bandit has no weight for: 'read' (1 row)" in refused.text
    shop.client.configure(event_weights={"read": 0.2})
    assert "no items to recommend yet" in shop.h2n("import", "log", path).text
    assert sorted(event.type for event in shop.client.events()) == ["dislike", "like", "read"]
    assert shop.client.stats().imported == 0


@pytest.mark.parametrize("file_format", ["csv", "jsonl.gz"])
def test_exported_events_import_unchanged_and_add_nothing_to_their_own_bandit(bandits, tmp_path, file_format):
    original, copy = (bandits(event_weights={"=wish": 0.5}) for _ in range(2))
    original.client.record(
        {"user_id": text, "item_id": text, "type": kind, "time": 1e9 + 0.25 * n, "basket_id": text if n else None}
        for n, (text, kind) in enumerate([("007", "view"), ("=1+1", "=wish"), ("NULL", "return"), (" é ", "like")])
    )
    path = tmp_path / f"events.{file_format}"
    assert "Wrote 4 events" in original.h2n("export", tmp_path, "--format", file_format).text
    assert copy.h2n("import", "events", path).status == 0
    assert list(copy.client.events()) == list(original.client.events())
    assert "Imported 0 events" in original.h2n("import", "events", path).text
    later = original.h2n("export", tmp_path / "later", "--only", "events", "--since", 1e9 + 0.5)
    assert "Wrote 2 events" in later.text
