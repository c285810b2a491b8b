"""The client's verbs, against a real server."""

import subprocess
import sys
import uuid
from datetime import UTC, date, datetime

import numpy
import pandas
import pytest

from h2n import InvalidInput
from h2n_service import client as client_module
from h2n_service.client import Client, Item, Refused
from harness import wait_for


@pytest.fixture
def client(embedded_server):
    with Client(embedded_server.url, bandit=f"client-{uuid.uuid4().hex[:8]}", timeout=60) as opened:
        opened.configure(seed=0)
        yield opened
        opened.delete_bandit()


def test_neither_the_client_nor_the_import_commands_load_torch_or_the_server():
    code = (
        "import sys, h2n_service.client, h2n_service.cli.transfer;"
        "print({'torch', 'fastapi', 'sqlalchemy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_everything_public_is_listed():
    assert {name for name in vars(client_module) if not name.startswith("_")} == set(client_module.__all__)


def test_the_library_verbs_work_alike_with_numpy(client):
    client.upsert(Item(f"m{n}", ["Comedy"], numpy.full(2, n, numpy.float32)) for n in range(3))
    single = client.recommend(numpy.array([0.3, 0.2]), only={"m1"})
    slate = client.recommend([0.3, 0.2], k=2)
    assert (single.ids, single.items[0].probability) == (["m1"], 1)
    answers = client.learn(single, reward=numpy.float32(1)) + client.learn(slate, rewards={slate.ids[1]: 0.5})
    assert [answer.status for answer in answers] == ["recorded"] * 2
    assert [item.reward for item in client.round(slate).items] == [None, 0.5]
    wait_for(lambda: client.stats().learned == 2, "both rewards to be learned", interval=0.1)


@pytest.mark.parametrize("text", ["a/b é", "映画", "..", ".", "50%?#&", "delete"])
def test_any_text_works_as_an_id_in_a_path(client, text):
    client.upsert([{"id": text}])
    assert client.item(text).id == text
    answer = client.recommend(user_id=text, round_id=text, defer=True)
    client.impressions(answer, [text])
    assert client.round(text).items[0].seen
    client.delete_user(text)
    assert list(client.log()) == []


def test_a_catalogue_of_several_batches_and_pages_comes_back_whole(client):
    client.upsert(Item(str(n), features={"n": n}) for n in range(2100))
    client.patch([{"id": "7", "active": False, "expires_at": datetime(2040, 1, 1)}])
    client.remove([8, "unknown"])
    stored = {item.id: item for item in client.items()}
    assert stored.keys() == {str(n) for n in range(2100)} - {"8"}
    assert stored["7"] == Item("7", (), {"n": 7}, False, 2208988800, blocked=False)


def test_an_item_stays_blocked_until_a_write_says_otherwise(client):
    client.upsert([Item("a", blocked=True), Item("b")])
    client.upsert([Item("a", active=True)])
    assert ([item.blocked for item in client.items()], client.recommend(k=2).ids) == ([True, False], ["b"])
    client.upsert([Item("a", blocked=False)])
    assert client.recommend(k=2, candidates=[client.item("a"), Item("b", blocked=True)]).ids == ["a"]


def test_dates_and_datetimes_meet_in_a_filter(client):
    client.upsert(Item(n, attributes={"on": date(2031, 5, n)}) for n in (1, 2))
    assert client.recommend(k=2, where={"on": {"$gt": datetime(2031, 5, 1, 12)}}).ids == ["2"]


def test_a_data_frame_warm_starts_and_the_log_is_read_by_time(client):
    times = pandas.to_datetime(["2024-01-01", "2024-03-01"])
    frame = pandas.DataFrame({"user_id": ["u", None], "item_id": [1, 2], "reward": [1, 0.5], "time": times})
    assert client.fit(frame).imported == 2
    [later] = client.log(since=datetime(2024, 2, 1, tzinfo=UTC))
    assert (later.user_id, later.items[0].id, later.imported) == (None, "2", True)


def test_settings_and_models_are_managed(client):
    assert client.configure(default_reward=0).default_reward == 0
    assert client.configure(default_reward=None).default_reward is None
    assert client.info() in client.bandits()
    client.fit([{"item_id": "a", "reward": 1}])
    version = wait_for(lambda: client.stats().model_version, "a first model", interval=0.1)
    client.pin(version)
    assert [model.version for model in client.models() if model.pinned] == [version]
    assert len(client.model_file(version)) > 1000
    client.unpin()
    client.retrain(exclude=[(0, datetime(2001, 1, 1))])
    wait_for(lambda: client.stats().model_version > version, "the rebuilt model", interval=0.1)


def test_a_refusal_carries_the_code_and_the_field(client):
    client.upsert([Item("a")])
    with pytest.raises(Refused, match="reward_range") as failure:
        client.feedback(client.recommend(), reward=7)
    assert (failure.value.status, failure.value.code, failure.value.problem["field"]) == (
        422,
        "invalid_input",
        "reward",
    )


@pytest.mark.parametrize(
    "mistake",
    [
        lambda client: client.recommend({"price": float("nan")}),
        lambda client: client.recommend({"when": object()}),
        lambda client: client.remove("abc"),
        lambda client: client.learn(client.recommend(candidates=[Item("a")], preview=True), reward=1),
        lambda client: client.learn(client.recommend(candidates=[Item("a")])),
        lambda client: Client("localhost:8000"),
    ],
)
def test_a_mistake_is_refused_before_it_is_sent(client, mistake):
    with pytest.raises(InvalidInput):
        mistake(client)


def test_events_of_several_batches_and_pages_are_recorded_read_merged_and_erased(client):
    frame = pandas.DataFrame({"visitor_id": "anon", "sku": range(1100), "event": "view", "price": 3.5})
    assert (
        client.record(frame.assign(timestamp=pandas.date_range("2024-01-01", periods=1100, freq="min"))).recorded
        == 1100
    )
    named = [{"user_id": 7, "item_id": "a", "type": "dislike", "event_id": "e1", "basket_id": "b1"}]
    assert [(r.recorded, r.duplicates) for r in (client.record(named), client.record(named))] == [(1, 0), (0, 1)]
    assert len({event.event_id for event in client.events()}) == 1101
    assert [(user.id, user.events) for user in client.users()] == [("7", 1), ("anon", 1100)]

    assert client.merge_users("anon", into=7).events == 1100
    history = client.user(7).history
    assert [entry.item_id for entry in history] == ["a", *map(str, reversed(range(1100)))]
    assert (history[0].weight, history[0].basket_id, history[-1].time) == (-1, "b1", 1_704_067_200)
    assert client.delete_users([*range(8, 1100), 7])[client.bandit].events == 1101
    assert list(client.users()) == []


def test_an_event_is_a_reward_unless_told_and_leaves_its_item_out_if_asked(client):
    assert client.configure(event_rewards={"purchase": 1}, history_days=30).history_days == 30
    client.upsert(map(Item, "abc"))
    purchases = [{"user_id": "u", "item_id": item, "type": "purchase"} for item in "ab"]
    client.recommend(user_id="u", k=3)
    assert (client.record(purchases[:1], credit=False).credited, client.record(purchases[1:]).credited) == (0, 1)
    answer = client.recommend(user_id="u", k=3, exclude_history=({"event": kind} for kind in ("view", "purchase")))
    assert (answer.ids, answer.history_items, client.round(answer).history_items) == (["c"], 2, 2)
    assert client.stats().events == 2


def test_a_bad_event_in_a_later_batch_says_how_many_are_stored(client):
    events = [{"user_id": "u", "item_id": n, "type": "view" if n < 1002 else "wish"} for n in range(1003)]
    with pytest.raises(Refused, match="event_weights") as failure:
        client.record(events)
    assert failure.value.problem["field"] == "events[2].type"
    assert "The first 1,000 events are stored" in failure.value.__notes__[0]


def test_the_fields_of_placements_are_sent_logged_and_answered(client):
    client.upsert(Item(n, ["Pasta" if n < 3 else "Soap"], {"n": n}, vector=numpy.full(2, n)) for n in range(6))
    assert client.item(2).vector == [2, 2]
    fields = {"placement": "page", "seed_items": ["0"], "relation": "similar", "context_vector": [0.5]}
    page = client.recommend({"device": "tv"}, k=5, explain=True, **fields)
    assert "0" not in page.ids
    assert [isinstance(item.because, list) for item in page.items] == [True] * 5
    logged = client.round(page)
    assert ({name: getattr(logged, name) for name in fields}, logged.context) == (fields, {"device": "tv"})

    client.configure(epsilon=0)
    search = client.recommend(k=3, base_scores=pandas.Series([1.0, 9.0, 5.0]), placement="search")
    assert search.ids == ["1", "2", "0"]
    assert search.items[0].score > search.items[1].score
    client.feedback(search, item_id="1", reward=1)
    wait_for(lambda: client.stats(placement="search").mean_reward == 1, "the reward to be counted", interval=0.1)
    assert client.stats(placement="page").mean_reward is None


def test_a_batch_answers_in_order_with_a_refusal_in_place(client):
    client.upsert(Item(n) for n in range(105))
    answers = client.recommend_batch({"only": [n], "relation": "odd" if n == 102 else None} for n in range(105))
    refused = answers.pop(102)
    assert (refused.status, "relation" in refused.problem["field"]) == (422, True)
    assert [answer.ids for answer in answers] == [[str(n)] for n in range(105) if n != 102]


def test_pages_rows_and_conditional_saves(client):
    client.upsert(Item(n, aliases=[f"sku {n}"]) for n in range(9))
    first = client.recommend(k=3, strategy="newest")
    second = client.recommend(k=3, strategy="trending", half_life_seconds=60, after=first)
    rows = client.recommend_batch([{"k": 2, "after": second}] * 2, distinct=True)
    assert sorted(first.ids + second.ids + rows[0].ids + rows[1].ids) == list("012345678")
    assert (first.warnings, len(client.recommend(categories=["none"]).warnings)) == ([], 1)
    assert (client.round(second).after, client.item(3).aliases) == (first.round_id, ("sku 3",))

    stale = client.save_placement("home", k=2).etag
    assert client.save_placement("home", strategy="newest", if_match=stale).etag == client.placement("home").etag
    for change in (client.save_placement, client.delete_placement):
        with pytest.raises(Refused) as refused:
            change("home", if_match=stale)
        assert refused.value.status == 412
