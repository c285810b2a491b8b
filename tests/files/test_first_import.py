"""`h2n import FILE...`, and the questions that an import asks on a terminal."""

import os
import pty
import subprocess

import pytest

from harness.h2n_processes import H2N
from tests.files.reading import saved
from tests.files.test_layouts import LAYOUTS, active

PRODUCTS = "sku,name,category\n" + "".join(f"p{n},Thing {n},Shelf {n % 2}\n" for n in range(12))
ORDERS = "order_id,customer_id,sku,Description,date\n" + "".join(
    f"{user},c{user},p{item},Line {item},2024-01-01\n" for user in range(30) for item in range(user % 3, 12, 3)
)


def test_two_files_in_any_order_end_with_what_a_customer_and_a_product_get(shop, tmp_path):
    done = shop.h2n("import", saved(tmp_path, ORDERS, "a.csv"), saved(tmp_path, PRODUCTS, "b.csv"))
    assert (done.status, shop.client.stats().items, shop.client.stats().events) == (0, 12, 120), done.text
    customer, product = done.text.partition("They now get:")[2].split("Beside Thing")
    assert customer.count("Thing") == product.count("Thing") == 5


def test_a_bad_second_file_leaves_the_first_unstored(shop, tmp_path):
    done = shop.h2n("import", saved(tmp_path, PRODUCTS, "a.csv"), saved(tmp_path, ORDERS + "9,c,p1,x,never\n", "b.csv"))
    assert (done.status, "line 122" in done.text, shop.client.stats().items) == (1, True, 0)


def test_order_lines_alone_give_an_empty_bandit_its_catalogue(shop, tmp_path):
    assert shop.h2n("import", saved(tmp_path, ORDERS)).status == 0
    assert (shop.client.stats().items, shop.client.item("p3").features) == (12, {"title": "Line 3"})
    assert shop.h2n("import", saved(tmp_path, ORDERS + "99,c,postage,Postage,2024-01-02\n")).status == 0
    assert shop.client.stats().items == 12


@pytest.mark.slow
def test_on_a_terminal_it_asks_and_prints_the_command_for_next_time(shop, embedded_server):
    command = [*H2N, "import", LAYOUTS / "translated-header.csv", "--url", embedded_server.url]
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"9\n1 2 3\n")
        ended = subprocess.run([*command, "--bandit", shop.client.bandit], stdin=theirs, stderr=theirs, timeout=120)
        printed = terminal.read(2**16).decode()
    os.close(theirs)
    assert (ended.returncode, printed.count("Which ones?")) == (0, 2), printed
    assert "Next time, run: h2n import items" in printed
    assert "--active 'Sichtbarkeit im Katalog' --active 'Vorrätig?'" in printed
    assert active(shop) == {"10": True, "11": False, "12": False}
