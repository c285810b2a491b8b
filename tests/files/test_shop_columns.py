"""Availability, variants, returns and attributes, in other spellings than those of the sample layouts."""

import time

import pytest

from h2n import Item
from h2n_service.files import UnreadableFile
from tests.files.reading import read_events, read_items, saved


@pytest.mark.parametrize(
    ("column", "on", "off"),
    [
        ("availability", "preorder", "out of stock"),
        ("Availability", "https://schema.org/BackOrder", "https://schema.org/Discontinued"),
        ("stock_status", "instock", "outofstock"),
        ("Status", "Published", "Archived"),
        ("visibility", "Catalog, Search", "Not Visible Individually"),
        ("is_deleted", "0", "1"),
        ("enabled", "yes", "no"),
        ("sold_out", "false", "true"),
        ("Inventory Qty", "3", "0"),
        ("deleted_at", "", "2031-01-02"),
    ],
)
def test_availability_is_read_in_any_usual_spelling(tmp_path, column, on, off):
    result = read_items(saved(tmp_path, f"id;{column}\na;{on}\nb;{off}\n"))
    assert [item.active for item in result.rows] == [True, False]
    assert f"1 as {column!r}" in result.notes


def test_an_unclear_status_stops_the_import_until_a_flag_settles_it(tmp_path):
    path = saved(tmp_path, "id,status\na,active\nb,review\nc,review\n")
    with pytest.raises(UnreadableFile, match=r"'status'.*'review' \(2 rows\).*--active-map 'review=no'"):
        read_items(path)
    assert [item.active for item in read_items(path, active_map={"review": False}).rows] == [True, False, False]
    assert [item.active for item in read_items(path, text=["status"]).rows] == [None] * 3


@pytest.mark.parametrize(
    "content", ["id,published\na,1999\nb,2004\n", "id,state\na,Texas\nb,Ohio\n", "id,stock\na,0\n"]
)
def test_a_usual_name_with_another_meaning_takes_nothing_out_of_service(tmp_path, content):
    assert {item.active for item in read_items(saved(tmp_path, content)).rows} == {None}


def test_an_item_is_in_stock_while_any_variant_is(tmp_path):
    content = "id,title,size,stock\na,Sock,S,0\na,Sock,M,2\na,Sock,L,3\nb,Hat,S,0\nb,Hat,M,0\n"
    rows = read_items(saved(tmp_path, content)).rows
    assert [(item.active, item.features["stock"]) for item in rows] == [(True, 5), (False, 0)]


def test_woocommerces_variations_join_their_parent(tmp_path):
    content = "ID,Type,SKU,Name,Published,Regular price,Parent\n8,variation,t-s,Tee S,1,9,t\n7,variable,t,Tee,1,,\n"
    [item] = read_items(saved(tmp_path, content)).rows
    assert (item.id, item.attributes) == ("7", {"title": "Tee", "price": 9})


@pytest.mark.parametrize(
    ("column", "sale", "undone", "expected"),
    [
        ("Qty", "2", "(1)", ["purchase", "return"]),
        ("amount", "$4.00", "-$4.00", ["purchase", "return"]),
        ("is_refunded", "no", "yes", ["purchase", "return"]),
        ("Financial Status", "paid", "voided", ["purchase"]),
    ],
)
def test_what_undoes_a_purchase_is_no_purchase(tmp_path, column, sale, undone, expected):
    result = read_events(saved(tmp_path, f"user,item,time,{column}\nu,a,1,{sale}\nu,a,2,{undone}\n"))
    assert [row["type"] for row in result.rows] == expected
    assert f"by {column!r}: 1 row" in result.notes


def test_every_line_of_a_shopify_order_has_its_status_and_its_basket(tmp_path):
    content = "Name,Email,Financial Status,Lineitem sku\n#1,u,refunded,a\n#1,u,,b\n#2,u,paid,a\n#2,u,,c\n"
    found = [(row["basket_id"], row["type"]) for row in read_events(saved(tmp_path, content), user="Email").rows]
    assert sorted(found) == [("#1", "return")] * 2 + [("#2", "purchase")] * 2


