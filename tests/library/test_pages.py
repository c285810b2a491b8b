"""Whole pages: scrolling, distinct rows, strategies, relative times and warnings."""

import time
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Bandit, InvalidInput, Item
from tests.library.test_history import event

HOUR, DAY, NOW = 3600, 86_400, 1.7e9
STRATEGIES = st.sampled_from(["personal", "trending", "newest", "buy_again"])
quick = settings(max_examples=40, deadline=None, derandomize=True)


def ids(decision):
    return [choice.id for choice in decision.items]


def traits(item_id):
    n = int(item_id)
    return {"price": n * 7 % 100, "brand": "abcde"[n % 5], "published_at": NOW - n * HOUR}


@cache
def shop(items):
    """The user "fan" has bought every third item. Items above two thirds have no other events."""
    bandit, random = Bandit(seed=0, epsilon=0.3, device="cpu"), Random(0)
    bandit.upsert(Item(n, [f"aisle {n % 7}"], attributes=traits(n)) for n in range(items))
    moments = sorted(NOW - random.uniform(0, 9 * DAY) for _ in range(1500))
    events = [event(random.randrange(300), int(items * random.random() ** 2 / 1.5), time=at) for at in moments]
    bandit.record([*events, *(event("fan", n, time=NOW - DAY) for n in range(0, items, 3))])
    return bandit


def eligible(items, strategy, below):
    return {str(n) for n in range(0, items, 3 if strategy == "buy_again" else 1) if traits(n)["price"] < below}


@quick
@given(st.sampled_from([60, 900]), STRATEGIES, st.integers(15, 90), st.integers(1, 100), st.booleans(), st.booleans())
def test_pages_never_repeat_and_together_hold_every_eligible_item(items, strategy, k, below, is_known, is_boosted):
    request = {"user_id": "fan" if is_known or strategy == "buy_again" else None, "strategy": strategy, "time": NOW}
    request |= {"k": k, "where": {"price": {"$lt": below}}, "pinned_items": [{"id": 0, "slot": 1}]}
    request["boost"] = [{"where": {"brand": "b"}, "factor": 3}] if is_boosted else None
    seen, page = [], None
    while (page := shop(items).recommend(**request, after=page)).items:
        seen += ids(page)
        assert len(page.items) == k or len(seen) == len(eligible(items, strategy, below))
        assert not page.warnings
    assert sorted(seen) == sorted(eligible(items, strategy, below))


@quick
@given(st.sampled_from([60, 900]), STRATEGIES, st.integers(1, 12), st.integers(1, 100), st.integers(1, 3))
def test_rules_hold_under_each_strategy(items, strategy, k, below, cap):
    rules = {"where": {"price": {"$lt": below}}, "max_per": {"brand": cap}, "pinned_items": [{"id": 0, "slot": 0}]}
    found = ids(shop(items).recommend(user_id="fan", k=k, strategy=strategy, exclude=[3], time=NOW, **rules))
    allowed = eligible(items, strategy, below) - {"3"}
    room = sum(min(cap, count) for count in Counter(traits(each)["brand"] for each in allowed).values())
    assert found[0] == "0"
    assert len(set(found)) == len(found) == min(k, room)
    assert allowed.issuperset(found)
    assert max(Counter(traits(each)["brand"] for each in found).values()) <= cap


@pytest.mark.parametrize("strategy", ["personal", "trending", "newest", "buy_again"])
def test_logged_probabilities_match_frequencies_on_a_later_page(strategy):
    bandit, draws = shop(60), 1500
    user = "fan" if strategy == "buy_again" else None
    request = {"user_id": user, "k": 3, "strategy": strategy, "only": [0, 3, 6, 9, 45, 51, 52, 53, 55], "time": NOW}
    first, inverses, squares = bandit.recommend(**request), Counter(), Counter()
    for _ in range(draws):
        for slot, choice in enumerate(bandit.recommend(**request, after=first).items):
            squares[slot, choice.id] += (1 / choice.probability / draws) ** 2
            inverses[slot, choice.id] += 1 / choice.probability / draws
    assert {item_id for _, item_id in inverses}.isdisjoint(ids(first))
    # The model moves as it counts showings, so this checks the mean of 1 / probability, which is 1 whatever it does.
    assert all(abs(inverses[key] - 1) <= 4.5 * variance**0.5 for key, variance in squares.items())


def test_a_chain_ends_at_a_thousand_items():
    bandit = Bandit(seed=0)
    bandit.upsert(map(Item, range(1200)))
    page = bandit.recommend(k=1, after=bandit.recommend(k=500, after=bandit.recommend(k=500)))
    with pytest.raises(InvalidInput, match="after: ends a chain of 1,001 items; the limit is 1,000"):
        bandit.recommend(after=page)


