"""Bad input is refused by name, and changes nothing."""

import subprocess
import sys
from enum import Enum
from http import HTTPStatus

import numpy as np
import pytest

from h2n import AlreadyLearned, Bandit, EmptyCatalog, InvalidInput, Item
from tests.internals.probes import (
    labels_taken,
)
from tests.library.shops import contexts, scores, trained

BAD_NUMBERS = [float("nan"), float("inf"), 1e155, 10**400]


@pytest.fixture(scope="module")
def bandit():
    return trained(10, 20)


def refused(field):
    return pytest.raises(InvalidInput, match=field.replace("[", r"\["))


@pytest.mark.parametrize("bad", [*BAD_NUMBERS, True, "1", None])
def test_a_bad_number_in_a_vector_is_named(bandit, bad):
    before = scores(bandit, contexts(1)[0])
    with refused("context[2]"):
        bandit.recommend([0, 0, bad, 0])
    with refused("items[1].features[0]"):
        bandit.upsert([Item("fine", features=[1, 2, 3, 4]), Item("x", features=[bad, 0, 0, 0])])
    assert scores(bandit, contexts(1)[0]) == before


@pytest.mark.parametrize("bad", [*BAD_NUMBERS, "a\0b", "\ud800", b"bytes", {"a\0": 1}])
def test_a_bad_raw_value_is_named(bandit, bad):
    with refused("context.cart[1]"):
        bandit.recommend({"cart": [1, bad]})


@pytest.mark.parametrize("bad", [*BAD_NUMBERS, 1.5, -1, "1"])
def test_a_bad_reward_leaves_the_decision_open(bandit, bad):
    decision = bandit.recommend()
    with refused("reward"):
        bandit.learn(decision, bad)
    bandit.learn(decision, np.True_)
    with pytest.raises(AlreadyLearned):
        bandit.learn(decision, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"context": [1, 2]}, "has 2 numbers.* 4"),
        ({"context": "phone"}, "context: must be a list of numbers or an object"),
        ({"context": {str(n): n for n in range(1001)}}, "1001 keys"),
        ({"context": {"a": [[[[[[[[1]]]]]]]]}}, "nested more than 8"),
        ({"k": 0}, "k: must be between 1"),
        ({"k": 1.5}, "k: must be a whole number"),
        ({"only": "i1"}, "only: must be a list"),
        ({"user_id": ""}, "user_id: must not be empty"),
        ({"candidates": [Item(7), Item("7")]}, "'7' appears twice"),
        ({"candidates": [Item("a", features=[1])]}, "has 1 numbers.* 4"),
        ({"candidates": [Item("x" * 257)]}, "257 characters"),
        ({"candidates": [Item("a", "Comedy")]}, "categories: must be a list"),
        ({"candidates": [{"id": "a"}]}, "must be an Item"),
    ],
)
def test_a_bad_request_says_what_is_wrong(bandit, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        bandit.recommend(**arguments)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": 1e9}, "alpha"),
        ({"advanced": {"ridge": 0}}, "advanced.ridge"),
        ({"advanced": {"covariance": "sparse"}}, "advanced.covariance"),
        ({"advanced": {"widht": 3}}, "no setting 'widht'"),
        ({"epsilon": 2}, "epsilon"),
        ({"reward_range": (1, 1)}, "reward_range"),
        ({"default_reward": 5}, "default_reward"),
        ({"feature_types": {"zip": "string"}}, "feature_types.zip"),
        ({"preset": "best"}, "preset"),
    ],
)
def test_a_bad_setting_is_refused_when_set(settings, field):
    with refused(field):
        Bandit(**settings)


def test_a_full_covariance_too_large_to_hold_is_refused():
    bandit = Bandit(advanced={"covariance": "full"})
    with pytest.raises(InvalidInput, match="GiB; use the diagonal"):
        bandit.upsert([Item("a", features=[0.5] * 768)])
    bandit.upsert([Item("a", features=[0.5])])


def test_enums_are_read_as_their_values():
    bandit, colour = Bandit(), Enum("Colour", {"RED": "red"}, type=str).RED
    bandit.upsert([Item("a", features={"status": HTTPStatus.OK, "colour": colour})])
    assert bandit.recommend().items[0].item.features == {"status": 200, "colour": "red"}


def test_an_empty_bandit_says_how_to_add_items():
    with pytest.raises(EmptyCatalog, match="upsert"):
        Bandit().recommend()


def test_a_slate_takes_rewards_by_id_and_defaults_for_the_rest():
    for default_reward, labels in ((None, 1), (1, 3)):
        bandit = Bandit(seed=0, reward_range=(1, 5), default_reward=default_reward)
        decision = bandit.recommend(k=3, candidates=[Item(n) for n in range(3)])
        with refused("3 were shown"):
            bandit.learn(decision, 5)
        with refused("'9', which this decision did not show"):
            bandit.learn(decision, rewards={9: 5})
        bandit.learn(decision, rewards={2: 5})
        assert labels_taken(bandit) == labels


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_largest_allowed_numbers_leave_the_model_finite(preset):
    bandit = Bandit(seed=0, preset=preset, advanced={"filter": "always", "leaf_size": 2})
    bandit.upsert([Item(n, ["c"], [value, 1]) for n, value in enumerate([1e30, -1e30, 1e-40, 0, 1])])
    for value in [1, 1e30, 1e-40, -1e30, 0] * 4:
        decision = bandit.recommend([value, value], k=2)
        bandit.learn(decision, rewards={decision.items[0].id: 1})
    assert np.isfinite(list(scores(bandit, [1e30, 1]).values())).all()


@pytest.mark.slow
def test_the_core_needs_no_service_packages_and_its_records_no_torch():
    code = (
        "import sys, h2n; h2n.Choice, h2n.Decision; assert 'torch' not in sys.modules; h2n.Bandit();"
        "assert not {'fastapi', 'pydantic', 'sqlalchemy', 'redis', 'httpx', 'orjson', 'h2n_service'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
