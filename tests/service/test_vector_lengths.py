"""What fixes the length of a bandit's vectors, and how it is changed."""

from tests.service.helpers import invalid, play, scores


def lengths(api):
    return api.call("GET", f"/bandits/{api.name}")["vector_lengths"]


def items(length, names="ab"):
    """Of two kinds, with opposite vectors."""
    return [{"id": name, "features": [0.5 - n % 2] * length} for n, name in enumerate(names)]


def teach(api, **body):
    learned = api.stats()["learned"]
    for item in "ab":
        play(api, 30, {"a": 1, "b": 0}, only=[item], **body)
    api.wait_until_learned(learned + 60)


def has_learned_the_vectors(api, length, **body):
    unseen = scores(api, candidates=items(length, "0123456789"), **body)
    return min(map(unseen.get, "02468")) > max(map(unseen.get, "13579"))


def test_inline_candidates_do_not_bind_a_catalogue_without_vectors(new_bandit):
    api = new_bandit(["plain"], seed=0)
    api.feedback(api.recommend(candidates=items(2))["round_id"])
    api.wait_until_learned(1)
    invalid(api.request("POST", "/recommend", {"candidates": items(3)}), "candidates[0].features")

    api.put_items(items(64))
    assert lengths(api) == {"item": 64, "context": None}
    assert sorted(api.ids(k=3)) == ["a", "b", "plain"]
    api.wait_until_learned(1)
    teach(api)
    assert has_learned_the_vectors(api, 64)
    invalid(api.request("PUT", "/items", {"items": items(2)}), "items[0].features")


def test_a_team_changes_its_embeddings(new_bandit):
    api = new_bandit(items(4, "abc"), seed=0)
    teach(api, context=[1, 2])
    old = api.stats()["model_version"]
    assert api.configure(vector_lengths=lengths(api))["vector_lengths"] == {"item": 4, "context": 2}
    assert not api.stats()["retraining"]

    api.configure(vector_lengths={"item": 8, "context": 3})
    invalid(api.request("PUT", "/items", {"items": items(4, "d")}), "items[0].features")
    invalid(api.request("POST", "/recommend", {"context": [1, 2]}), "context")
    api.put_items(items(8))
    assert len(api.ids(k=3)) == 3  # so that the next change meets a catalogue in use
    api.call("PATCH", "/items", {"items": [{"id": "c", "attributes": {"price": 1}}]})
    assert sorted(api.ids(k=3, context=[1, 2, 3])) == ["a", "b", "c"]
    assert len(api.call("GET", "/items/c")["features"]) == 4

    api.wait_until_learned(60)
    assert api.call("GET", "/models")["models"][0]["rebuilt"]
    assert scores(api)["a"] > scores(api)["b"]
    teach(api, context=[1, 2, 3])
    assert has_learned_the_vectors(api, 8, context=[1, 2, 3])
    api.call("PUT", "/models/pin", {"version": old})
    assert len(api.ids(k=3, context=[1, 2, 3])) == 3


def test_a_set_length_binds_before_any_vector_and_a_bad_one_changes_nothing(new_bandit):
    api = new_bandit(vector_lengths={"item": 3})
    invalid(api.request("PUT", "/items", {"items": items(2)}), "items[0].features")
    for bad, field in (({"item": 0}, "item"), ({"context": 4097}, "context"), ({"user": 2}, "user")):
        invalid(api.request("PUT", f"/bandits/{api.name}", {"vector_lengths": bad}), f"vector_lengths.{field}")
    assert api.configure(vector_lengths={"context": 2})["vector_lengths"] == {"item": 3, "context": 2}


def test_a_late_reward_for_inline_candidates_does_not_give_the_model_their_length(new_bandit):
    api = new_bandit(seed=0)
    late = api.recommend(candidates=items(2))["round_id"]
    api.put_items(items(64))
    api.train()
    api.feedback(late)
    api.wait_until_learned(1)
    teach(api)
    assert has_learned_the_vectors(api, 64)
