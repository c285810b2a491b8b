"""Files as people save them give the same items as a clean one, or a message that names the cause."""

import csv
import gzip
import io
import json
import tracemalloc
from datetime import datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Item
from h2n_service.files import Dialect, UnreadableFile
from h2n_service.files.formats import delimited, open_table, source
from h2n_service.files.formats.source import Source
from tests.files.reading import read_items, saved, workbook, zipped

CLEAN = 'id,title,category,price\n007,"Café, noir",Food > Drinks,3.5\na2,Crème brûlée,Food|Sale,1234.25\n'
GERMAN = "id;title;category;price\n007;Café, noir;Food > Drinks;3,5\na2;Crème brûlée;Food|Sale;1.234,25\n"
RECORDS = [
    {"id": "007", "title": "Café, noir", "category": ["Food > Drinks"], "price": 3.5},
    {"id": "a2", "title": "Crème brûlée", "category": ["Food", "Sale"], "price": 1234.25},
]
EXPECTED = [
    Item("007", ("Food > Drinks",), {"title": "Café, noir", "price": 3.5}),
    Item("a2", ("Food", "Sale"), {"title": "Crème brûlée", "price": 1234.25}),
]


def parquet(table):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer)
    return buffer.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "a zip from macOS": zipped({"x/a.csv": GERMAN.encode("cp1252"), "__MACOSX/x/._a.csv": b"\0", "README": "Hello"}),
    "a workbook with a title and an empty sheet": workbook([["Products"], [], *csv.reader(io.StringIO(CLEAN))], []),
    "a zipped workbook": zipped({"a.xlsx": workbook(csv.reader(io.StringIO(CLEAN)))}),
    "a title": "Products\n\n" + CLEAN,
    "a title with commas": "Products, spring range, all shops\n" + CLEAN,
    "a padded title": "Spring range;;;\n;;;\n" + GERMAN,
    "export details": "Exported:,2031-05-01\nRows:,2\n\n" + CLEAN,
    "group names": "Product,,Shop,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\na2", "\n\n,,,\n  \na2") + ",,,\n\n",
    "headers in another case": CLEAN.replace("id,title,category,price", "ID, Title ,CATEGORY,Price"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces after separators": CLEAN.replace('7,"', '7, "').replace(",Food", ", Food"),
    "a totals row": CLEAN + "Total,,,1237.75\n",
    "a repeated header": CLEAN.replace("\na2", "\nid,title,category,price\na2"),
    "a pandas index": ",".join(["", CLEAN.replace("\n007", "\n0,007").replace("\na2", "\n1,a2")]),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "currency": CLEAN.replace("3.5", "$3.50").replace("1234.25", '"$1,234.25"'),
    "JSON": json.dumps(RECORDS),
    "indented JSON in UTF-16": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "JSON in an envelope": json.dumps({"count": 2, "tags": ["x"], "products": RECORDS, "next": None}),
    "indented JSON in an envelope": json.dumps({"products": RECORDS}, indent=2),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "gzipped JSON Lines": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "Parquet": parquet(pyarrow.Table.from_pylist(RECORDS)),
    "gzipped Parquet": gzip.compress(parquet(pyarrow.Table.from_pylist(RECORDS))),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_items_whatever_the_file_is_called(tmp_path, spelling):
    result = read_items(saved(tmp_path, SPELLINGS[spelling], "export.dat"))
    assert (result.rows, result.bad) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("spelling", "note"), [("a title", "line 3"), ("a totals row", "Line 4"), ("a repeated header", "repeated")]
)
def test_lines_that_are_passed_over_are_mentioned(tmp_path, spelling, note):
    assert note in read_items(saved(tmp_path, SPELLINGS[spelling])).notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,title\n", "no rows"),
        ("[]", "no rows"),
        ("1,Toy Story,3.5\n2,Heat,4\n", "no header"),
        ("id,price,price\na,1,2\n", "2 columns 'price'"),
        ("id,Price,PRICE\na,1,2\n", "both be the feature 'price'"),
        ("id;price\na;1.234\n", r"Line 2, column 'price'.*1\.234 or 1234.*--decimal"),
        ('id,price\na,"1,234"\n', "1234 or 1.234.*--decimal"),
        ("id,expires\na,01/02/2031\n", "Line 2.*--dates day-first"),
        (b"PK\x03\x04rest", "archive is damaged"),
        (bytes(100), "not text"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 'a.csv', 'b.csv'"),
        (workbook([["id"], ["a"]], [["id"], ["b"]]), "--sheet 'Sheet 2'"),
        (workbook([["id"], *[[]] * 20_000, [None] * 2000 + ["far"]]), "the limit is 20,000,000"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><rss><item><id>&b;</id></item></rss>', "declares entities"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "file.csv">]><rss><item><id>&b;</id></item></rss>', "declares entities"),
        ("<rss><item><id>a</id></item><item>", "cut short"),
        ("<urlset><url>a</url></urlset>", "no feed"),
        ("<!doctype html>\n<p>Sign in</p>", "markup"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (SPELLINGS["Parquet"][:-20], "cut short"),
        ('[\n{"id": "a"},\n{"id": "b"}\n', "cut short"),
        ('[\n{"id": "a"},\n{"id": b}\n]', "not valid JSON.*offset 22"),
        ('{"items": [{"id": 1}], "errors": [{"id": 2}]}', "Both 'items' and 'errors'"),
        ('{\n"a": {"title": "x"}\n}', "no list of objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_unreadable_or_ambiguous_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(UnreadableFile, match=f"(?s){cause}"):
        read_items(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "dialect", "features"),
    [
        ("id;x\na;1.234\n", {"decimal": "comma"}, {"x": 1234}),
        ("id;x\na;1.234\n", {"decimal": "point"}, {"x": 1.234}),
        ("id;x;y\na;1.234;0,5\n", {}, {"x": 1234, "y": 0.5}),
        ("id,x\na,1.234\n", {}, {"x": 1.234}),
        ("id,x\na,01/02/1970\n", {"dates": "month-first"}, {"x": 86400}),
        ("id,x\na,Привет\n".encode("cp1251"), {"encoding": "cp1251"}, {"x": "Привет"}),
        ("id,x\na,Привет мир\n".encode("cp1251"), {}, {"x": "Привет мир"}),
        (workbook([["id", "x"], ["a", 1]], [["id", "x"], ["b", 2]]), {"sheet": "Sheet 2"}, {"x": 2}),
        (workbook([["id", "x"], ["a", datetime(1970, 1, 2, 0, 1)]]), {}, {"x": 86460}),
        ("id:x\na:1\n", {"delimiter": ":"}, {"x": 1}),
        ("id,y\nid,x\na,1\n", {"header_line": 2}, {"x": 1}),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_a_flag_or_another_column_settles_what_is_ambiguous(tmp_path, content, dialect, features):
    assert read_items(saved(tmp_path, content), dialect).rows[0].features == features


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(UnreadableFile, match=f"Cannot read {path}"):
            read_items(path)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (b"x,Tea", "2 cells and the header has 3"),
        (b"x,Tea, green,3", "4 cells and the header has 3"),
        (b'x,"Tea,3', "quote is not closed"),
        (b",Tea,3", "no id"),
        (b"1.23457E+12,Tea,3", "spreadsheet has rounded"),
        (b"x,Tea,cheap", "'price': 'cheap' is not a number"),
        (b"x,Tea,1e999", "not a finite number"),
        (b"x,Tea,1e155", "price: must be a finite number"),
        (b"x,Tea,007", "leading zero"),
        (b"x,T\x00ea,3", "NUL"),
        (b"x,T\xffea,3", "bytes that are not text"),
        (b"i5,Other,3", "also on line 7"),
    ],
)
def test_one_bad_row_among_thousands_is_reported_with_its_line_and_costs_no_other(tmp_path, row, problem):
    rows = [f'i{n},"Thé {n}",{n}.5'.encode() for n in range(2500)]
    rows.insert(2300, row)
    result = read_items(saved(tmp_path, b"id,title,price\n" + b"\n".join(rows)))
    assert len(result.rows) == 2500
    [bad] = result.bad
    assert bad.startswith("line 2302: ")
    assert problem in bad


def test_lines_are_counted_through_titles_blank_lines_and_cells_with_line_breaks(tmp_path):
    result = read_items(saved(tmp_path, 'Products\n\nid,title\na,"two\nlines"\n\n,nameless\n'))
    assert result.rows[0].features == {"title": "two\nlines"}
    assert result.bad == ["line 7: 'id': the item has no id"]


def test_a_bad_json_line_costs_no_other(tmp_path):
    lines = ['{"id": "a"}', '{"id": "b"', "[1]", '{"id": "\\ud800"}', '{"id": true}', "[" * 10_000, '{"id": 7}']
    result = read_items(saved(tmp_path, "\n".join(lines)))
    assert [item.id for item in result.rows] == ["a", "7"]
    assert [bad.split(":")[0] for bad in result.bad] == [f"line {n}" for n in range(2, 7)]


def test_tab_separated_files_need_no_quoting(tmp_path):
    result = read_items(saved(tmp_path, 'id\tname\na\t"Weird Al" Yankovic\nb\t12" vinyl\n'))
    assert [item.features["name"] for item in result.rows] == ['"Weird Al" Yankovic', '12" vinyl']


def test_the_report_shows_a_word_of_a_file_that_passes_for_windows_1252(tmp_path):
    assert "'CafŽ'. Is that wrong?" in read_items(saved(tmp_path, "id,title\na,Café\n".encode("mac-roman"))).notes


def test_an_accent_on_the_last_line_decides_the_encoding(tmp_path):
    content = "id,title\n" + "".join(f"{n},{'plain' * 200}\n" for n in range(1100)) + "last,Café\n"
    assert read_items(saved(tmp_path, content.encode("cp1252"))).rows[-1].features == {"title": "Café"}


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_memory_does_not_follow_the_size_of_the_file(tmp_path, kind):
    text = "x" * 10_000
    rows = [f"{n},{text}\n" if kind == "csv" else f'{{"id": {n}, "t": "{text}"}},\n' for n in range(3000)]
    path = saved(tmp_path, "id,t\n" + "".join(rows) if kind == "csv" else f"[{''.join(rows)[:-2]}]")
    tracemalloc.start()
    try:
        count = sum(len(batch.lines) for batch in open_table(Source(path), Dialect(), "id".__eq__).batches())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 3000
    assert peak < path.stat().st_size / 2


def test_parquet_types_become_plain_values(tmp_path):
    table = pyarrow.table(
        {
            "id": [1.0, 2.0, None],
            "price": [Decimal("3.50"), None, None],
            "weight": [float("nan"), 2.0, None],
            "expires_at": pyarrow.array([datetime(2040, 1, 1), None, None], pyarrow.timestamp("ns")),
            "sizes": pyarrow.array([[("eu", 40)], None, None], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        }
    )
    result = read_items(saved(tmp_path, parquet(table)))
    assert result.rows == [
        Item("1", (), {"price": 3.5, "sizes": {"eu": 40}}, None, 2208988800),
        Item("2", (), {"weight": 2}),
    ]
    assert result.bad == ["row 3: 'id': the item has no id"]


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.csv": content})])
def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(source, "ANY_SIZE", 10**6)
    with pytest.raises(UnreadableFile, match="unpacks to over 1,000,000 bytes"):
        read_items(saved(tmp_path, pack(b"id\n" + b"a\n" * 10**6)))


RSS = """<rss><channel><title>News</title><item><title>Rain</title><link>https://example.com/a</link><guid>a</guid>
<pubDate>Fri, 02 Jan 1970 01:00:00 +0100</pubDate><category>Local</category>
<category>Sky</category></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><id>feed</id><entry><id>a</id><title><![CDATA[Rain]]></title>
<link href="https://example.com/a"/><published>1970-01-02T00:00:00Z</published><category term="Local"/>
<category term="Sky"/><content type="html">&lt;p&gt;Long</content></entry></feed>"""


@pytest.mark.parametrize("feed", [RSS, ATOM], ids=["RSS", "Atom"])
def test_a_feed_of_articles_is_a_catalogue(tmp_path, feed):
    [item] = read_items(saved(tmp_path, feed)).rows
    assert (item.id, item.categories, item.attributes) == ("a", ("Local", "Sky"), {"published_at": 86400})
    assert (item.features["title"], item.features["link"]) == ("Rain", "https://example.com/a")


@pytest.mark.parametrize("kind", ["CSV", "JSON", "Parquet"])
def test_neither_a_name_nor_a_cell_becomes_sql_or_a_pattern(tmp_path, kind):
    name, cell = """x"); drop table cells; --'/~{0}""", """'); DELETE FROM cells; -- $1 ? {0} \\"""
    csv.writer(text := io.StringIO()).writerows([["id", name], [cell, cell]])
    rows = [{"id": cell, name: cell}]
    content = {"CSV": text.getvalue(), "JSON": json.dumps(rows), "Parquet": parquet(pyarrow.Table.from_pylist(rows))}
    [item] = read_items(saved(tmp_path, content[kind], "it's [a]*.gz")).rows
    assert (item.id, list(item.features.values())) == (cell, [cell])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text('a1 ",\n\r#', max_size=4), min_size=2, max_size=2), max_size=3), st.booleans())
def test_both_readers_of_csv_give_the_same_cells_and_lines(tmp_path_factory, rows, is_quoted):
    csv.writer(text := io.StringIO()).writerows(rows)
    body = text.getvalue() if is_quoted else "".join(",".join(row) + "\n" for row in rows)
    path = saved(tmp_path_factory.mktemp("both"), f"id,x\nfirst,row\n{body}")

    def read():
        table = open_table(Source(path), Dialect(delimiter=",", header_line=1), "id".__eq__)
        return [(each.lines, each.cells) for each in table.batches()], list(table.db.bad_rows())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_load_regular", lambda *_: False)
        tolerant = read()
    assert read() == tolerant
