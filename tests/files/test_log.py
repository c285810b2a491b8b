"""How a log's columns are found and read, and what makes two rows the same event."""

import json

import pytest

from h2n_service.files import UnreadableFile
from tests.files.reading import read_log, saved

MOMENT = 1_706_709_900  # 2024-01-31T14:05:00Z


def keys(path, **flags):
    return [row["key"] for row in read_log(path, **flags).rows]


def test_the_usual_columns_are_found_and_the_others_are_context(tmp_path):
    content = (
        ",timestamp,Customer ID,SKU,position,Clicked,propensity_score,Device Type\n0,1706709900,u1,007,2,TRUE,5%,tv\n"
    )
    [row] = read_log(saved(tmp_path, content), options={"positives": False}).rows
    assert row == {
        "key": row["key"],
        "user_id": "u1",
        "item_id": "007",
        "reward": 1,
        "time": MOMENT,
        "probability": 0.05,
        "context": {"device_type": "tv"},
        "implicit": False,
    }


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:05:00Z",
        "2024-01-31 14:05",
        "2024-01-31T19:35:00.000+0530",
        "2024-01-31 14:05:00 UTC",
        "2024/01/31 14:05:00",
        "31/01/2024 14:05",
        "1/31/24 2:05 PM",
        "31.01.2024 14:05:00",
        "31 Jan 2024 14:05",
        "January 31, 2024 2:05 pm",
        "Wed, 31 Jan 2024 09:05:00 -0500",
        "1706709900",
        "1706709900.0",
        "1706709900000",
        "1706709900000000000",
        "45322.586805556",
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(tmp_path, cell):
    assert read_log(saved(tmp_path, f"item\ttime\na\t{cell}\n")).rows[0]["time"] == MOMENT


def test_a_date_and_a_time_of_day_in_two_columns_are_one_time(tmp_path):
    [row] = read_log(saved(tmp_path, "Date;Time;Item\n31.01.2024;14:05;a\n")).rows
    assert (row["time"], row.get("context")) == (MOMENT, None)


def test_a_zone_applies_only_to_times_that_name_none(tmp_path):
    path = saved(tmp_path, "item,time\na,2024-01-31 15:05\nb,2024-01-31T14:05Z\n")
    assert [row["time"] for row in read_log(path, {"timezone": "Europe/Berlin"}).rows] == [MOMENT, MOMENT]
    with pytest.raises(UnreadableFile, match="--timezone Mars is not known"):
        read_log(path, {"timezone": "Mars"})


@pytest.mark.parametrize("first_day", ["01/01/2024", "01/02/2024"])
def test_the_last_date_of_a_long_log_settles_the_order_of_day_and_month(tmp_path, first_day):
    content = "item,time\n" + f"a,{first_day}\n" * 2500 + "b,01/31/2024 14:05\n"
    result = read_log(saved(tmp_path, content))
    assert (result.rows[-1]["time"], result.bad) == (MOMENT, [])


def test_rows_are_sent_oldest_first(tmp_path):
    path = saved(tmp_path, "item,time\nb,2024-02-01\nc,2024-03-01\na,2024-01-01\n")
    assert [row["item_id"] for row in read_log(path).rows] == ["a", "b", "c"]


def test_keys_never_change_between_releases(tmp_path):
    path = saved(tmp_path, "user,item,reward,time,device\nu1,a,1,1706709900,tv\n,a,0.5,,tv\n")
    assert keys(path) == ["a898fbe561067923bda006eb-1", "1706709900-10200e510bb9ab6cf8ba5b9e-1"]


@pytest.mark.parametrize("with_time", [True, False])
def test_keys_survive_saving_the_file_another_way(tmp_path, with_time):
    ignore = [] if with_time else ["time"]
    first = (
        "user_id,item_id,reward,time,deviceType,age\nu1,007,0.5,2024-01-31T14:05:00Z,tv,30\n7,b,1,2024-02-13,pc,4.5\n"
    )
    again = (
        "Log\n\nAGE;DEVICETYPE;Time;Reward;Item;User\n4,5;pc;13.02.2024;1,0;b;7\n30,0;tv;31.01.2024 14:05;0,5;007;u1\n"
    )
    records = [
        {
            "user_id": "u1",
            "item_id": "007",
            "reward": 0.5,
            "time": MOMENT,
            "context": {"deviceType": "tv", "age": 30.0},
        },
        {"user_id": 7, "item_id": "b", "reward": 1, "time": "2024-02-13", "context": {"age": 4.5, "deviceType": "pc"}},
    ]
    spellings = [first, again.encode("utf-16"), json.dumps(records)]
    found = [set(keys(saved(tmp_path, content), ignore=ignore)) for content in spellings]
    assert found[0] == found[1] == found[2]
    assert len(found[0]) == 2


def test_keys_survive_more_rows_more_columns_and_another_scale(tmp_path):
    before = keys(saved(tmp_path, "user,item,rating,time\nu,a,1,2024-01-01\n"))
    path = saved(tmp_path, "user,item,rating,time,device\nu,a,1,2024-01-01,tv\nu,a,1,2024-01-02,tv\n")
    after = keys(path, options={"reward_scale": (0, 5)})
    assert after[0] == before[0] != after[1]


