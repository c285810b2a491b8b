"""Recommending from what each user has done."""

import time
from collections import Counter
from random import Random

import numpy as np
import pandas as pd
import pytest

from h2n import Bandit, InvalidInput, Item
from tests.internals.probes import bandit_of_public_log, catch_up, preview, previews, weights_of
from tests.library.shops import contexts, scores, trained

TASTES = 5


def event(user, item, kind="purchase", **more):
    return {"user_id": user, "item_id": item, "type": kind, **more}


def purchases(users=400, items=200, each=10, tastes=TASTES, seed=0):
    """A user buys only items whose number has the same remainder as their own."""
    random = Random(seed)
    return [
        event(user, tastes * n + user % tastes, time=1.5e9 + moment)
        for user in range(users)
        for moment, n in enumerate(random.sample(range(items // tastes), each))
    ]


def shop(events=None, items=200, **settings):
    bandit = Bandit(**{"seed": 0, "epsilon": 0, "device": "cpu", **settings})
    bandit.upsert(Item(n, [f"aisle {n // TASTES % 4}"], {"size": "sl"[n // 20 % 2]}) for n in range(items))
    bandit.record(purchases(items=items) if events is None else events)
    return bandit


def ids(bandit, user, k=10, **more):
    return [int(choice.id) for choice in bandit.recommend(user_id=user, k=k, **more).items]


def in_taste(items, taste, tastes=TASTES):
    return np.mean([item % tastes == taste for item in items])


@pytest.mark.parametrize(("usual", "rare"), [("purchase", "view"), ("view", "cart")])
def test_one_event_of_a_kind_that_the_log_lacks_is_no_trend(usual, rare):
    bandit = shop([each | {"type": usual, "time": time.time() - 60} for each in purchases(users=2000)])

    def chance():
        return next(each for each in bandit.recommend(user_id=0, k=200).items if each.id == "1").expected_reward

    before = chance()
    bandit.record([event("one", 1, rare), event("one", 1, rare, time=time.time() + 1)])
    assert chance() < 1.2 * before


def test_one_view_in_a_quiet_hour_moves_no_item():
    now, random = time.time(), Random(0)
    views = [event(n // 3, random.randrange(200), "view", time=now - 80_000 - 200 * n) for n in range(6000)]
    bandit = shop([*views, event("early", 5, "view", time=now - 9), event("second", 6, "view", time=now - 8)])

    def chances():
        found = {each.id: each.expected_reward for each in bandit.recommend(k=200, time=now).items}
        return found["1"] / np.median(list(found.values()))

    before = chances()
    bandit.record([event("one", item, "view", time=now - 3 + item) for item in (0, 1)])
    assert chances() == pytest.approx(before, rel=0.15)


@pytest.mark.slow
def test_a_new_visitor_who_views_two_items_gets_that_taste_at_once_also_after_a_restart(tmp_path):
    bandit = shop(purchases(users=40_000, items=3000, each=4, tastes=30), items=3000)
    version = bandit.recommend(user_id="new").model_version
    assert bandit.recommend(user_id="new").history_items == 0
    bandit.record([event("new", 7, "view"), event("new", 37, "view")])
    bandit.save(tmp_path / "shop.h2n")
    for each in (bandit, Bandit.load(tmp_path / "shop.h2n", device="cpu")):
        decision = each.recommend(user_id="new", k=10)
        assert (decision.history_items, decision.model_version) == (2, version)
        assert in_taste([int(choice.id) for choice in decision.items], 7, 30) > 0.8


def test_the_very_first_events_already_count():
    bandit = shop([event("u", 5), event("u", 25), event("other", 10)])
    assert {item // TASTES % 4 for item in ids(bandit, "u")} == {1}
    assert bandit.recommend(user_id="u").history_items == 2


def test_the_last_user_is_served_as_well_as_the_first_however_few_rows_the_model_has():
    bandit = shop(advanced={"id_rows": 40})
    assert [in_taste(ids(bandit, user), user % TASTES) for user in (0, 1, 398, 399)] == [1, 1, 1, 1]


def test_what_was_bought_lately_counts_for_more_than_what_was_bought_long_ago():
    random = Random(0)
    log = [
        event(user, TASTES * n + taste, time=100 * phase + moment)
        for user in range(400)
        for phase, taste in enumerate(random.sample(range(TASTES), 2))
        for moment, n in enumerate(random.sample(range(40), 10))
    ]
    bandit = shop(log)
    for user, order in (("a", (1, 2)), ("b", (2, 1))):
        bandit.record(
            event(user, TASTES * n + taste, time=100 * p + n) for p, taste in enumerate(order) for n in range(8)
        )
        assert in_taste(ids(bandit, user), order[-1]) > 0.8


@pytest.mark.parametrize("kind", ["dislike", "return"])
def test_a_dislike_or_a_return_repels_what_the_purchase_attracted(kind):
    bandit = shop()
    bandit.record(event("u", item, time=1) for item in (1, 6, 11))
    assert in_taste(ids(bandit, "u"), 1) == 1
    bandit.record(event("u", item, kind, time=2) for item in (1, 6, 11))
    assert in_taste(ids(bandit, "u"), 1) < 1 / TASTES


def test_a_low_rating_does_not_attract_its_neighbours():
    bandit = shop([], reward_range=(0, 5))
    rows = [{"user_id": each["user_id"], "item_id": each["item_id"], "rating": 4} for each in purchases(users=200)]
    rows += [{"user_id": "u", "item_id": item, "rating": 5 if item % TASTES == 2 else 1} for item in (1, 6, 11, 2)]
    bandit.fit(rows)
    assert in_taste(ids(bandit, "u"), 2) > 0.8


def test_fitted_purchases_and_rewarded_items_are_history_too():
    bandit = shop([])
    bandit.fit({key: each[key] for key in ("user_id", "item_id", "time")} for each in purchases())
    assert in_taste(ids(bandit, 3), 3) == 1
    bandit.learn(bandit.recommend(user_id="new", k=3, only=[4, 9, 10]), rewards={4: 1, 9: 1, 10: 0})
    assert bandit.recommend(user_id="new").history_items == 2
    assert in_taste(ids(bandit, "new", exclude=[4, 9]), 4) > 0.8


def test_events_count_once_the_catalogue_has_their_items():
    bandit = Bandit(seed=0, epsilon=0, alpha=0, device="cpu")
    bandit.record(purchases())
    bandit.upsert(Item(n) for n in range(5))
    bandit.recommend()
    bandit.upsert(Item(n) for n in range(5, 200))
    assert in_taste(ids(bandit, 3), 3) == 1


def test_inline_candidates_get_the_evidence_that_stored_items_do():
    bandit = shop()
    stored = preview(bandit, user_id=3, k=9, only=range(3, 60, 7))
    inline = preview(bandit, user_id=3, k=9, candidates=[choice.item for choice in stored.items])
    assert [c.expected_reward for c in inline.items] == pytest.approx(
        [c.expected_reward for c in stored.items], abs=1e-5
    )


def test_the_first_vector_does_not_drown_the_history():
    bandit = shop()
    before = bandit.recommend(user_id=3).items[0].expected_reward
    bandit.recommend([1.0, 2.0])
    catch_up(bandit)
    assert bandit.recommend(user_id=3).items[0].expected_reward == pytest.approx(before, abs=0.02)


def test_a_bandit_that_was_never_given_a_log_keeps_no_histories():
    bandit = trained(10, 20)
    assert not any(bandit.recommend(user_id=f"u{n}").history_items for n in range(5))


def test_live_rewards_teach_what_the_log_could_not_know():
    """Since the log, one aisle has stopped selling, and a new context says which size is wanted."""
    bandit, random, suited = shop(epsilon=0.02), Random(0), []
    for _ in range(900):
        user, size = random.randrange(400), random.choice("sl")
        decision = bandit.recommend({"wants": size}, user_id=user, k=3)
        suits = {
            c.id: int(c.id) % TASTES == user % TASTES
            and c.item.features["size"] == size
            and c.item.categories != ("aisle 0",)
            for c in decision.items
        }
        suited.append(np.mean(list(suits.values())))
        bandit.learn(decision, rewards={key: fits and random.random() < 0.3 for key, fits in suits.items()})
    assert np.mean(suited[:50]) < 0.6 < 0.8 < np.mean(suited[-200:])


def test_expected_rewards_follow_the_live_rate():
    bandit, random = shop(), Random(0)
    for _ in range(300):
        decision = bandit.recommend(user_id=random.randrange(400), k=5)
        bandit.learn(decision, rewards={choice.id: random.random() < 0.01 for choice in decision.items})
    # The median, since more is rightly expected of the few pairs that did pay.
    assert np.median([bandit.recommend(user_id=user).items[0].expected_reward for user in range(50)]) < 0.03


def test_a_log_of_noise_earns_its_evidence_no_trust():
    """Neighbours that had seen their labels would predict them, and the affinities would be far apart."""
    random = Random(0)
    bandit = shop([event(u, item, time=t) for u in range(400) for t, item in enumerate(random.sample(range(200), 10))])
    assert np.mean([bandit.recommend(user_id=user).items[0].expected_reward for user in range(50)]) < 3 * 2 / 200


@pytest.fixture(scope="module")
def filtered():
    bandit = shop(items=1200, top_categories=1, epsilon=0.3)
    for user in range(30):
        bandit.learn(bandit.recommend(user_id=user), user % 2)
    return bandit


def test_frequencies_match_the_probabilities_and_filters_bind_the_historys_items(filtered):
    excluded = [str(n) for n in range(3, 600, TASTES)]
    decisions = previews(filtered, 600, user_id=3, k=2, exclude=excluded, categories=["aisle 1"])
    seen = Counter((slot, c.id, c.probability) for d in decisions for slot, c in enumerate(d.items))
    assert all(int(item) // TASTES % 4 == 1 and item not in excluded for _, item, _ in seen)
    for (_, _, chance), count in seen.items():
        assert abs(count - 600 * chance) < 4.5 * (600 * chance * (1 - chance)) ** 0.5 + 2


@pytest.mark.parametrize("advanced", [{}, {"covariance": "full", "width": 4}])
def test_a_trained_model_takes_up_history_and_goes_on_learning(advanced):
    bandit = trained(200, 100, epsilon=0, advanced=advanced)
    before = scores(bandit, contexts(1)[0])
    bandit.record([event("u", "i1")])
    assert scores(bandit, contexts(1)[0]) == {item: pytest.approx(pair, abs=0.03) for item, pair in before.items()}
    bandit.record({**each, "item_id": f"i{each['item_id']}"} for each in purchases())
    for context in contexts(30):
        bandit.learn(decision := bandit.recommend(context, user_id=3), 1)
        assert decision.history_items >= 10


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (event("u", 1, "wish"), r"events\[1\].type: 'wish' is not among .* event_weights"),
        ({"user_id": "u", "item_id": 1}, r"events\[1\].type: must be a string"),
        (event(None, 1), r"events\[1\].user_id: must be a string"),
        (event("u", 1, time=1000 * time.time()), r"events\[1\].time: is more than a day ahead"),
        (event("u", 1, when=5), r"events\[1\].when: is not a field"),
        (("u", 1), r"events\[1\]: must be a dict"),
    ],
)
def test_a_bad_event_is_named_and_nothing_is_recorded(bad, message):
    bandit = shop([])
    with pytest.raises(InvalidInput, match=message):
        bandit.record([event("u", 2), bad])
    assert not bandit.recommend(user_id="u").history_items


def test_event_weights_are_merged_over_the_defaults_and_checked():
    bandit = shop([], event_weights={"wish": 0.5, "view": 0})
    bandit.record(pd.DataFrame([event("u", n, kind, time=n) for n, kind in enumerate(["wish", "view", "like"])]))
    assert weights_of(bandit, "u") == [0.5, 0, 1]
    for weights, message in (({"any": 1}, "any: is reserved"), ({"wish": 2}, "wish: must be between -1 and 1")):
        with pytest.raises(InvalidInput, match=message):
            Bandit(event_weights=weights)
    with pytest.raises(InvalidInput, match="need the default preset"):
        Bandit(preset="paper").record([event("u", 1)])


@pytest.mark.parametrize("kind", ["purchase", "dislike"])
@pytest.mark.parametrize("events", [lambda n: (n, 1), lambda n: (1, n), lambda n: (n, "unknown"), lambda n: (1, 1)])
def test_a_log_with_nothing_to_learn_from_still_serves(events, kind):
    bandit = shop([event(*events(n), kind) for n in range(200)])
    assert np.isfinite([choice.expected_reward for choice in bandit.recommend(user_id=1, k=5).items]).all()


@pytest.mark.slow
def test_three_animated_films_bring_more_for_the_family():
    _, bandit = bandit_of_public_log("movielens")
    seen = ["1", "364", "4306"]  # Toy Story, The Lion King, Shrek
    bandit.record(event("new", film, "like") for film in seen)
    films = [choice.item for choice in bandit.recommend(user_id="new", k=10, exclude=seen).items]
    assert sum(not {"Animation", "Children"}.isdisjoint(film.categories) for film in films) > 5


@pytest.mark.slow
def test_households_get_baby_products_if_they_buy_them_and_lists_of_their_own():
    log, bandit = bandit_of_public_log("groceries")
    is_baby = np.array(
        [any("BABY" in path or "INFANT" in path or "DIAPER" in path for path in i.categories) for i in log.catalogue]
    )
    baby_ids = {item.id for item, baby in zip(log.catalogue, is_baby, strict=True) if baby}

    def top_ten(user):
        return {choice.id for choice in bandit.recommend(user_id=log.user_ids[user], k=10).items}

    parents = np.argsort(-np.bincount(log.users, is_baby[log.items]))[:20]
    assert np.mean([bool(top_ten(user) & baby_ids) for user in parents]) > 0.5
    assert len(set().union(*map(top_ten, range(389)))) > 1000


def test_the_lines_of_an_order_share_an_event_id_and_a_retry_of_either_adds_nothing():
    bandit, lines = shop([]), [event("u", n, event_id="order") for n in (1, 2)]
    for events in (lines, lines[:1], lines[1:]):
        bandit.record(events)
    assert weights_of(bandit, "u") == [1, 1]