def test_named_attributes_are_not_features_and_keep_the_stored_ones_beside_them(shop, tmp_path):
    shop.client.upsert([Item("a", attributes={"margin": 0.3, "stores": ["s9"], "colour": "red"})])
    path = saved(tmp_path, "id,title,Price,stores,colour\na,Tea,3.5,s1|s2,\nb,Jam,4,s2,blue\n")
    assert shop.h2n("import", "items", path, "--attributes", "price,stores", "--attributes", "colour").status == 0
    tea, _ = shop.client.items()
    assert (tea.features, tea.attributes) == ({"title": "Tea"}, {"margin": 0.3, "price": 3.5, "stores": ["s1", "s2"]})
    assert shop.client.recommend(k=2, where={"stores": "s1"}).ids == ["a"]


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_an_export_keeps_attributes(bandits, tmp_path, file_format):
    original, copy = bandits(), bandits()
    original.client.upsert([Item("a", attributes={"price": 3, "code": "007", "=x": ["=1+1", True]}), Item("b")])
    copy.client.upsert([Item("a", attributes={"stale": 1}), Item("b", attributes={"stale": 1})])
    assert original.h2n("export", tmp_path, "--format", file_format, "--only", "items").status == 0
    assert copy.h2n("import", "items", tmp_path / f"items.{file_format}").status == 0
    assert list(copy.client.items()) == list(original.client.items())


def test_a_description_is_the_title_where_nothing_else_names_a_product(tmp_path):
    [item] = read_items(saved(tmp_path, "StockCode,Description\n1,WHITE LANTERN\n")).rows
    assert item.attributes == {"title": "WHITE LANTERN"}


def test_a_last_row_with_an_id_is_a_product_whatever_its_name(tmp_path):
    assert len(read_items(saved(tmp_path, "id,name,price\n102,Soap,2\n103,Total,5\n")).rows) == 2


@pytest.mark.parametrize(("column", "word"), [("stock", "backorder"), ("Stock", "parent"), ("size", "One Size")])
def test_a_column_of_numbers_may_have_a_few_words(tmp_path, column, word):
    result = read_items(saved(tmp_path, f"id,{column}\nodd,{word}\n" + "".join(f"{n},{n}\n" for n in range(1, 60))))
    assert (len(result.rows), result.bad, result.rows[0].active is False) == (60, [], False)


@pytest.mark.parametrize("first", ["", "Home > Cups"])
def test_shopifys_type_stands_in_for_an_empty_category(tmp_path, first):
    rows = read_items(saved(tmp_path, f"Handle,Product category,Type\nmug,{first},Mugs\npot,,Pots\n")).rows
    assert [item.categories for item in rows] == [(first or "Mugs",), ("Pots",)]


@pytest.mark.parametrize(
    ("columns", "cells", "price"),
    [
        ("price,sale_price", "9.00 EUR,7.00 EUR", 7),
        ("price,sale_price,sale_price_effective_date", "9 EUR,7 EUR,2001-01-01T00:00Z/2002-01-01T00:00Z", 9),
        ("Regular price,Sale price,Date sale price starts", "9,7,2099-06-01", 9),
        ("Regular price,Sale price,Date sale price starts,Date sale price ends", "9,7,2001-06-01,2099-06-01", 7),
    ],
)
def test_the_price_is_the_one_that_holds_now(tmp_path, columns, cells, price):
    assert read_items(saved(tmp_path, f"id,{columns}\na,{cells}\n")).rows[0].attributes["price"] == price


def test_merchants_groups_become_items_and_replace_stored_variants_only_when_told(shop, tmp_path):
    content = "id,item_group_id,title,availability\ns,tee,Tee S,out_of_stock\nm,tee,Tee M,in_stock\nc,,Cap,in_stock\n"
    path = saved(tmp_path, content)
    assert shop.h2n("import", "items", path, "--ignore", "item_group_id").status == 0
    stopped = shop.h2n("import", "items", path)
    assert (stopped.status, "--sync --force" in stopped.text, len(list(shop.client.items()))) == (1, True, 3)
    assert shop.h2n("import", "items", path, "--sync", "--force").status == 0
    found = {item.id: (item.active, list(item.aliases or ())) for item in shop.client.items()}
    assert found == {"tee": (True, ["s", "m"]), "c": (True, [])}


