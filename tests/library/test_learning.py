import numpy as np
import pytest

from benchmarks.cases.tastes import fan_and_crowd
from tests.library.shops import contexts, trained


@pytest.mark.parametrize(
    "settings",
    [
        {"advanced": {"filter": "always", "leaf_size": 8, "shortlist": 0, "levels": 3}},
        {"advanced": {"covariance": "full", "width": 8, "embedding_size": 2}},
        {"advanced": {"depth": 3}},
        {"preset": "paper"},
    ],
    ids=["three levels", "full", "deep", "paper"],
)
def test_every_shape_of_model_learns_an_interaction(settings):
    bandit = trained(200, 500, epsilon=0.05, **settings)
    suits = [context[0] * bandit.recommend(context).items[0].item.features[0] > 0 for context in contexts(100)]
    assert np.mean(suits) > 0.85


def test_one_fan_does_not_make_an_item_look_good_to_everyone():
    bandit = fan_and_crowd(seed=0)

    def expected(user_id):
        return {choice.id: choice.expected_reward for choice in bandit.recommend(user_id=user_id, k=2).items}

    assert expected("stranger")["broad"] > expected("stranger")["niche"]
    assert expected("fan")["niche"] > 0.8
