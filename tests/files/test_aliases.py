"""An import fills aliases and dates."""

import pytest

from h2n import Item
from tests.files.reading import saved

SHOPIFY = """Handle,Title,Option1 Value,Variant SKU,Variant Price
shirt,Shirt,M,007,20
shirt,,L,008,20
hat,Hat,One,H-1,9
"""


def load(shop, tmp_path, content, kind="items"):
    result = shop.h2n("import", kind, saved(tmp_path, content))
    assert result.status == 0, result.text
    return result.text


def aliases(shop):
    return {item.id: item.aliases for item in shop.client.items()}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SHOPIFY, {"shirt": ("007", "008"), "hat": ("H-1",)}),
        ("ID,Type,SKU,Name,Parent\n1,variable,top,Top,\n2,variation,top-m,Top M,top\n", {"1": ("top", "top-m", "2")}),
        ("id,aliases\na,x|y\nb,\n", {"a": ("x", "y"), "b": None}),
        ('{"id": "a", "skus": [1, "y"]}\n', {"a": ("1", "y")}),
        ("id,sku\na,same\nb,same\nc,own\n", {"a": None, "b": None, "c": ("own",)}),
        ("id,variant_id\n1,1\n1,2\n2,3\n", {"1": None, "2": None}),
    ],
)
def test_variants_ids_become_aliases_unless_they_are_in_doubt(shop, tmp_path, content, expected):
    load(shop, tmp_path, content)
    assert aliases(shop) == expected


def test_orders_find_their_products_by_sku(shop, tmp_path):
    load(shop, tmp_path, SHOPIFY)
    assert "Every event names an item" in load(shop, tmp_path, "user,sku,type\nu,008,purchase\n", "events")
    assert shop.client.recommend(user_id="u", k=2, strategy="buy_again").ids == ["shirt"]


def test_a_nightly_file_moves_a_sku_and_leaves_another_items_id_alone(shop, tmp_path):
    shop.client.upsert([Item("old", aliases=["007", "gone"]), Item("H-1")])
    assert "'H-1', cannot be aliases" in load(shop, tmp_path, SHOPIFY).replace('"', "'")
    load(shop, tmp_path, "id,price\nshirt,5\n")
    assert aliases(shop) == {"old": ("gone",), "H-1": None, "shirt": ("007", "008"), "hat": None}


@pytest.mark.parametrize("name", ["items.csv", "items.jsonl"])
def test_an_export_reads_back(bandits, tmp_path, name):
    shop, twin = bandits(), bandits()
    shop.client.upsert([Item("a", aliases=["007", "=1+1", "x,y"]), Item("b")])
    assert shop.h2n("export", tmp_path, "--format", name.removeprefix("items.")).status == 0
    assert twin.h2n("import", "items", tmp_path / name).status == 0
    assert list(twin.client.items()) == list(shop.client.items())


def test_a_date_of_publication_orders_the_newest(shop, tmp_path):
    load(shop, tmp_path, "id,pubDate\nb,2024-03-01 10:00\na,2024-03-02 09:00\nc,2023-12-31 08:00\n")
    assert shop.client.recommend(k=3, strategy="newest").ids == ["a", "b", "c"]


def test_only_a_whole_catalogue_makes_an_alias_an_item(shop, tmp_path):
    load(shop, tmp_path, "id,sku\nshirt,S1\n")
    path = saved(tmp_path, "id,stock\nS1,5\n")
    assert "alias of the item 'shirt'" in shop.h2n("import", "items", path).text
    assert shop.h2n("import", "items", path, "--sync").status == 0
    assert aliases(shop) == {"S1": None}
