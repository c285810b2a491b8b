"""An import finds what each line was worth, and an export keeps it."""

import pytest

from tests.files.reading import saved


def values(shop):
    return {event.item_id: (event.type, event.value) for event in shop.client.events()}


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("user,sku,Quantity,UnitPrice\nu,a,3,1.10\nu,b,-2,4\nu,c,1,-5\nu,d,1,\n", [], [3.3, 8, None, None]),
        ("user;sku;qty;price;Line total\nu;a;3;9,00;1.234,50 €\nu;b;-1;9,00;-8,00 €\n", [], [1234.5, 8]),
        ("user,sku,Total\nu,a,30\nu,b,-30\n", [], [None, None]),
        ("user,sku,Total\nu,a,30\nu,b,-30\n", ["--value", "total"], [30, 30]),
        ("user,sku,value\nu,a,red\n", [], [None]),
    ],
)
def test_the_value_is_a_column_or_a_price_times_a_quantity(shop, tmp_path, content, flags, expected):
    result = shop.h2n("import", "events", saved(tmp_path, content), *flags)
    assert result.status == 0, result.text
    assert values(shop) == {
        item: ("return" if item == "b" else "purchase", value) for item, value in zip("abcd", expected, strict=False)
    }
    assert ("--value" in result.text) == ("Total" in content and not flags)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_reads_back_and_adds_no_revenue_twice(bandits, tmp_path, form):
    shop, twin = bandits(), bandits()
    lines = [("a", "purchase", 1234.567), ("b", "return", -0.1), ("c", "view", None)]
    shop.client.record({"user_id": "u", "item_id": item, "type": kind, "value": value} for item, kind, value in lines)
    assert shop.h2n("export", tmp_path, "--format", form).status == 0
    for each in (shop, twin):
        assert each.h2n("import", "events", tmp_path / f"events.{form}").status == 0
        assert each.client.stats().revenue.total == 1234.467
    assert values(twin) == values(shop)


def test_a_refunded_order_comes_to_nothing_whether_or_not_it_was_imported_before(shop, tmp_path):
    head, first = "user,sku,order_id,time,price,status\n", "u,hat,1,2024-01-01,10,completed\n"
    for rows, total in [
        (first + "u,hat,2,2024-01-02,50,completed\n", 60),
        (first + "u,hat,2,2024-01-02,50,refunded\nu,hat,3,2024-01-03,70,refunded\n", 10),
    ]:
        assert shop.h2n("import", "events", saved(tmp_path, head + rows)).status == 0
        assert shop.client.stats().revenue.total == total
