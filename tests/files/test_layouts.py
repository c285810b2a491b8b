"""Other systems' exports, through the real command and a real server. Their contents are made up."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from h2n import Item
from tests.files.reading import saved, workbook, zipped

LAYOUTS = Path(__file__).with_name("layouts")


def from_a_german_spreadsheet(text, name):
    if not name.endswith(".csv"):
        return text
    csv.writer(out := io.StringIO(), delimiter=";", quoting=csv.QUOTE_ALL).writerows(cells_of(text))
    return out.getvalue().encode("cp1252")


def cells_of(text):
    return csv.reader(io.StringIO(text), delimiter=";" if ";" in text.splitlines()[0] else ",")


SAVINGS = {
    "as it is": lambda text, _: text,
    "from Windows": lambda text, _: text.replace("\n", "\r\n").encode("utf-16"),
    "gzipped, with a BOM": lambda text, _: gzip.compress(text.encode("utf-8-sig")),
    "from a German spreadsheet": from_a_german_spreadsheet,
    "as a workbook, or zipped": lambda text, name: workbook(cells_of(text)) if ".csv" in name else zipped({name: text}),
}


@pytest.fixture(params=SAVINGS)
def load(request, shop, tmp_path):
    def run(kind, name, *flags, status=0):
        path = saved(tmp_path, SAVINGS[request.param]((LAYOUTS / name).read_text(), name), name)
        result = shop.h2n("import", kind, path, *flags, *["--no-wait"] * (kind != "items"))
        assert result.status == status, result.text
        return result.text

    return run


def offered(shop, **request):
    items = shop.client.recommend(k=10, preview=True, **request).items
    return {item.id: item.attributes for item in items}


def rows(shop):
    return sorted((each.user_id, each.items[0].id, each.items[0].label) for each in shop.client.log())


def test_a_hidden_item_of_gorse_is_inactive(shop, load):
    assert "1 as 'IsHidden' is True" in load("items", "hidden.jsonl")
    assert set(offered(shop)) == {"lamp"}


def test_of_woocommerce_only_what_is_published_visible_and_in_stock_is_active(shop, load):
    dry_run = load("items", "woocommerce.csv", "--dry-run")
    assert "not recommended: 3 items" in dry_run
    assert load("items", "woocommerce.csv").splitlines()[:-1] == dry_run.splitlines()[:-1]
    found = offered(shop, where={"price": {"$lt": 10}}, categories=["Gifts"], return_attributes=["title", "price"])
    assert found == {"11": {"title": "Blue mug", "price": 9.5}}
    assert set(offered(shop)) == {"11"}


def test_a_merchant_feed_has_categories_prices_and_availability(shop, load):
    load("items", "merchant.tsv")
    assert {tuple(item.categories) for item in shop.client.items()} == {("Outdoors > Camping > Tents",)}
    assert offered(shop, return_attributes=["price"]) == {"tent-1": {"price": 120}}


def test_shopifys_variants_are_one_item(shop, load):
    load("items", "shopify.csv")
    assert {item.id: item.active for item in shop.client.items()} == {"wool-sock": True, "rain-hat": False}
    sock = {"title": "Wool sock", "brand": "Northloom", "price": 12, "image": "a.jpg", "tags": ["warm", "wool"]}
    assert offered(shop, where={"tags": "wool"}, return_attributes=list(sock)) == {"wool-sock": sock}


def test_a_row_for_each_category_is_one_item(shop, load):
    load("items", "long-form.csv")
    assert {item.id: list(item.categories) for item in shop.client.items()} == {
        "r1": ["Pizza", "Pasta"],
        "r2": ["Sushi"],
    }


@pytest.mark.parametrize("path", ["Food>Bakery", "Food > Bakery"])
def test_a_filter_finds_a_path_in_either_spelling(shop, load, path):
    load("items", "tight-path.csv")
    assert set(offered(shop, categories=[path])) == set(offered(shop, where={"$category": path})) == {"b1"}
    assert set(offered(shop, categories=[path], candidates=list(shop.client.items()))) == {"b1"}


def test_a_catalogue_without_a_header_needs_its_columns_named(shop, load):
    assert "--columns" in load("items", "double-colon.dat", status=1)
    load("items", "double-colon.dat", "--columns", "id,title,genres")
    first, _ = shop.client.items()
    assert (first.features, list(first.categories)) == ({"title": "The Quiet Harbour (1994)"}, ["Drama", "Romance"])


@pytest.mark.parametrize("names", ["user_id,item_id,rating,time", "user_id,item_id,rating"])
def test_a_log_without_a_header_keeps_its_first_row(shop, load, names):
    assert "--header-line" not in load("log", "no-header.tsv", status=1)
    load("log", "no-header.tsv", "--columns", names, "--reward-scale", "0,5")
    assert rows(shop) == [("7", "118", 0.4), ("7", "301", 0.8), ("9", "301", 1)]


def test_recboles_types_are_not_part_of_the_names(shop, load):
    load("log", "typed-header.inter", "--reward-scale", "0,5")
    assert rows(shop) == [("7", "301", 0.8), ("9", "118", 0.4)]


def test_gorses_feedback_is_events_with_their_types(shop, load):
    assert "'read' (1 row)" in load("log", "feedback.jsonl", status=1)
    load("log", "feedback.jsonl", "--type-map", "read=view")
    found = {(event.user_id, event.item_id, event.type) for event in shop.client.events()}
    assert found == {("u1", "lamp", "like"), ("u1", "stool", "view"), ("u2", "stool", "dislike")}


def test_a_negative_quantity_is_a_return(shop, load):
    shop.client.upsert([Item("A10")])
    report = load("log", "returns.csv", "--positives")
    assert ("Read as returns, by 'Quantity': 1 row" in report, "items of 2 events" in report) == (True, True)
    found = {(event.item_id, event.type, event.basket_id) for event in shop.client.events()}
    assert found == {("A10", "purchase", "5001"), ("B22", "purchase", "5001"), ("B22", "return", "C5002")}


def test_ids_that_numpy_saved_as_floats_are_whole(shop, load):
    load("log", "numpy-ids.csv")
    assert rows(shop) == [("1", "301", 1), ("2", "118", 1)]


def test_an_amazon_path_whose_levels_are_sentences_imports(shop, tmp_path):
    levels = ["Clothing, Shoes & Jewelry", "Men", *(f"{n}. Machine wash cold with like colours" * 4 for n in range(5))]
    file = tmp_path / "meta.json"
    file.write_text(json.dumps({"asin": "B0001", "title": "Socks", "categories": [levels]}) + "\n")
    done = shop.h2n("import", "items", file)
    assert done.status == 0, done.text
    assert shop.client.item("B0001").categories == (" > ".join(levels),)


def done(shop):
    return sorted((each.user_id, each.item_id, each.type) for each in shop.client.events())


def active(shop):
    return {item.id: item.active for item in shop.client.items()}


def test_the_items_of_ga4_are_within_its_events(shop, load):
    load("events", "pseudo-id.jsonl")
    expected = [("c1", "mug", "purchase"), ("c1", "mug", "view"), ("c1", "tea", "purchase"), ("c2", "pot", "view")]
    assert done(shop) == expected
    assert "4 events had been imported before" in load("events", "pseudo-id.jsonl", "--item", "items[].item_id")


def test_snowplows_types_and_times_are_found(shop, load):
    load("events", "unseen-type-time.csv")
    assert [kind for *_, kind in done(shop)] == ["cart", "view", "purchase", "view"]
    assert min(each.time for each in shop.client.events()) == 1777716000.12


def test_types_that_say_little_are_left_out_and_counted(shop, load):
    assert "'remove_from_cart' (1 row)" in load("events", "remove-from-cart.csv")
    assert done(shop) == [("c1", "p1", "cart")]
    assert "'view' (1 row)" in load("events", "shared-event-id.csv", "--skip-types", "view")
    assert done(shop)[1:] == [("c1", "p1", "purchase"), ("c1", "p2", "purchase")]


def test_each_guests_order_is_a_user_of_its_own(shop, load):
    load("events", "guest-zero.csv")
    assert [user for user, *_ in done(shop)] == ["7", "9", "guest-502", "guest-503", "guest-504"]
    assert min(each.time for each in shop.client.events()) == 1777716000


def test_a_cancelled_order_is_left_out(shop, load):
    load("events", "cancelled-at.csv")
    assert done(shop) == [("c1", "MUG", "purchase")]


def test_shopifys_orders_find_the_products_of_its_api_by_sku(shop, load):
    load("items", "nested-variants.json")
    assert offered(shop, return_attributes=["price", "stock"]) == {"1": {"price": 9, "stock": 5}}
    report = load("events", "user-name.csv")
    assert ("personal data" in report, "Every event names an item" in report) == (True, True)
    assert [user for user, *_ in done(shop)] == ["ana@example.com", "ben@example.com"]


def test_a_merchant_feed_in_xml(shop, load):
    load("items", "feed.xml")
    assert active(shop) == {"m1": True, "p1": False}
    assert offered(shop, categories=["Kitchen"], return_attributes=["price"]) == {"m1": {"price": 9}}


def test_prestashops_names_are_read_without_their_hints(shop, load):
    load("items", "hinted-header.csv")
    assert offered(shop, categories=["Lighting"], return_attributes=["price"]) == {"1": {"price": 24.5}}


def test_a_header_in_another_language_stops_with_the_columns_that_may_matter(shop, load):
    report = load("items", "translated-header.csv", status=1)
    assert ("--active 'Veröffentlicht': 'Veröffentlicht', which has '1', '-1'" in report, active(shop)) == (True, {})
    load("items", "translated-header.csv", "--active", "Veröffentlicht,Sichtbarkeit im Katalog,Vorrätig?")
    assert active(shop) == {"10": True, "11": False, "12": False}


def test_bigcommerce_has_no_level_p_and_no_sale_at_0(shop, load):
    load("items", "type-as-level.csv")
    assert offered(shop, return_attributes=["price"]) == {"71": {"price": 24.5}, "73": {"price": 4}}
    assert shop.client.item("71").categories == ("Home > Lighting", "Sale")


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("id-list.csv", "related", [["102", "103", "104"], ["101", "103"], ["101", "102", "104"]]),
        ("wrapped-values.csv", "isbn", ["0123456789", None]),
        ("serial-date.csv", "release_date", [1741046400, 1737763200]),
        ("short-rows.csv", "attribute_1_value(s)", [None, "L", "S"]),
    ],
)
def test_a_value_is_read_as_it_was_meant(shop, load, name, key, expected):
    load("items", name)
    assert [item.features.get(key) for item in shop.client.items()] == expected


IMPORTED_BEFORE = json.loads(Path(__file__).with_name("imported-by-0.2.0.json").read_text())


@pytest.mark.parametrize("name", IMPORTED_BEFORE)
def test_a_file_that_the_last_release_imported_adds_nothing_though_it_is_now_read_otherwise(shop, load, name):
    assert shop.client.record(IMPORTED_BEFORE[name]).recorded == len(IMPORTED_BEFORE[name])
    assert "Imported 0 events" in load("events", name)
