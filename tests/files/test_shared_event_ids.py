"""An event's id identifies it only together with its user, item and type."""

from tests.files.reading import read_events, saved

HEADER = "event_id,user,item,type,time\n"


def test_rows_that_share_an_id_are_all_kept_and_a_repeat_of_any_is_not(tmp_path):
    lines = "o1,u,a,buy,5\no1,u,b,buy,5\no1,v,a,buy,5\no1,u,a,refund,9\n"
    result = read_events(saved(tmp_path, HEADER + 2 * lines))
    assert sorted((row["user_id"], row["item_id"], row["type"]) for row in result.rows) == [
        ("u", "a", "purchase"),
        ("u", "a", "return"),
        ("u", "b", "purchase"),
        ("v", "a", "purchase"),
    ]
    assert ({row["event_id"] for row in result.rows}, result.bad) == ({"o1"}, [])
    assert "imported once: 4" in result.notes


def test_the_same_event_at_another_time_is_a_bad_row(tmp_path):
    result = read_events(saved(tmp_path, HEADER + "o1,u,a,buy,5\no1,u,b,buy,5\no1,u,b,buy,6\n"))
    assert result.bad == ["line 4: the key 'o1' is also on line 3, with other values"]


def test_a_further_line_of_an_order_does_not_change_the_ids_that_are_made_for_other_rows(tmp_path):
    def ids(content):
        return {row["event_id"] for row in read_events(saved(tmp_path, HEADER + content)).rows}

    assert ids("o1,u,a,buy,5\no1,u,b,buy,5\n,u,b,buy,5\n") == ids("o1,u,a,buy,5\n,u,b,buy,5\n")
