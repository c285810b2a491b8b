"""Whole pages through the API: scrolling, distinct rows, strategies, warnings and conditional saves."""

import time

import pytest

from harness.in_process import LocalServer
from harness.shop import catalogue, event
from tests.service.helpers import column, in_parallel, invalid, problem, shown

HOUR = 3600


def scroll(apis, pages, **body):
    """Each page from the next replica."""
    answers = []
    for number in range(pages):
        answers.append(apis[number % len(apis)].recommend(after=answers[-1]["round_id"] if answers else None, **body))
    return answers


def all_of(answers):
    return [item for answer in answers for item in shown(answer)]


def batch(api, requests, **body):
    return api.call("POST", "/recommend/batch", {"requests": requests, **body})["results"]


def save(api, name, body, **headers):
    method = "DELETE" if body is None else "PUT"
    return api.http.request(method, f"/placements/{name}", json=body, params={"bandit": api.name}, headers=headers)


@pytest.fixture
def paper(new_bandit):
    """Story n is n hours old, and has had n readers just now."""
    now = time.time()
    api = new_bandit([{"id": str(n), "attributes": {"published_at": now - n * HOUR - 60}} for n in range(12)], seed=0)
    api.record(event(f"{n} {reader}", n, "view") for n in range(12) for reader in range(n))
    api.wait_until_learned()
    return api


@pytest.mark.parametrize("body", [{}, {"defer": True}, {"user_id": "u", "strategy": "trending"}])
def test_pages_of_two_replicas_hold_every_item_once(own_server, body):
    first = own_server().api()
    first.put_items(catalogue(25))
    answers = scroll([first, own_server(trainer=False).api()], 4, k=10, **body)
    assert sorted(map(int, all_of(answers))) == list(range(25))
    logged = first.round(answers[2]["round_id"])
    assert (logged["after"], logged["filters"]["earlier"]) == (answers[1]["round_id"], all_of(answers[:2]))
    assert logged["eligible"] == 5


def test_pages_and_distinct_rows_need_no_redis(tmp_path, postgres, own_redis):
    with LocalServer(tmp_path, database_url=postgres.create_database(), redis_url=own_redis.url) as server:
        api = server.api()
        api.put_items(catalogue(30))
        first = api.recommend(k=10)
        own_redis.stop()
        rows = batch(api, [{"k": 10, "after": first["round_id"]}] * 2, distinct=True)
        assert len(set(all_of([first, *rows]))) == 30


def test_an_unknown_round_and_a_chain_past_its_limit_are_refused(new_bandit):
    api = new_bandit(catalogue(1200))
    problem(api.request("POST", "/recommend", {"after": "none"}), 404, "unknown_round", "after")
    last = scroll([api], 11, k=100)[-1]
    assert "limit is 1,000" in invalid(api.request("POST", "/recommend", {"after": last["round_id"]}), "after")
    assert api.stats()["rounds"] == 11


def test_a_page_may_be_asked_for_again_or_in_the_batch_of_the_one_before(new_bandit):
    api = new_bandit(catalogue(20))
    requests = [{"k": 10, "round_id": "1"}, {"k": 10, "round_id": "2", "after": "1"}]
    assert len(set(all_of(answers := batch(api, requests)))) == 20
    assert api.recommend(**requests[1]) == answers[1]
    problem(api.request("POST", "/recommend", {"k": 10, "round_id": "2"}), 409, "round_conflict")


def test_distinct_rows_share_nothing_also_when_some_fail_or_are_sent_again(paper):
    rows = [{"strategy": "newest"}, {"k": 0}, {"strategy": "newest"}, {"strategy": "trending"}, {"user_id": "3 0"}]
    rows = [{"k": 3, "round_id": f"row {n}"} | row for n, row in enumerate(rows)]
    before = batch(paper, rows[:3], distinct=True)
    first, failed, *others = answers = batch(paper, rows, distinct=True)
    assert (answers[:3], failed["field"]) == (before, "k")
    assert all_of([first, *others[:2]]) == ["0", "1", "2", "3", "4", "5", "11", "10", "9"]
    assert sorted(shown(others[2])) == ["6", "7", "8"]
    invalid(paper.request("POST", "/recommend/batch", {"requests": [{}] * 101, "distinct": True}), "requests")