def test_distinct_rows_share_no_item_and_the_first_chooses_first():
    rows = [{"strategy": name, "k": 8, "time": NOW} for name in ("newest", "trending", "personal")]
    answers = shop(60).recommend_batch(rows, distinct=True)
    assert ids(answers[0]) == list(map(str, range(8)))
    assert len({each for answer in answers for each in ids(answer)}) == 24
    assert set(ids(shop(60).recommend_batch(rows)[1])) & set(ids(answers[0]))


def bursts(**sizes_and_ages):
    bandit = Bandit(seed=0)
    bandit.upsert(Item(name, attributes={"name": name}) for name in [*sizes_and_ages, "unread"])
    bandit.record(
        event(f"{name}{n}", name, "view", time=NOW - age)
        for name, (size, age) in sizes_and_ages.items()
        for n in range(size)
    )
    return bandit


def trending(bandit, **more):
    return ids(bandit.recommend(**{"k": 9, "strategy": "trending", "time": NOW} | more))


def test_what_nobody_has_taken_trends_by_its_date():
    bandit = Bandit(seed=0)
    bandit.upsert(Item(n, attributes=traits(n)) for n in Random(0).sample(range(3000), 3000))
    bandit.upsert([Item("embargoed", attributes={"published_at": NOW + DAY})])
    assert trending(bandit, k=3) == ["0", "1", "2"]
    bandit.record([event("a", 70, time=NOW - 60)])
    assert trending(bandit, k=3) == ["70", "0", "1"]


def test_trending_goes_by_users_at_the_half_life_that_is_asked_for():
    bandit = bursts(old=(400, 20 * HOUR), morning=(60, 4 * HOUR), fresh=(10, 60))
    assert trending(bandit, half_life_seconds=30 * DAY, user_id="old3") == ["morning", "fresh", "unread", "old"]
    bandit.record([event("reloads", "unread", "view", time=NOW - n) for n in range(200)])
    assert trending(bandit, half_life_seconds=1800)[0] == "fresh"
    assert trending(bandit, half_life_seconds=3 * HOUR) == ["morning", "fresh", "old", "unread"]
    assert trending(bandit, half_life_seconds=30 * DAY) == ["old", "morning", "fresh", "unread"]
    boost = [{"where": {"name": "fresh"}, "factor": 10}]
    assert trending(bandit, half_life_seconds=30 * DAY, boost=boost)[:2] == ["old", "fresh"]
    best = bandit.recommend(strategy="trending", explain=True, time=NOW).items[0]
    assert (best.probability, best.because) == (1, [{"kind": "trending"}])


@pytest.mark.parametrize(
    "half_life", [900, 3 * DAY, *(pytest.param(each, marks=pytest.mark.slow) for each in (2 * HOUR, 90 * DAY))]
)
def test_the_trending_order_is_near_one_that_is_counted_from_the_events(half_life):
    bandit, random = Bandit(seed=0), Random(1)
    bandit.upsert(map(Item, range(700)))
    events = [event(n, int(700 * random.random() ** 3), time=NOW - random.uniform(0, 6 * DAY)) for n in range(6000)]
    bandit.record(events)
    counts = Counter()
    for each in events:
        counts[str(each["item_id"])] += 0.5 ** ((NOW - each["time"]) / half_life)
    for excluded in ([], [item_id for item_id, _ in counts.most_common(300)]):
        best = [count for _, count in counts.most_common()[len(excluded) :]][:9]
        found = trending(bandit, half_life_seconds=half_life, exclude=excluded)
        assert sum(map(counts.get, found)) > (0.8 if excluded else 0.97) * sum(best)


@pytest.mark.parametrize(("lifetime", "leads"), [(2 * HOUR, True), (1000 * DAY, False)])
def test_the_half_life_suits_the_log(lifetime, leads):
    bandit, random = Bandit(seed=0), Random(0)
    bandit.upsert(map(Item, [*range(400), "new"]))
    moments = sorted(random.uniform(0, 10 * DAY) for _ in range(6000))
    stories = [int(at / lifetime * 3 + 30 * random.random() ** 2) for at in moments]
    bandit.record(
        event(n, story, time=NOW - 10 * DAY + at) for n, (story, at) in enumerate(zip(stories, moments, strict=True))
    )
    bandit.record(event(f"late {n}", "new", time=NOW) for n in range(40))
    assert (trending(bandit)[0] == "new") == leads


def test_one_view_starts_no_trend_in_a_quiet_shop_whose_buyers_look_first():
    bandit, random = Bandit(seed=0), Random(0)
    bandit.upsert(map(Item, [*range(2000), "pushed"]))
    visits = [(n, int(2000 * random.random() ** 1.3), NOW - 900 * n) for n in range(1, 1500)]
    bandit.record(event(n, item, kind, time=at) for n, item, at in visits for kind in ("view", "purchase"))
    bandit.record([event("pusher", "pushed", "view", time=NOW)])
    assert "pushed" not in trending(bandit)


