"""What `h2n import items` does to the items that are already stored."""

from dataclasses import replace

import pytest

from h2n import Item
from tests.files.reading import read_items, saved

FEATURES, ATTRIBUTES = {"colour": "red", "size": {"eu": 40}}, {"price": 3, "brand": "Acme", "margin": 0.3}
STORED = Item("a", ("Tea",), FEATURES, True, 4e9, [1, 2], ATTRIBUTES, False)


@pytest.fixture
def shop(bandits, server, tmp_path):
    """On both back ends, with `load(content, *flags)`, which returns the report."""
    made = bandits(server.url)

    def load(content, *flags):
        result = made.h2n("import", "items", saved(tmp_path, content), *flags)
        assert result.status == 0, result.text
        return result.text

    made.load = load
    return made


def without(values, key):
    return {name: value for name, value in values.items() if name != key}


def test_an_item_that_was_taken_out_stays_out_and_the_reactivated_are_counted(shop):
    shop.client.upsert([Item("out", expires_at=4e9), Item("sold", active=False), Item("old", expires_at=1), Item("in")])
    shop.client.patch([{"id": "out", "blocked": True}])
    feed = "id,availability\n" + "".join(f"{name},in_stock\n" for name in ("out", "sold", "old", "in", "new"))
    assert "Reactivated 1 item." in shop.load(feed)
    assert sorted(shop.client.recommend(k=5).ids) == ["in", "new", "sold"]
    assert (shop.client.item("out").blocked, shop.client.item("out").expires_at) == (True, 4e9)
    assert "Reactivated" not in shop.load(feed)
    assert "Reactivated 2 items." in shop.load("id,blocked,expires_at\nout,no,\nold,,\n")


def test_a_night_without_it_in_the_feed_does_not_unblock_an_item(shop):
    shop.client.upsert([Item("a", blocked=True), Item("b"), Item("c")])
    assert "removed 1 item" in shop.load("id\nb\n", "--sync")
    shop.load("id,blocked\na,\nb,\n", "--sync", "--replace")
    assert shop.client.recommend(k=3).ids == ["b"]


@pytest.mark.parametrize(
    ("content", "flags", "changes"),
    [
        ("id\na\n", [], {}),
        ("id,price\na,5\n", [], {"features": FEATURES | {"price": 5}, "attributes": ATTRIBUTES | {"price": 5}}),
        ("id,price\na,5\n", ["--attributes", "price"], {"attributes": ATTRIBUTES | {"price": 5}}),
        ("id,price\na,\nb,5\n", [], {"attributes": without(ATTRIBUTES, "price")}),
        ("id,Colour\na,\n", [], {"features": without(FEATURES, "colour")}),
        ("id,colour\na,\nb,blue\n", [], {"features": without(FEATURES, "colour")}),
        ("id,colour\na,blue\n", ["--ignore", "colour"], {}),
        (
            "id,colour\na,blue\n",
            ["--attributes", "colour"],
            {"features": without(FEATURES, "colour"), "attributes": ATTRIBUTES | {"colour": "blue"}},
        ),
        (
            "id,Created At\na,1970-01-02\n",
            ["--attributes", "Created At"],
            {"attributes": ATTRIBUTES | {"created_at": 86400, "published_at": 86400}},
        ),
        ("id,Vendor\na,\n", [], {"attributes": without(ATTRIBUTES, "brand")}),
        ("id,Vendor\na,\nb,Zed\n", [], {"attributes": without(ATTRIBUTES, "brand")}),
        ("id,category,expires_at\na,,\n", [], {"categories": (), "expires_at": None}),
        ("id,Features,n\na,,1\n", [], {"features": FEATURES | {"n": 1}}),
        ('id,embedding\na,"[3, 4]"\n', [], {"vector": [3, 4]}),
        ("id,embedding\na,\n", [], {"vector": None}),
        ('{"id": "a", "size": {"uk": 7}}', [], {"features": FEATURES | {"size": {"uk": 7}}}),
        ('{"id": "a", "features": {"n": 1}}', [], {"features": {"n": 1}}),
        (
            "id,n\na,1\n",
            ["--replace"],
            {"categories": (), "features": {"n": 1}, "expires_at": None, "vector": None, "attributes": None},
        ),
    ],
)
def test_only_what_the_file_has_a_column_for_is_changed(shop, content, flags, changes):
    shop.client.upsert([STORED])
    shop.load(content, *flags)
    assert shop.client.item("a") == replace(STORED, **changes)


def test_a_vector_that_was_the_features_moves_beside_new_ones(shop):
    shop.client.upsert([Item("a", features=[1, 2]), Item("b", features=[3, 4])])
    shop.load("id,price\na,5\nb,\n")
    assert [(item.features, item.vector) for item in shop.client.items()] == [({"price": 5}, [1, 2]), ([3, 4], None)]


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_an_export_restores_every_field_over_other_values(shop, tmp_path, file_format):
    shop.client.upsert([replace(STORED, blocked=True), Item("b"), Item("c", features=[5, 6], active=False)])
    original = list(shop.client.items())
    assert shop.h2n("export", tmp_path, "--format", file_format, "--only", "items").status == 0
    shop.client.upsert([Item("a", blocked=False), *(replace(STORED, id=name, blocked=True) for name in "bc")])
    assert shop.h2n("import", "items", tmp_path / f"items.{file_format}").status == 0
    assert list(shop.client.items()) == original


def test_an_imported_date_and_one_sent_as_text_meet_either_kind_of_filter(shop):
    shop.load("id,released\nfile,01.05.2031\nearlier,30.04.2031\n")
    shop.client.upsert([Item("text", attributes={"released": "2031-05-01T02:00:00+02:00"})])
    for day in ("2031-05-01", "2031-05-01T00:00:00Z", 1_935_360_000):
        for asked in ({}, {"candidates": list(shop.client.items())}):
            for condition in (day, {"$gte": day}, {"$in": [day]}):
                found = shop.client.recommend(k=3, where={"released": condition}, **asked).ids
                assert sorted(found) == ["file", "text"]
        shop.client.save_placement("old", where={"released": {"$ne": day}})
        assert shop.client.recommend(k=3, placement="old").ids == ["earlier"]


@pytest.mark.parametrize(
    ("content", "columns", "features"),
    [("id,blocked\na,DE\n", {}, {"blocked": "DE"}), ("id,blocked\na,yes\n", {"text": ["blocked"]}, {"blocked": "yes"})],
)
def test_a_column_named_blocked_may_mean_something_else(tmp_path, content, columns, features):
    assert read_items(saved(tmp_path, content), **columns).rows == [Item("a", (), features)]


def test_an_unclear_value_for_blocked_is_a_bad_row(tmp_path):
    result = read_items(saved(tmp_path, "id,Blocked\na,Yes\nb,0\nc,maybe\n"))
    assert [item.blocked for item in result.rows] == [True, False]
    assert result.bad == ["line 4: 'Blocked': 'maybe' is not true or false"]