def test_a_saved_row_has_its_strategy_its_window_of_time_and_its_attributes(paper):
    saved = {"k": 9, "strategy": "trending", "half_life_seconds": 600, "return_attributes": ["$id"]}
    assert save(paper, "hot", saved | {"where": {"published_at": {"$gt": "now-3h"}}}).is_success
    answer = paper.recommend(placement="hot")
    assert [item["attributes"]["$id"] for item in answer["items"]] == ["2", "1", "0"]
    assert paper.ids(placement="hot", strategy="newest") == ["0", "1", "2"]
    assert "attributes" not in paper.recommend(placement="hot", return_attributes=False)["items"][0]
    assert paper.feedback(answer["round_id"], item_id="1") == "recorded"
    logged = paper.round(answer["round_id"])
    assert (logged["strategy"], logged["half_life_seconds"], column(logged, "probability")["1"]) == ("trending", 600, 1)
    assert paper.wait_until_learned(1)["learned"] == 1
    invalid(save(paper, "hot", {"half_life_seconds": 600}), "half_life_seconds")
    invalid(paper.request("POST", "/recommend", {"half_life_seconds": 600}), "half_life_seconds")


def test_the_holdout_may_be_the_trending_list_and_other_rows_keep_their_meaning(paper):
    paper.configure(holdout={"policy": "trending", "fraction": 1})
    paper.record([event("u", 4)])
    answer = paper.recommend(k=3)
    assert (answer["variant"], shown(answer)) == ("holdout", ["11", "10", "9"])
    assert paper.ids(k=2, strategy="newest") == ["0", "1"]
    assert paper.ids(k=3, user_id="u", strategy="buy_again") == ["4"]


def test_newest_goes_by_arrival_before_anything_is_learned_and_after_a_restart(own_server):
    api = (server := own_server()).api()
    api.put_items(["a", "b"])
    api.put_items(["c", {"id": "a", "categories": ["Changed"]}])
    assert api.ids(k=3, strategy="newest") == ["c", "b", "a"]
    assert server.restart().api().ids(k=3, strategy="newest") == ["c", "b", "a"]


def test_warnings_come_only_when_due_and_again_with_a_retry(new_bandit):
    api = new_bandit(catalogue(5))
    assert "warnings" not in api.recommend(categories=["aisle 0"])
    answer = api.recommend(categories=["isle 0"], round_id="r")
    assert (answer["items"], "'isle 0'" in answer["warnings"][0]) == ([], True)
    assert api.recommend(categories=["isle 0"], round_id="r") == answer


def test_of_the_writers_that_read_one_placement_only_the_first_saves(new_bandit):
    api = new_bandit(["a"])
    problem(save(api, "home", {"k": 1}, **{"If-Match": "*"}), 412, "changed_since")
    etag = save(api, "home", {"k": 1}, **{"If-None-Match": "*"}).headers["ETag"]
    problem(save(api, "home", {"k": 2}, **{"If-None-Match": "*"}), 412, "changed_since")
    assert api.request("GET", "/placements/home").headers["ETag"] == etag
    answers = in_parallel(lambda k: save(api, "home", {"k": k}, **{"If-Match": f'"x", W/{etag}'}), range(2, 8))
    assert sorted(each.status_code for each in answers) == [200, *[412] * 5]
    (winner,) = (each for each in answers if each.is_success)
    problem(save(api, "home", None, **{"If-Match": etag}), 412, "changed_since", "If-Match")
    assert api.call("GET", "/placements/home") == winner.json()
    assert save(api, "home", None, **{"If-Match": winner.headers["ETag"]}).is_success