def test_newest_goes_by_publication_or_else_by_arrival_or_first_event(tmp_path):
    bandit, now = Bandit(seed=0), time.time()
    dates = {"week": now - 7 * DAY, "hour": datetime.fromtimestamp(now - HOUR, UTC).isoformat(), "old": "2001-01-01"}
    bandit.upsert([Item("sold"), *(Item(name, attributes={"published_at": at}) for name, at in dates.items())])
    bandit.upsert([Item("first"), Item("second")])
    assert ids(bandit.recommend(k=3, strategy="newest")) == ["second", "first", "sold"]
    bandit.record([event(n, item, time=now - 2 * DAY) for n in range(3) for item in ("sold", "old")])
    bandit.upsert([Item("third"), Item("first", ["Changed"])])
    bandit.save(tmp_path / "file")
    for each in (bandit, Bandit.load(tmp_path / "file")):
        assert ids(each.recommend(k=9, strategy="newest")) == [
            "third",
            "second",
            "first",
            "hour",
            "sold",
            "week",
            "old",
        ]
    bandit.update_attributes({"old": {"published_at": time.time()}})
    assert ids(bandit.recommend(strategy="newest")) == ["old"]


@pytest.mark.parametrize("strategy", ["trending", "newest"])
def test_inline_candidates_follow_a_strategy(strategy):
    candidates = [Item(n, attributes=traits(n)) for n in (50, 0, 20)]
    assert ids(shop(60).recommend(k=3, candidates=candidates, strategy=strategy, time=NOW)) == ["0", "20", "50"]


def test_buy_again_has_what_was_bought_or_liked_whatever_repeats_says():
    bandit = Bandit(seed=0, repeats=False)
    kinds = ["purchase", "like", "view", "cart", "dislike"]
    bandit.upsert(map(Item, [*kinds, "returned", "other"]))
    bandit.record([*(event("u", kind, kind, time=NOW) for kind in kinds), event("u", "returned", time=NOW)])
    bandit.record([event("u", "returned", "return")])
    assert sorted(ids(bandit.recommend(user_id="u", k=9, strategy="buy_again"))) == ["like", "purchase"]
    assert bandit.recommend(k=9, strategy="buy_again").items == []


@pytest.mark.parametrize(
    ("bound", "hours"), [("now-48h", 48), ("now-2d", 48), ("now-90m", 1), ("now", 0), ("now-3600s", 1)]
)
def test_a_relative_time_moves_with_the_request(bound, hours):
    where = {"published_at": {"$gte": bound}}
    for earlier in (0, 5):
        found = shop(60).recommend(k=60, where=where, time=NOW - earlier * HOUR)
        assert sorted(map(int, ids(found))) == list(range(hours + earlier + 1))
    boost = [{"where": {"published_at": {"$lt": bound}}, "factor": 1e6}]
    assert ids(shop(60).recommend(strategy="newest", boost=boost, time=NOW)) == [str(hours + 1)]


def test_now_is_a_word_where_nothing_is_compared():
    assert ids(Bandit().recommend(candidates=[Item("a", attributes={"ships": "now"})], where={"ships": "now"})) == ["a"]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"strategy": "hot"}, "strategy"),
        ({"half_life_seconds": 60}, "half_life_seconds"),
        ({"strategy": "trending", "half_life_seconds": 0}, "half_life_seconds"),
        ({"after": "round"}, "after"),
        *(({"where": {"at": {"$gt": bad}}}, "where.at.$gt") for bad in ("now-2w", "now - 1h", "2026-02-30")),
    ],
)
def test_bad_input_is_named(request_, field):
    with pytest.raises(InvalidInput) as raised:
        shop(60).recommend(**request_)
    assert raised.value.field == field


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"categories": ["Aisle 1", "aisle 2"]}, "category 'Aisle 1'. Did you mean 'aisle 1'?"),
        ({"where": {"$category": "shoes"}}, "category 'shoes'"),
        ({"categories": ["b"], "candidates": [Item("x", ["a"])]}, "category 'b'"),
        ({"where": {"prize": {"$lt": 5}}}, "key 'prize'"),
        ({"max_per": {"brnd": 1, "category": 2}}, "key 'brnd'"),
        ({"pinned_items": [{"id": "gone", "slot": 0}]}, "no such item"),
        ({"pinned_items": [{"id": 1, "slot": 3}]}, "k is 3"),
        ({"pinned_items": [{"id": 1, "slot": 0}], "where": {"brand": "a"}}, "a filter"),
        ({"pinned_items": [{"id": 0, "slot": 0}, {"id": 5, "slot": 1}], "max_per": {"brand": 1}}, "max_per"),
    ],
)
def test_what_could_have_no_effect_gets_a_warning(request_, words):
    (warning,) = shop(60).recommend(k=3, **request_).warnings
    assert words in warning


def test_a_filter_that_merely_matches_nothing_gets_no_warning():
    assert shop(60).recommend(categories=["aisle 1"], where={"price": {"$lt": 0}}).warnings == []
