"""A user's history as it was at a logged round."""

from types import SimpleNamespace

from h2n.evaluation.histories import PastHistories


def test_a_past_history_is_in_order_of_time_and_holds_only_what_was_stored_and_counts():
    rows = [("future", 1, 1, 30), ("second", 1, 8, 10), ("first", -1, 5, 19), ("silent", 0, 6, 6), ("now", 1, 20, 20)]
    fields = "item_id", "weight", "time", "stored_at"
    entries = [SimpleNamespace(**dict(zip(fields, row, strict=True)), basket_id=None) for row in rows]
    assert PastHistories(lambda user_id: entries).before("u", 20)["id"].tolist() == ["first", "second"]
