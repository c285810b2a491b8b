"""What is exported reads back unchanged, and stays text in a spreadsheet."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Item
from h2n_service.files.export import ITEM_COLUMNS, item_rows, write_rows
from tests.files.reading import read_items

AWKWARD = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    "\t=1",
    "007",
    "1E+15",
    "1.0",
    "3/4",
    "MAR1",
    "TRUE",
    "'",
    "'007",
    " a ",
    "NULL",
]

texts = st.one_of(
    st.sampled_from([*AWKWARD, "id", "Total", "a|b", "a>b", "e\u0301", "n/a", '"', "a\r\nb", "[1]"]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8),
)
numbers = st.one_of(st.integers(-(10**20), 10**20), st.floats(-1e20, 1e20))
scalars = st.one_of(st.booleans(), numbers, texts)
values = st.recursive(
    st.none() | scalars,
    lambda inner: st.one_of(st.lists(inner, max_size=2), st.dictionaries(texts, inner, max_size=2)),
    max_leaves=4,
)
items = st.builds(
    Item,
    id=texts,
    categories=st.lists(
        texts.filter(lambda text: text == text.strip() and " > " not in text), unique=True, max_size=2
    ).map(tuple),
    features=st.one_of(
        st.none(), st.lists(numbers, min_size=2, max_size=2), st.dictionaries(texts, values, max_size=3)
    ),
    active=st.booleans(),
    attributes=st.dictionaries(
        texts.filter(lambda key: key[0] != "$"), scalars | st.lists(scalars, max_size=2), max_size=2
    ),
    expires_at=st.one_of(st.none(), st.integers(10**12, 4 * 10**12).map(lambda milliseconds: milliseconds / 1000)),
)
items |= st.builds(
    Item,
    texts,
    features=st.just({"n": 1}),
    active=st.just(True),
    attributes=st.just({}),
    vector=st.lists(numbers, min_size=3, max_size=3),
)


@pytest.mark.parametrize("name", ["items.csv", "items.jsonl.gz"])
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(catalog=st.lists(items, min_size=1, max_size=4, unique_by=lambda item: item.id))
def test_any_catalogue_reads_back_unchanged(tmp_path_factory, name, catalog):
    path = tmp_path_factory.getbasetemp() / name
    write_rows(path, ITEM_COLUMNS, item_rows(catalog))
    result = read_items(path)
    assert (result.rows, result.bad) == (catalog, [])


def test_what_a_spreadsheet_would_run_or_convert_is_marked_as_text(tmp_path):
    plain = ["42", "m1", "映画", "<b>x</b>"]
    write_rows(tmp_path / "items.csv", ITEM_COLUMNS, item_rows(Item(item_id) for item_id in AWKWARD + plain))
    with (tmp_path / "items.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["id"] for row in csv.DictReader(file)]
    assert cells == [f"'{item_id}" for item_id in AWKWARD] + plain


def test_a_failed_export_leaves_the_earlier_file_as_it_was(tmp_path):
    def failing():
        yield Item("a")
        raise ConnectionError

    path = tmp_path / "items.jsonl"
    path.write_text("earlier")
    with pytest.raises(ConnectionError):
        write_rows(path, ITEM_COLUMNS, item_rows(failing()))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_export_after_a_change_of_vector_lengths_imports_again(bandits, tmp_path):
    old, new = bandits(), bandits()
    for length, names in ((4, "ab"), (2, "a")):
        old.client.configure(vector_lengths={"item": length, "context": length})
        old.client.upsert(Item(name, features=[1.0] * length) for name in names)
        old.client.learn(old.client.recommend([0.5] * length), reward=0)
    assert old.h2n("export", tmp_path).status == 0
    assert new.h2n("import", "items", tmp_path / "items.jsonl").status == 0
    assert "Imported 2 " in new.h2n("import", "log", tmp_path / "log.jsonl").text
    assert {item.id: item.features for item in new.client.items()} == {"a": [1, 1], "b": None}
