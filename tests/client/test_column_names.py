"""One list of column names serves files, the library and the client."""

from datetime import date

import pandas
import pyarrow
import pytest

from h2n import InvalidInput
from h2n.history.reading import read_events, read_interactions
from h2n.schema.settings import EVENT_WEIGHTS
from h2n_common.roles import ITEM, OTHER_TIME, REWARD, TIME, USER
from tests.files import reading

DAY = 1_706_659_200  # 2024-01-31
ROLES = {"user_id": USER.names, "item_id": ITEM.names, "reward": REWARD.names, "time": TIME.names + OTHER_TIME.names}


def fitted(rows, **columns):
    labels = read_interactions(rows, columns, (0, 1), lambda item_id: None)
    return [(label.user_id, label.item.id, label.reward, label.time) for label in labels]


def recorded(events):
    return [(e.user_id, e.item_id, e.weight, e.time, e.basket_id) for e in read_events(events, EVENT_WEIGHTS, 2e9)]


@pytest.mark.parametrize("role", ROLES)
def test_a_table_and_a_file_know_the_same_names(tmp_path, role):
    for name in ROLES[role]:
        row = {"user_id": "u", "item_id": "a", "reward": 0.5, "time": DAY}
        row[name.upper()] = row.pop(role)
        path = reading.saved(tmp_path, pandas.DataFrame([row]).to_csv(index=False))
        [read] = reading.read_log(path).rows
        assert fitted([row]) == [tuple(read[field] for field in ROLES)] == [("u", "a", 0.5, DAY)], name


@pytest.mark.parametrize("as_table", [list, pandas.DataFrame, pyarrow.Table.from_pylist])
def test_events_take_those_names_too(as_table):
    rows = [
        {"visitor_id": 7, "SKU": "a", "Event": "dislike", "date": date(2024, 1, 31), "order_id": 9},
        {"visitor_id": 7, "SKU": "b", "Event": "like", "date": None, "order_id": None},
    ]
    assert recorded(as_table(rows)) == [("7", "a", -1, DAY, "9"), ("7", "b", 1, 2e9, None)]


def test_a_table_may_have_other_columns_but_a_dict_no_other_keys():
    rows = [{"user_id": "u", "item_id": "a", "type": "like", "tiem": 3}]
    assert len(recorded(pandas.DataFrame(rows))) == 1
    with pytest.raises(InvalidInput, match=r"events\[0\].tiem: is not a field"):
        recorded(rows)


def test_more_names_change_nothing_that_fit_read_before():
    row = {"offer_id": "x", "sku": "a", "customer": "x", "household_id": "u", "stars": 5, "label": 0, "date": "Monday"}
    assert fitted([row]) == [("u", "a", 0, None)]
    assert fitted([{"client": "a", "uid": "x"}], item_id="uid", user_id="client") == [("a", "x", 1, None)]
