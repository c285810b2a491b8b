"""Reading and sending a file column by column gives what row by row does."""

import json

import pytest

from h2n_service.files import staged_log
from tests.client.lossy import LossyProxy
from tests.files.reading import read_events, read_log, saved

UNTIDY = [
    'u1,"two\nlines",1,2031-01-01',
    "",
    ",,,",
    "user,item,reward,time",
    "u2,a,1",
    'u3,"open,1,2031-01-01',
    "NULL, b ,0.5,31 Jan 2031",
    "'007,a,2,1927843200",
    "Total,,3,",
    "é,1.23457E+12,1,2031-01-01T01:00:00+01:00",
]


def test_each_untidy_line_costs_only_itself(tmp_path):
    plain = [f"u{n % 3},a,{n % 2},2031-01-01 00:00:{n:02}" for n in range(7)]
    lines = ["user,item,reward,time", *(line for odd in UNTIDY for line in (*plain, odd)), "Total,,9,", ""]
    path = saved(tmp_path, "\n".join(lines))
    whole = read_log(path)
    assert [problem.partition(":")[0] for problem in whole.bad] == [f"line {n}" for n in (42, 50, 66, 74, 82)]
    assert len(whole.rows) == 72
    assert "Line 83 is a row of totals" in whole.notes


def test_a_large_log_goes_in_groups_of_users_and_ends_with_its_newest_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(staged_log, "GROUP_ROWS", 500)
    path = saved(tmp_path, "user,item,time\n" + "".join(f"u{n * 7 % 97:02},a,{10**9 - n}\n" for n in range(3000)))
    rows = read_log(path).rows
    assert len({row["key"] for row in rows}) == 3000
    assert [row["time"] for row in rows[-500:]] == list(range(10**9 - 499, 10**9 + 1))
    assert len({row["user_id"] for row in rows[:400]}) < 40
    times = [row["time"] for row in rows if row["user_id"] == "u05"]
    assert times == sorted(times)


def test_keys_are_those_that_earlier_releases_made(tmp_path):
    rows = [
        {"user": 'é"', "item": 7, "reward": 1, "time": 1.5e9 + 0.5},
        {"user": "u", "item": "a", "reward": 0.1, "time": -1},
        {"item": "a", "reward": 1e-7, "Page Size": 2},
    ]
    path = saved(tmp_path, "\n".join(map(json.dumps, rows)))
    assert [row["key"] for row in read_log(path, options={"source": "ü"}).rows] == [
        "c4b6bfe22b4b6ac3f65ba26b-1",
        "-000000001-b0f9ffd8f599d840f57a6848-1",
        "1500000000-16d97b093a09fc676390cc40-1",
    ]
    path = saved(tmp_path, 'user,item,time,order_id\né,a,1500000000.5,1\nu,"b""",,2\n')
    assert [row["event_id"] for row in read_events(path, source="ü").rows] == [
        "84f0e3dcaf19c1fbc80491c88b19-1",
        "954544c2d3b4a7de30e2489309cf-1",
    ]


@pytest.mark.parametrize("kind", ["log", "events"])
def test_an_import_goes_through_where_a_proxy_refuses_its_size(shop, embedded_server, tmp_path, kind):
    path = saved(tmp_path, "user,item\n" + "".join(f"u{n},a\n" for n in range(5)))
    with LossyProxy(embedded_server.url) as proxy:
        proxy.faults = [None, None, (413, {}, b"<html>")]
        assert "Imported 5 " in shop.h2n("import", kind, path, "--url", proxy.url, "--no-wait").text
        assert not proxy.faults
    assert "Imported 0 " in shop.h2n("import", kind, path, "--no-wait").text
