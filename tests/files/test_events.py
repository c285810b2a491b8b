"""How a file is read as events, and which files `import log` takes for events."""

import json
import time

import pytest

from h2n_service.files import LogColumns, UnreadableFile
from h2n_service.files.events import events_in_log
from h2n_service.files.interactions import open_log
from tests.files.reading import read_events, read_log, saved

MOMENT = 1_706_709_900  # 2024-01-31T14:05:00Z


def types(path, **flags):
    return {row["item_id"]: row["type"] for row in read_events(path, **flags).rows}


def ids(path, **flags):
    return {row["event_id"] for row in read_events(path, **flags).rows}


def test_the_usual_columns_are_found_and_the_others_are_not_used(tmp_path):
    content = "Event ID,Order No,Visitor,SKU,Action,Date,Time,Aisle\ne1,009,u1,007,Add to cart,31.01.2024,14:05,3\n"
    result = read_events(saved(tmp_path, content), user="visitor")
    assert result.rows == [
        {"user_id": "u1", "item_id": "007", "type": "cart", "time": MOMENT, "event_id": "e1", "basket_id": "009"}
    ]
    assert result.readings["Aisle"] == "not used"
    assert "Read 'Add to cart' as cart." in result.notes


@pytest.mark.parametrize("column", ["event", "EVENT_TYPE", "FeedbackType", "behaviour", "what happened"])
def test_a_column_of_types_goes_by_many_names_and_spellings(tmp_path, column):
    content = f"user,item,{column}\nu,a,view_item\nu,b,addtocart\nu,c,Transaction\nu,d,REFUND\nu,e,Like\n"
    assert types(saved(tmp_path, content)) == {"a": "view", "b": "cart", "c": "purchase", "d": "return", "e": "like"}


def test_of_two_likely_columns_the_one_with_types_is_taken(tmp_path):
    assert types(saved(tmp_path, "user,item,type,action\nu,a,book,buy\n")) == {"a": "purchase"}


def test_a_file_without_types_is_of_purchases_unless_told(tmp_path):
    path = saved(tmp_path, "user,item\nu,a\n")
    assert types(path) == {"a": "purchase"}
    assert types(path, type="Viewed") == {"a": "view"}


@pytest.mark.parametrize("words", [("click", "click"), ("gesehen", "gekauft")])
def test_a_column_that_may_hold_types_is_never_passed_over(tmp_path, words):
    path = saved(tmp_path, "user,item,was\n" + "u,a,{}\nu,b,{}\n".format(*words) * 2)
    with pytest.raises(UnreadableFile, match=f"--type was: 'was', which has '{words[0]}'"):
        types(path)
    assert types(path, type="was", type_map=dict.fromkeys(words, "click")) == {"a": "click", "b": "click"}
    assert types(path, type="view") == {"a": "view", "b": "view"}


def test_an_unknown_type_on_the_last_line_stops_it_with_its_remedies(tmp_path):
    path = saved(tmp_path, "user,item,event\n" + "u,a,view\n" * 2500 + "u,b,read\nu,b,read\nu,c,Star\n")
    with pytest.raises(UnreadableFile, match=r"'event' .* 'read' \(2 rows\), 'Star' \(1 row\).*--type-map.*event_weig"):
        read_events(path)
    assert types(path, weights={"read": 0.2}, type_map={"star": "like"}) == {"a": "view", "b": "read", "c": "like"}


def test_a_bandits_own_type_is_not_respelled(tmp_path):
    assert types(saved(tmp_path, "user,item,type\nu,a,Order\n"), weights={"order": 0.5}) == {"a": "order"}


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("user,item,rating\nu,a,1\n", {}, "'rating' looks like a reward.*h2n import log"),
        ("user,item,event\nu,a,dislike\n", {"type": "like"}, "'event' holds types of its own"),
        ("user,item\nu,a\n", {"type": "wish"}, "'wish' is not among the bandit's types: view"),
        ("user,item,event\nu,a,x\n", {"type_map": {"x": "wish"}}, "--type-map x=wish"),
        ("who,item\nu,a\n", {}, "--user COLUMN"),
        ("user,item,event,action\nu,a,buy,view\n", {}, "Choose one with --type"),
    ],
)
def test_what_is_unclear_stops_it(tmp_path, content, flags, message):
    with pytest.raises(UnreadableFile, match=message):
        read_events(saved(tmp_path, content), **flags)


