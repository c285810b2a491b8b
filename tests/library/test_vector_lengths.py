import pytest

from h2n import Bandit, InvalidInput, Item


def items(length, names="ab"):
    """Of two kinds, with opposite vectors."""
    return [Item(name, features=[0.5 - n % 2] * length) for n, name in enumerate(names)]


def test_inline_candidates_do_not_bind_a_catalogue_without_vectors(tmp_path):
    bandit = Bandit(seed=0)
    bandit.upsert([Item("plain")])
    bandit.learn(bandit.recommend(candidates=items(2)), 1)
    late = bandit.recommend(candidates=items(2))
    bandit.save(tmp_path / "bandit")
    bandit = Bandit.load(tmp_path / "bandit")

    bandit.upsert(items(64))
    bandit.learn(late, 0)
    for item, reward in [("a", 1), ("b", 0)] * 40:
        bandit.learn(bandit.recommend(only=[item]), reward)
    unseen = {c.id: c.expected_reward for c in bandit.recommend(candidates=items(64, "0123456789"), k=10).items}
    assert min(map(unseen.get, "02468")) > max(map(unseen.get, "13579"))
    with pytest.raises(InvalidInput, match=r"items\[0\]\.features"):
        bandit.upsert(items(2))


def test_a_set_length_binds_before_any_vector(tmp_path):
    Bandit(vector_lengths={"item": 3, "context": 2}).save(tmp_path / "bandit")
    bandit = Bandit.load(tmp_path / "bandit")
    with pytest.raises(InvalidInput, match="has 3 here"):
        bandit.upsert(items(2))
    bandit.upsert(items(3))
    with pytest.raises(InvalidInput, match="has 2 here"):
        bandit.recommend([1.0])
    for bad in ({"item": 0}, {"context": 4097}, {"user": 2}, 3):
        with pytest.raises(InvalidInput, match="vector_lengths"):
            Bandit(vector_lengths=bad)
