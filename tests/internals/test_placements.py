"""Trials, fading and priors, in the ranking, both scorers and the learner."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations
from math import ceil

import numpy as np
import pytest

from benchmarks.cases.placements import ids, shop
from h2n.model.logged import ANCHORS, TOGETHER, plain_header, prior_header, read_logged
from h2n.policy import decisions as policy
from h2n.policy.decisions import Policy
from h2n.schema.records import Label, Request, Shown
from h2n.slate.slate import Ranking, WithTrials, place_draw
from h2n.storage.models import model_bytes, read_model
from h2n.training.learner import Learner
from tests.library.test_placements import home_trained, shop_saved_and_loaded, shop_with_arrivals


@pytest.mark.parametrize(("k", "share"), [(1, 0.3), (3, 0.5), (4, 0.1), (3, 1)])
@pytest.mark.parametrize("spares_the_top", [False, True])
def test_probabilities_equal_an_enumeration_of_ties_trials_and_draws(k, share, spares_the_top):
    values, new, count, epsilon = {1: 2, 2: 1, 3: 1, 4: 1, 5: 0}, [2, 5, 6], 7, 0.25
    orders = [sorted(order, key=lambda row: -values[row])[:k] for order in permutations(values)]
    tried = [row for row in new if not any(row in order for order in orders)]
    mean, slates = min(share * k, len(tried)), Counter()
    for trials in range(len(tried) + 1):
        ways = [
            (slots, rows)
            for slots in combinations(range(min(k // 2, k - ceil(share * k)) * spares_the_top, k), trials)
            for rows in permutations(tried, trials)
        ]
        for order in orders:
            for slots, rows in ways:
                merit, drawn = iter(order), iter(rows)
                slate = tuple(next(drawn if slot in slots else merit) for slot in range(k))
                slates[slate] += max(0, 1 - abs(trials - mean)) / len(orders) / len(ways)
    chances = Counter()
    for slate, chance in slates.items():
        chances.update(dict.fromkeys(enumerate(slate), (1 - epsilon) * chance))
        for slot in range(k):
            for row in range(1, count + 1):
                place_draw(changed := list(slate), slot, row)
                chances.update(dict.fromkeys(enumerate(changed), epsilon * chance / (k * count)))
    ranking = Ranking(np.array([*values]), np.array([*values.values()], float), k)
    order = WithTrials(ranking, np.array(new), share, spares_the_top=spares_the_top)
    for row in range(1, count + 1):
        assert order.probabilities([row] * k, epsilon, count) == pytest.approx([chances[s, row] for s in range(k)])


def test_both_scorers_agree_on_priors_new_items_and_fading(monkeypatch):
    state, lately = shop_with_arrivals()._state, {str(n): n for n in range(9)}
    requests = [
        Request(user_id="u", k=5, uncounted_showings=lately, placement="home"),
        Request(k=5, seed_items=["10"]),
        Request(k=8, categories=["aisle 1"], only=[f"new {n}" for n in range(8)]),
    ]

    def decide():
        decisions = Policy(replace(state.settings, epsilon=0), 0).decide(state.snapshot, state.catalog.view(), requests)
        return [c.score for d in decisions for c in d.items if "new" not in c.id or d is decisions[2]]

    fast = decide()
    monkeypatch.setattr(policy, "has_kernel", lambda _: False)
    assert decide() == pytest.approx(fast, abs=1e-5)


def test_only_observed_rounds_fade_and_time_undoes_it():
    state = home_trained(False, epsilon=0)._state
    learner, request = Learner(state.settings, state.snapshot.device, state.snapshot), Request(user_id="u", only=["0"])

    def decide():
        snapshot = read_model(model_bytes(learner.snapshot(1)), learner.device)
        return state.policy.decide(snapshot, state.catalog.view(), [request])[0]

    first = decide()
    assert [decide() for _ in range(3)] == [first] * 3
    shown = Shown(None, "u", [first.items[0].item], b"", 1e9, np.float16(first._evidence), None, [0])
    learner.observe([shown] * 5)
    assert decide().items[0].score < 0.3 * first.items[0].score
    learner.observe([replace(shown, user_id="other", time=1e9 + 100 * 86_400)])
    assert decide().items[0].score > 0.7 * first.items[0].score


def test_evidence_survives_float16_and_a_model_with_other_inputs():
    row = np.float16([*prior_header(0.25, TOGETHER, 0.5, -1, ANCHORS - 1), 0.5, 0.75])
    logged = read_logged([row, [*plain_header(0.1, 2), 0.5, 0.75], []], 3)
    assert logged.history.tolist() == [[0.5, 0.75, 0], [0.5, 0.75, 0], [0, 0, 0]]
    assert (logged.kinds.tolist(), logged.anchors[0]) == ([TOGETHER, 0, 0], ANCHORS - 1)
    assert read_logged([row], 1).history.tolist() == [[0.5]]


def test_a_rebuild_learns_departures_from_logged_labels():
    state, request = shop(0, False, epsilon=0)[0]._state, Request(k=3, base_scores={"1": 3, "2": 2, "3": 1})
    decision, learner = state.policy.decide(state.snapshot, state.catalog.view(), [request])[0], state.learner
    rows = enumerate(zip(decision.items, np.float16(decision._evidence), strict=True))
    learner.fit(
        [Label(None, None, c.item, c.id == "3", evidence=r, slot=s) for s, (c, r) in rows] * 20, state.catalog.view()
    )
    assert ids(state.policy.decide(learner.snapshot(1), state.catalog.view(), [request])[0])[0] == "3"


def test_the_slots_effects_are_saved(tmp_path):
    bandits = shop_saved_and_loaded(tmp_path)
    exposures = [each._state.learner.slot_effects.export()["slots.known"] for each in bandits]
    assert exposures[0].any()
    np.testing.assert_array_equal(*exposures)
