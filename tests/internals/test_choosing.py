"""Ranking, batches and shared views."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h2n import Item
from h2n.policy.decisions import Policy
from h2n.retrieval.shortlist import shortlist
from h2n.schema.records import Request
from h2n.slate.slate import Ranking, place_draw
from tests.library.shops import contexts, frozen, trained
from tests.library.test_choosing import FILTERED, IDS, ITEMS, SHAPES


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=4), st.integers(1, 4), st.integers(0, 2))
def test_probabilities_equal_an_enumeration_of_ties_and_draws(values, k, unscored):
    k, count, epsilon = min(k, len(values)), len(values) + unscored, 0.25
    orders = [sorted(order, key=lambda row: -values[row - 1])[:k] for order in permutations(range(1, len(values) + 1))]
    chances = Counter()
    for order in orders:
        chances.update({(slot, row): (1 - epsilon) / len(orders) for slot, row in enumerate(order)})
        for slot in range(k):
            for row in range(1, count + 1):
                slate = list(order)
                place_draw(slate, slot, row)
                chances.update(dict.fromkeys(enumerate(slate), epsilon / (len(orders) * k * count)))
    ranking = Ranking(np.arange(1, len(values) + 1), np.array(values, np.float32), k)
    assert ranking.sample(Random(0)) in orders
    for row in range(1, count + 1):
        assert ranking.probabilities([row] * k, epsilon, count) == pytest.approx(
            [chances[slot, row] for slot in range(k)]
        )


def test_a_batch_decides_as_its_requests_would_alone():
    bandit = trained(epsilon=0, advanced=FILTERED | {"levels": 3})
    filters = [{}, {"only": IDS[:30]}, {"categories": ["dept 1"]}, {"candidates": ITEMS[:9]}, {"only": []}, {"k": 40}]
    requests = [Request(context, f"u{n}", **filters[n % 6]) for n, context in enumerate(contexts(24))]
    for together, request in zip(frozen(bandit, requests), requests, strict=True):
        alone = frozen(bandit, [request])[0]
        assert [c.id for c in together.items] == [c.id for c in alone.items]
        assert [c.expected_reward for c in together.items] == pytest.approx(
            [c.expected_reward for c in alone.items], abs=1e-5
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_readers_that_share_a_view_do_not_disturb_each_other(shape):
    bandit = trained(epsilon=0.3, top_categories=2, **SHAPES[shape])
    state, view = bandit._state, bandit._state.catalog.view()
    filters = [{}, {"only": IDS[:30]}, {"categories": ["dept 1"], "exclude": IDS[20:]}]
    requests = [Request(context, k=3, **filters[n % 3]) for n, context in enumerate(contexts(30))]

    def read(seed):
        policy = Policy(state.settings, seed)
        return [policy.decide(state.snapshot, view, [request]) for request in requests]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read, range(4))) == list(map(read, range(4)))


def test_a_launched_item_is_an_arrival_and_the_shortlist_passes_over_deleted_ones():
    bandit = trained(advanced=FILTERED)
    best = bandit._state.snapshot.top_items
    bandit.upsert([Item("staged", active=False)])
    bandit.upsert([Item("staged", active=True)])
    bandit.remove(best[:2])
    rows = shortlist(bandit._state.catalog.view(), bandit._state.snapshot, 2)
    assert [bandit._state.catalog.store.ids[row] for row in rows] == best[2:4]
    view = bandit._state.catalog.view()
    assert [view.items.ids[row] for row in view.arrivals] == ["staged"]
