"""Each rival against a plain statement of it."""

from dataclasses import replace

import numpy as np
import pytest

from h2n.evaluation.own_log.rivals import ALS, EASE, Bestsellers, BuyAgain, ItemKNN
from h2n.evaluation.own_log.rivals.base import RivalRecommender
from h2n.evaluation.own_log.split import Rules
from h2n.evaluation.own_log.study import Study

HISTORY = np.array([0, 3, 4, 11])


def taken(log):
    matrix = np.zeros(log.shape)
    matrix[log.users, log.items] = 1
    return matrix


def plain_ease(matrix, ridge):
    """Each item regressed on all the others."""
    items = matrix.shape[1]
    weights = np.zeros((items, items))
    for item in range(items):
        others = np.arange(items) != item
        rest = matrix[:, others]
        weights[others, item] = np.linalg.solve(rest.T @ rest + ridge * np.eye(items - 1), rest.T @ matrix[:, item])
    return weights


@pytest.mark.parametrize("decay", [0, 4])
def test_bestsellers_and_buy_again_count_events_by_their_age(baskets, decay):
    counts = np.zeros(baskets.shape)
    half_lives = decay * (baskets.times.max() - baskets.times) / np.ptp(baskets.times)
    for user, item, age in zip(baskets.users, baskets.items, half_lives, strict=True):
        counts[user, item] += 2**-age
    assert Bestsellers(baskets, decay).scores(5, HISTORY) == pytest.approx(counts.sum(axis=0))
    expected = counts[5] * np.sqrt(taken(baskets).sum(axis=0))
    assert BuyAgain(baskets, decay, popularity=0.5).scores(5, HISTORY) == pytest.approx(expected)


@pytest.mark.parametrize("neighbours", [5, 1000])
def test_item_knn_sums_the_largest_cosines(films, neighbours, monkeypatch):
    monkeypatch.setattr("h2n.evaluation.own_log.rivals.knn._BLOCK", 7)
    matrix, model = taken(films), ItemKNN(films, neighbours, shrink=3)
    norms = np.linalg.norm(matrix, axis=0)
    cosines = matrix.T @ matrix / (np.outer(norms, norms) + 3)
    np.fill_diagonal(cosines, 0)
    votes = np.array([model.scores(0, np.array([item])) for item in range(len(norms))])
    assert votes[votes > 0] == pytest.approx(cosines[votes > 0], rel=1e-5)
    assert votes.sum(axis=1) == pytest.approx(np.sort(cosines)[:, -neighbours:].sum(axis=1), rel=1e-5)
    assert model.scores(0, HISTORY) == pytest.approx(votes[HISTORY].sum(axis=0))


@pytest.mark.parametrize("users", [30, 80], ids=["fewer users than items", "more"])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(films, users):
    log = replace(films.take(np.flatnonzero(films.users < users)), user_ids=films.user_ids[:users])
    assert EASE(log, 10).scores(0, HISTORY) == pytest.approx(plain_ease(taken(log), 10)[HISTORY].sum(axis=0), abs=1e-5)


def test_a_capped_ease_models_the_items_with_the_most_users(films, monkeypatch):
    monkeypatch.setattr("h2n.evaluation.own_log.rivals.ease.LARGEST_SIDE", 25)
    matrix = taken(films)
    kept = np.argsort(-matrix.sum(axis=0), kind="stable")[:25]
    expected = np.zeros(matrix.shape[1])
    expected[kept] = np.isin(kept, HISTORY) @ plain_ease(matrix[:, kept], 10)
    assert EASE(films, 10).scores(0, HISTORY) == pytest.approx(expected, abs=1e-5)


def test_als_solves_for_the_user_from_the_history_it_is_given(films):
    pytest.importorskip("implicit")
    model = ALS(films, factors=8, regularization=3, alpha=4)
    factors, liked = model._model.item_factors, np.isin(np.arange(len(films.catalogue)), HISTORY)
    weighted = factors.T * np.where(liked, 4, 1)
    user = np.linalg.solve(weighted @ factors + 3 * np.eye(8), weighted @ liked)
    assert model.scores(0, HISTORY) == pytest.approx(factors @ user, abs=1e-4)


def test_a_hit_joins_the_history_at_once_and_a_miss_does_not(films):
    model = EASE(films, 10)
    rival, owned = RivalRecommender(model, films), films.by_user()[0].tolist()
    hit, miss = [item for item in range(len(films.catalogue)) if item not in owned][:2]
    rival.learn(0, {hit: 1.0, miss: 0.0})
    ranked = np.argsort(-model.scores(0, np.array([*owned, hit])))
    assert rival.recommend(0, 20, owned) == [item for item in ranked if item not in owned][:20]


@pytest.mark.parametrize(
    "fit", [lambda log: EASE(log, 10), lambda log: ItemKNN(log, 5, 0), lambda log: BuyAgain(log, 0, 0)]
)
def test_a_stranger_gets_the_items_with_the_most_users(films, fit):
    past = films.take(np.flatnonzero((films.users != 0) & (films.items != 2)))
    popular = np.argsort(-taken(past).sum(axis=0), kind="stable")
    assert RivalRecommender(fit(past), past).recommend(0, 5, []) == popular[:5].tolist()


def test_the_ease_that_is_told_earns_more_after_a_shift(films):
    study = Study(films, Rules(), "shifted")
    told, plain = (study.play(name, {"ridge": 10}, 0, False) for name in ("ease-told", "ease"))
    assert told.keys() == {"live"}
    assert told["live"] > plain["live"]
