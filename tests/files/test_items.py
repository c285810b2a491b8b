"""How a catalogue's columns are found and read."""

import json

import pytest

from h2n import Item
from h2n_service.files import UnreadableFile
from tests.files.reading import read_items, saved


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("name,Product ID\nx,007\ny,7\n", ["007", "7"]),
        ("sku,id\ns1,a\ns2,b\n", ["a", "b"]),
        ("brand_id,recipeId\n1,10\n1,11\n", ["10", "11"]),
        ("Products\n\nid\n1\n2\n", ["1", "2"]),
        (
            "id\na/b é\n映画\n<b>x</b>\n=1+1\nNA\n'tis\n'007\n",
            ["a/b é", "映画", "<b>x</b>", "=1+1", "NA", "'tis", "007"],
        ),
        ("id\n12345678901234567890123\n1.50\n", ["12345678901234567890123", "1.50"]),
        ("id,x\n1.0,a\n2.0,b\n", ["1", "2"]),
    ],
)
def test_the_id_column_is_found_and_its_ids_are_kept(tmp_path, content, ids):
    assert [item.id for item in read_items(saved(tmp_path, content)).rows] == ids


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("name,colour\nx,red\n", {}, "--id COLUMN. The columns are 'name', 'colour'"),
        ("a_id,b_id\n1,2\n", {}, "'a_id' or 'b_id' could be the item's id"),
        ("id,x\n1,2\n", {"path": ["x,y"]}, "--path names 'y'"),
    ],
)
def test_a_column_that_cannot_be_found_gets_the_flag_that_names_it(tmp_path, content, columns, message):
    with pytest.raises(UnreadableFile, match=message):
        read_items(saved(tmp_path, content), **columns)


@pytest.mark.parametrize(
    ("content", "columns", "categories"),
    [
        ("id,genres\n1,A|B\n2,(no genres listed)\n", {}, [("A", "B"), ()]),
        ("id,category\n1,A; B;A\n", {}, [("A", "B")]),
        ('id,genres\n1,"A, B"\n2,A\n', {}, [("A", "B"), ("A",)]),
        ('id,genres\n1,"A, B"\n2,"B, C"\n', {}, [("A", "B"), ("B", "C")]),
        ('id,category\n1,"Home, Garden"\n2,Toys\n', {}, [("Home, Garden",), ("Toys",)]),
        ('id,category\n1,"Home, Garden"\n', {"separator": ","}, [("Home", "Garden")]),
        ("id,category\n1,Tea &amp; coffee\n2,>100 cm\n3,A>B\n", {}, [("Tea &amp; coffee",), (">100 cm",), ("A > B",)]),
        ("id,category\n1,A/B|C\n", {"level_separator": "/"}, [("A > B", "C")]),
        ('id,categories\n1,"[""A|a"", ""B""]"\n2,"[\'C\']"\n3,[]\n', {}, [("A|a", "B"), ("C",), ()]),
        ('[{"id": 1, "categories": [["A", "B"], ["C"]]}]', {}, [("A > B", "C")]),
        ("id,Subcategory,Category\n1,B,A\n2,,A\n3,B,\n4,,\n", {}, [("A > B",), ("A",), ("(none) > B",), ()]),
        ("id,category_l2,category_l1\n1,B,A\n", {}, [("A > B",)]),
        ("id,department,category\n1,A,B|C\n", {}, [("A > B", "A > C")]),
        ("id,department,category\n1,A,A > B\n", {}, [("A > B",)]),
        ("id,genre1,genre2\n1,A,B\n", {}, [("A", "B")]),
        ("id,top,low,tag\n1,A,B,C\n", {"path": ["TOP,low"], "category": ["tag"]}, [("C", "A > B")]),
        ('[{"id": 1, "category_id": 12}]', {}, [("12",)]),
    ],
)
def test_categories_come_from_lists_in_cells_and_paths_over_columns(tmp_path, content, columns, categories):
    result = read_items(saved(tmp_path, content), **columns)
    assert ([item.categories for item in result.rows], result.bad) == (categories, [])


def test_commas_that_may_separate_categories_get_a_note(tmp_path):
    assert "--separator ','" in read_items(saved(tmp_path, 'id,category\n1,"Home, Garden"\n')).notes