def test_rows_that_really_repeat_are_all_kept(tmp_path):
    twice = keys(saved(tmp_path, "user,item\nu,a\nu,b\nu,a\n"))
    thrice = keys(saved(tmp_path, "user,item\nu,a\nu,a\nu,a\nu,b\n"))
    assert len(set(twice)) == 3
    assert len(set(thrice) - set(twice)) == 1


@pytest.mark.parametrize("columns", [{}, {"key": "event"}])
def test_a_source_keeps_equal_rows_of_two_files_apart(tmp_path, columns):
    path = saved(tmp_path, "event,user,item,reward\n1,u,a,1\n")
    assert len({keys(path, options={"source": name}, **columns)[0] for name in ("", "monday", "tuesday")}) == 3


def test_a_key_column_drops_exact_repeats_and_reports_clashes(tmp_path):
    result = read_log(saved(tmp_path, "event,item,reward\ne1,a,1\ne1,a,1\ne1,b,0\ne2,b,0\n"), key="event")
    assert [row["key"] for row in result.rows] == ["e1", "e2"]
    assert result.bad == ["line 4: the key 'e1' is also on line 2, with other values"]
    assert "imported once: 1" in result.notes


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("user,item\nu,a\n", {}, [(1, True)]),
        ("user,item\nu,a\n", {"reward_range": (0, 5)}, [(5, True)]),
        ("user,item,reward\nu,a,1\nu,b,1\n", {}, [(1, True), (1, True)]),
        ("user,item,reward\nu,a,1\n", {"positives": False}, [(1, False)]),
        ("user,item,reward\nu,a,1\nu,b,0\n", {}, [(1, False), (0, False)]),
        ("user,item,reward\nu,a,0.3\n", {"positives": True}, [(0.3, True)]),
    ],
)
def test_a_log_of_successes_only_is_marked_implicit(tmp_path, content, options, expected):
    rows = read_log(saved(tmp_path, content), options=options).rows
    assert [(row["reward"], row["implicit"]) for row in rows] == expected


@pytest.mark.parametrize("column", ["opened\nu,a,0\nu,b,1", "event\nu,a,buy\nu,b,buy", "seconds\nu,a,3.5\nu,b,80"])
def test_a_reward_under_an_unusual_name_is_not_mistaken_for_a_log_of_successes(tmp_path, column):
    path = saved(tmp_path, f"user,item,{column}\n")
    with pytest.raises(UnreadableFile, match=r"--reward COLUMN, or --positives"):
        read_log(path)
    assert len(read_log(path, positives=True).rows) == 2


def test_two_columns_of_rewards_need_a_choice(tmp_path):
    with pytest.raises(UnreadableFile, match="'clicked' or 'purchased' could be the reward"):
        read_log(saved(tmp_path, "item,clicked,purchased\na,1,0\n"))


def test_rewards_on_another_scale_get_the_flag_that_maps_them(tmp_path):
    path = saved(tmp_path, "item,rating\na,0.5\nb,4\nc,5\n")
    with pytest.raises(UnreadableFile, match=r"from 0.5 to 5.*\[0, 1\].*--reward-scale=0,5"):
        read_log(path)
    rows = read_log(path, options={"reward_scale": (0, 5), "reward_range": (-1, 1)}).rows
    assert [row["reward"] for row in rows] == pytest.approx([-0.8, 0.6, 1])


def test_words_and_empty_cells_can_be_given_rewards(tmp_path):
    path = saved(tmp_path, "item,event\na,View\nb,buy\nc,\nd,share\n")
    result = read_log(path, reward="event", reward_map={"view": 0.1, "buy": 1}, empty_reward=0)
    assert [row["reward"] for row in result.rows] == [0.1, 1, 0]
    assert result.bad == ["line 5: 'event': 'share' is not in --reward-map"]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("a,7,2024-01-01,0.5", "reward 7 is outside"),
        ("a,,2024-01-01,0.5", "--empty-reward 0"),
        ("a,NaN,2024-01-01,0.5", "no reward"),
        ("a,1e999,2024-01-01,0.5", "not a finite number"),
        (",1,2024-01-01,0.5", "no item"),
        ("a,1,2024-02-30,0.5", "is not a time"),
        ("a,1,2024,0.5", "is not a time"),
        ("a,1,2024-01-01,0", "not above 0"),
    ],
)
def test_a_bad_interaction_is_reported_with_its_line(tmp_path, row, problem):
    result = read_log(saved(tmp_path, "item,reward,time,probability\n" + "a,0,2024-01-01,1\n" * 3 + row))
    [bad] = result.bad
    assert (len(result.rows), bad[:8]) == (3, "line 5: ")
    assert problem in bad


def test_a_json_integer_too_large_for_a_float_is_a_bad_row(tmp_path):
    rows = [{"item": "a", "reward": 10**400}, {"item": "a", "reward": 0}]
    [bad] = read_log(saved(tmp_path, json.dumps(rows))).bad
    assert "not a finite number" in bad