def test_a_negative_quantity_is_a_return(tmp_path):
    content = "InvoiceNo,StockCode,Quantity,CustomerID\n1,a,2,41\n1,b,1,41\nC2,b,-1,41\n"
    rows = sorted((r["basket_id"], r["item_id"], r["type"]) for r in read_events(saved(tmp_path, content)).rows)
    assert rows == [("1", "a", "purchase"), ("1", "b", "purchase"), ("C2", "b", "return")]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (",a,view,5,e2", "no user"),
        ("u,,view,5,e2", "no item"),
        ("u,a,,5,e2", "no type"),
        ("u,a,view,4e9,e2", "more than a day ahead"),
        ("u,a,view,5,e1", "also on line 2, with other values"),
    ],
)
def test_a_bad_event_is_reported_with_its_line(tmp_path, row, problem):
    result = read_events(saved(tmp_path, f"user,item,type,time,event_id\nu,a,view,{time.time()},e1\n{row}\n"))
    [bad] = result.bad
    assert (len(result.rows), bad[:8], problem in bad) == (1, "line 3: ", True)


def test_ids_never_change_between_releases(tmp_path):
    path = saved(tmp_path, "user,item,time,order_id\nu1,a,1706709900,o1\nu1,a,,o1\n")
    assert ids(path) == {"64f0c3b4d0fb9246d6c33755ebf3-1", "64f0c3b45ece4cd2ae4d0d384f18-1"}


def test_an_event_is_known_again_in_another_spelling_and_real_repeats_are_kept(tmp_path):
    first = ids(saved(tmp_path, "user,item,event,time\n7,a,buy,2024-01-31 14:05\n7,a,buy,2024-01-31 14:05\n"))
    row = {"UserId": 7, "ItemId": "a", "timestamp": 1000 * MOMENT, "order_id": "o1"}
    again = saved(tmp_path, json.dumps([row | {"ItemId": "b"}, row, row]))
    assert len(first) == 2
    assert first < ids(again)
    assert first.isdisjoint(ids(again, source="other"))


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("event\nu,a,view\nu,b,buy", {}, True),
        ("event\nu,a,buy", {}, True),
        ("FeedbackType\nu,a,star\nu,b,read", {}, True),
        ("kind\nu,a,like\nu,b,dislike", {}, True),
        ("event\nu,a,buy\nu,b,refund", {"positives": True}, True),
        ("event\nu,a,view\nu,b,buy", {"reward": "event"}, False),
        ("event\nu,a,view\nu,b,buy", {"context": ["Event"]}, False),
        ("event,clicked\nu,a,view,0\nu,b,buy,1", {}, False),
        ("event\nu,a,buy\nu,b,purchase", {"positives": True}, False),
        ("type\nu,a,film\nu,b,series", {"positives": True}, False),
        ("behaviour\nu,a,buy", {}, False),
        ("activity\nu,a,running", {}, False),
        ("page\nu,a,cart\nu,b,view", {}, False),
        ("feedback\nu,a,1\nu,b,0", {}, False),
    ],
)
def test_a_log_is_read_as_events_only_where_it_has_types_in_place_of_rewards(tmp_path, content, flags, expected):
    columns = open_log(saved(tmp_path, f"user,item,{content}\n"))
    assert bool(events_in_log(columns, LogColumns(**flags))) == expected
    assert columns.free == columns.table.columns


def test_types_beside_a_reward_are_not_context_and_leave_the_rows_keys_as_they_were(tmp_path):
    path = saved(tmp_path, "user,item,reward,device,event\nu,a,1,tv,click\n")
    [row], [as_context] = read_log(path).rows, read_log(path, context=["device", "event"]).rows
    assert (row["context"], as_context["context"]) == ({"device": "tv"}, {"device": "tv", "event": "click"})
    assert row["key"] == as_context["key"]


@pytest.mark.parametrize(("header", "kind"), [("click_article_id,time", "click"), ("item,viewed_at", "view")])
def test_a_columns_name_may_say_what_every_row_is(tmp_path, header, kind):
    assert types(saved(tmp_path, f"user,{header}\nu,a,2024-01-01\n")) == {"a": kind}