@pytest.mark.parametrize(
    ("header", "cells", "values"),
    [
        ("price", ["12", "12.0", "1.2E+01", "１２", "−3"], [12, 12, 12, 12, -3]),
        ("price", ["3.5", "n/a", "NaN", ""], [3.5, None, None, None]),
        ("price", ["1\xa0234,5", "2,25"], [1234.5, 2.25]),
        ("discount", ["15%", "0"], [0.15, 0]),
        ("weight", ["2 kg", "0.5 kg"], [2, 0.5]),
        ("size", ["22 LB", "12 OZ"], ["22 LB", "12 OZ"]),
        ("size", ["38", "40", "XL"], ["38", "40", "XL"]),
        ("shelf", ["007", "12"], ["007", "12"]),
        ("zip", ["90210", "10001"], ["90210", "10001"]),
        ("brand_id", ["12", "13"], ["12", "13"]),
        ("country", ["NA", "DE", "NULL"], ["NA", "DE", None]),
        ("organic", ["TRUE", "no"], [True, False]),
        ("tags", ["a|b", "c"], [["a", "b"], ["c"]]),
        ("released", ["1970-01-02", "1970-01-03"], [86400, 172800]),
        ("version", ["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        ("specs", ['{"ram": 8}'], [{"ram": 8}]),
    ],
)
def test_a_feature_is_read_as_what_its_column_holds(tmp_path, header, cells, values):
    content = f"id\t{header}\n" + "".join(f"i{n}\t{cell}\n" for n, cell in enumerate(cells))
    result = read_items(saved(tmp_path, content))
    assert ([(item.features or {}).get(header) for item in result.rows], result.bad) == (values, [])


@pytest.mark.parametrize("cell", ["#DIV/0!", "inf"])
def test_a_failed_formula_is_a_bad_row_and_leaves_its_column_numeric(tmp_path, cell):
    result = read_items(saved(tmp_path, f"id,price\na,{cell}\nb,2\n"))
    assert result.rows == [Item("b", (), {"price": 2})]
    assert result.bad[0].startswith(f"line 2: 'price': '{cell}' is not a number")


def test_the_report_covers_every_column_and_counts_cells_read_as_empty(tmp_path):
    path = saved(tmp_path, "id,Unit Price,size,notes,secret\na,n/a,38,,x\nb,2,40,,y\nc,3,XL,,z\n")
    result = read_items(path, ignore=["secret"])
    assert result.readings == {
        "id": "the item's id",
        "Unit Price": "feature unit_price: a number; also attribute price; 1 cell with a mark for no value",
        "size": "feature size: text",
        "notes": "not used: it is empty",
        "secret": "not used: --ignore",
    }
    assert "'XL' on line 4" in result.notes


def test_flags_override_the_reading_of_features(tmp_path):
    path = saved(tmp_path, "id,year,shelf,title\na,1995,007,x\n")
    result = read_items(path, features=["year,shelf"], text=["year"], number=["shelf"])
    assert result.rows[0].features == {"year": "1995", "shelf": 7}


def test_an_empty_active_cell_keeps_the_stored_value(tmp_path):
    result = read_items(saved(tmp_path, "id,active\na,0\nb,\nc,Yes\nd,maybe\n"))
    assert [item.active for item in result.rows] == [False, None, True]
    assert result.bad == ["line 5: 'active': 'maybe' is not true or false; say which with --active-map 'maybe=no'"]


def test_a_json_key_that_first_appears_in_the_last_row_is_read(tmp_path):
    rows = [{"id": n} for n in range(3000)] + [{"id": "last", "active": False, "price": 2}]
    assert read_items(saved(tmp_path, json.dumps(rows))).rows[-1] == Item("last", (), {"price": 2}, False)


def test_a_vector_stands_alone_and_keeps_one_length(tmp_path):
    result = read_items(saved(tmp_path, 'id,title,embedding\na,x,"[0.1, 0.2]"\nb,y,"[0.1]"\n'))
    assert result.rows == [Item("a", (), [0.1, 0.2], attributes={"title": "x"})]
    assert result.bad == ["line 3: 'embedding': has 1 numbers, and the first vector has 2"]


@pytest.mark.parametrize("row", [{"id": 1, "price": "3.50"}, {"id": 1, "features": {"price": "3.50"}}])
def test_json_keeps_its_types_and_numbers_in_quotes_get_a_note(tmp_path, row):
    result = read_items(saved(tmp_path, json.dumps([row])))
    assert result.rows[0].features == {"price": "3.50"}
    assert "numbers as text" in result.notes


def test_an_exact_repeat_and_an_expired_item_are_counted(tmp_path):
    result = read_items(saved(tmp_path, "id,expires_at\na,2001-01-01\na,2001-01-01\n"))
    assert (len(result.rows), result.bad) == (1, [])
    assert "imported once: 1 row" in result.notes
    assert "never recommended: 1 item" in result.notes


@pytest.mark.parametrize(
    ("content", "columns", "features", "vector"),
    [
        ('id,features,vector\na,"{""n"": 1}","[1, 2]"\n', {}, {"n": 1}, [1, 2]),
        ('id,n,vector\na,1,"[1, 2]"\n', {}, [1, 2], None),
        ('id,n,embedding\na,1,"[1, 2]"\n', {"vector": "Embedding"}, {"n": 1}, [1, 2]),
        ('id,features,vector\na,"[3]",\n', {}, [3], None),
        ("id,features,vector\na,soft,yes\n", {}, {"features": "soft", "vector": True}, None),
    ],
)
def test_a_vector_stands_beside_the_features_only_where_that_is_meant(tmp_path, content, columns, features, vector):
    [item] = read_items(saved(tmp_path, content), **columns).rows
    assert (item.features, item.vector) == (features, vector)


def test_a_bad_vector_is_a_bad_row(tmp_path):
    content = 'id;features;vector\na;;[1, 2]\nb;;[1]\nc;[3];[1, 2]\nd;;["x", 2]\n'
    short, second, text = read_items(saved(tmp_path, content)).bad
    assert ("has 1 numbers" in short, "second vector" in second, "must be a number" in text) == (True, True, True)
