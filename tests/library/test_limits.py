"""No input, and nothing that is remembered of inputs, grows without a bound."""

import pytest

from h2n import Bandit, InvalidInput, Item

TOO_LARGE = [
    ({"a": {"b": [0] * 900_000}}, "a.b: .* the limit is 10,000"),
    ({str(n): [0] * 100 for n in range(101)}, "the limit is 10,000"),
    ({"a": ["x" * 1000] * 1001}, "characters; the limit is 1,000,000"),
    ({"k" * 1001: 1}, "characters; the limit is 1,000"),
]


@pytest.fixture(scope="module")
def bandit():
    made = Bandit(seed=0, device="cpu")
    made.upsert([Item("a")])
    return made


@pytest.mark.parametrize(("features", "message"), TOO_LARGE, ids=["list", "lists", "text", "key"])
def test_raw_features_are_limited_as_a_whole_wherever_they_come_in(bandit, features, message):
    for call in (
        lambda: bandit.recommend(features),
        lambda: bandit.recommend(candidates=[Item("a", features=features)]),
        lambda: bandit.upsert([Item("a", features=features)]),
        lambda: bandit.fit([{"item_id": "a", "reward": 1, "context": features}]),
    ):
        with pytest.raises(InvalidInput, match=message):
            call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": [Item("a", ["x" * 4097])]}, "the limit is 4,096"),
        ({"candidates": [Item("a", [" > ".join("x" * 65)])]}, "65 levels; the limit is 64"),
        ({"candidates": [Item("a", attributes={str(n): [0] * 10_000 for n in range(11)})]}, "limit is 100,000"),
        ({"candidates": [Item("a", attributes={"a": "x" * 1_000_001})]}, "limit is 1,000,000"),
        ({"categories": ["x" * 4000] * 251}, "categories: .* limit is 1,000,000"),
        ({"where": {"a": "x" * 600_000, "b": {"$in": ["x" * 600_000]}}}, r"where.b.\$in: .* limit is 1,000,000"),
    ],
    ids=["path", "levels", "attributes", "attribute", "categories", "where"],
)
def test_paths_attributes_and_filters_name_their_limits(bandit, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        bandit.recommend(**arguments)


def test_what_people_really_send_is_within_them(bandit):
    context = {"embedding": [0.5] * 4096, "seen_ids": list(range(5000)), "article": "word " * 100_000}
    assert bandit.recommend(context, candidates=[Item("a", [" > ".join(["A long sentence. " * 20] * 10)])]).items