def test_magentos_parent_has_its_variants_stock(tmp_path):
    content = 'sku,name,qty,configurable_variations\nT-S,S,2,\nT-M,M,3,\nT,Tee,0,"sku=T-S,size=S|sku=T-M,size=M"\n'
    [item] = read_items(saved(tmp_path, content)).rows
    assert (item.id, item.active, item.attributes["stock"], item.aliases) == ("T", True, 5, ("T-S", "T-M"))


def test_bigcommerces_options_belong_to_the_product_above_them(tmp_path):
    content = """Item Type,Product ID,Product Name,Product Code/SKU,Allow Purchases?,Track Inventory,Current Stock Level
Product,71,Tee,TEE,Y,by option,0
  SKU,72,[RB]Size=S,TEE-S,,,0
  SKU,73,[RB]Size=M,TEE-M,,,4
  Rule,1,,TEE-M,Y,,
Product,72,Cap,CAP,Y,by option,0
  SKU,74,[RB]Size=S,CAP-S,,,0
"""
    result = read_items(saved(tmp_path, content))
    found = [(item.id, item.attributes["title"], item.active, item.aliases) for item in result.rows]
    assert found == [("71", "Tee", True, ("TEE", "TEE-S", "TEE-M")), ("72", "Cap", False, ("CAP", "CAP-S"))]


def test_prestashops_permission_to_order_is_no_stock(tmp_path):
    head = "Product ID;Quantity;Visibility;Available for order (0 = No, 1 = Yes)\n"
    rows = read_items(saved(tmp_path, head + "1;3;both;1\n2;0;both;1\n3;3;none;1\n4;3;both;0\n")).rows
    assert [item.active for item in rows] == [True, False, False, False]


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        ("item_id,order_id,product_id,user\n8,1,5,u\n9,1,6,u\n", "--item product_id"),
        ("order_id,Item #,SKU,user\n1,1,a,u\n1,2,b,u\n2,1,a,v\n", "--item SKU"),
        ("user,store_id,product_name\nu,1,Tea\n", "--item product_name"),
        ("user,item,price,aktion\n" + "u,a,1,ansehen\nu,b,1,kaufen\n" * 2, "--type aktion"),
        ("user,item,order_id,status\nu,a,1,Completed\nu,b,2,Storniert\n", "--skip-types Storniert"),
    ],
)
def test_orders_whose_meaning_is_open_stop_with_the_flag_that_settles_it(tmp_path, content, flag):
    with pytest.raises(UnreadableFile, match=flag):
        read_events(saved(tmp_path, content))


def test_a_status_means_what_a_flag_says(tmp_path):
    path = saved(tmp_path, "user,item,status\nu,a,Versendet\nu,b,Storniert\nu,c,closed\nu,d,Declined\n")
    rows = read_events(path, type_map={"Versendet": "purchase", "closed": "return"}, skip_types=["Storniert"]).rows
    assert [(row["item_id"], row["type"]) for row in rows] == [("a", "purchase"), ("c", "return")]


def test_a_shops_till_is_no_customer(tmp_path):
    path = saved(tmp_path, "Name,Email,Lineitem sku,Device ID\n#1,u@example.com,a,\n#2,,a,1\n#2,,b,\n#3,,a,1\n")
    assert [row["user_id"] for row in read_events(path).rows] == ["guest-#2", "guest-#2", "guest-#3", "u@example.com"]


def test_a_later_event_is_not_taken_for_one_that_was_imported_without_a_time(shop, tmp_path):
    assert shop.h2n("import", "events", saved(tmp_path, "user,item\nu,a\n"), "--no-wait").status == 0
    later = saved(tmp_path, f"user,item,purchase_date\nu,a,{int(time.time()) + 60}\n")
    assert "Imported 1 event" in shop.h2n("import", "events", later, "--no-wait").text
