import time
from datetime import UTC, datetime

import pytest

from h2n import Bandit, InvalidInput, Item

MOST_EVENTS = 1000  # as docs/library.md says
NAMES = ["shown", "rewarded", "viewed twice", "bought long ago", "imported", "imported, unpaid", "unmet"]


def met(**settings):
    bandit = Bandit(seed=0, device="cpu", **settings)
    bandit.upsert(map(Item, NAMES))
    bandit.learn(bandit.recommend(user_id="u", k=2, only=NAMES[:2]), rewards={"shown": 0, "rewarded": 1})
    bandit.record(2 * [{"user_id": "u", "item_id": "viewed twice", "type": "view"}])
    bandit.record([{"user_id": "u", "item_id": "bought long ago", "type": "purchase", "time": time.time() - 9000}])
    bandit.fit([{"user_id": "u", "item_id": name, "reward": int(name == "imported")} for name in NAMES[4:6]])
    return bandit


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    met().save(path := tmp_path_factory.mktemp("met") / "shop.h2n")
    return path


@pytest.mark.parametrize(
    ("rules", "left_out"),
    [
        ({}, {"shown", "rewarded", "imported", "imported, unpaid"}),
        ({"event": "offered"}, {"shown", "rewarded"}),
        ({"event": "offered", "at_least": 2}, set()),
        ({"event": "rewarded"}, {"rewarded", "imported"}),
        ({"event": "any"}, set(NAMES[1:6])),
        ({"event": "any", "at_least": 2}, {"viewed twice"}),
        ({"event": "purchase", "within_seconds": 3600}, set()),
        ([{"event": "purchase"}, {"event": "view", "at_least": 2}], {"bought long ago", "viewed twice"}),
    ],
)
def test_a_rule_leaves_out_what_it_names_also_after_loading(saved, rules, left_out):
    for bandit in (met(), Bandit.load(saved, device="cpu")):
        assert bandit.recommend(user_id="other", exclude_history=rules).eligible == len(NAMES)
        decision = bandit.recommend(user_id="u", k=9, exclude_history=rules, exclude=["unmet"])
        assert set(NAMES) - {choice.id for choice in decision.items} == left_out | {"unmet"}


def test_a_weekly_mail_repeats_nothing_that_was_offered():
    bandit = Bandit(seed=0, device="cpu", epsilon=0.5)
    bandit.upsert(map(Item, range(100)))
    mails = [bandit.recommend(user_id="u", k=10, exclude_history={"event": "offered"}) for _ in range(10)]
    assert len({choice.id for mail in mails for choice in mail.items}) == 100


def test_only_a_users_latest_showings_are_held_and_they_push_out_no_reward():
    bandit = met(repeats=True)
    bandit.upsert(map(Item, range(MOST_EVENTS)))
    bandit.recommend(user_id="u", k=MOST_EVENTS, exclude=NAMES)
    rules = [{"event": "offered"}, {"event": "rewarded"}]
    assert bandit.recommend(user_id="u", exclude_history=rules).eligible == len(NAMES) - 2


@pytest.mark.parametrize(
    ("user_id", "rules", "field"),
    [
        (None, {"event": "shown"}, "user_id"),
        ("u", "shown", "exclude_history"),
        ("u", {"event": "glance"}, "exclude_history.event"),
        ("u", {"event": "shown", "since": 1}, "exclude_history"),
        ("u", [{"event": "shown", "at_least": 0}], "exclude_history[0].at_least"),
        ("u", {"event": "shown", "within_seconds": -1}, "exclude_history.within_seconds"),
        ("u", [{"event": "shown"}] * 11, "exclude_history"),
    ],
)
def test_a_bad_rule_is_named(user_id, rules, field):
    with pytest.raises(InvalidInput) as raised:
        Bandit().recommend(candidates=[Item("a")], user_id=user_id, exclude_history=rules)
    assert raised.value.field == field


def test_a_decision_at_a_time_goes_by_that_time_and_so_do_its_rewards():
    bandit, then = Bandit(seed=0, epsilon=0), datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    bandit.upsert([Item("a"), Item("gone", expires_at=then + 500)])

    def offered(seconds, **asked):
        return sorted(choice.id for choice in bandit.recommend(k=2, time=then + seconds, **asked).items)

    bandit.learn(bandit.recommend(user_id="u", only=["a"], time="2020-01-01"), 1)
    rule = {"user_id": "u", "exclude_history": {"event": "rewarded", "within_seconds": 60}}
    assert [offered(seconds, **rule) for seconds in (30, 90, 600)] == [["gone"], ["a", "gone"], ["a"]]
    assert offered(0, candidates=[Item("b", expires_at=then + 1)]) == ["b"]
    assert len(bandit) == 1
    with pytest.raises(InvalidInput, match="time: is more than a day ahead"):
        bandit.recommend(time=1000 * then)
