"""The tree and its statistics stay true under any sequence of changes."""

from collections import Counter
from random import Random

import numpy as np
import pytest
import torch

from h2n import Item
from h2n.catalog import Catalog, groups
from h2n.catalog.clustering import k_means, split_evenly
from h2n.retrieval.pool import find_pool
from h2n.schema.records import Request
from h2n.schema.rules import check_rules
from h2n.schema.settings import Settings
from tests.library.shops import trained, vector_items

PATHS = ["a", "a > b", "a > c", "d", "e > f", "e > g"]


def catalog_of(items=(), **advanced):
    catalog = Catalog(Settings(advanced=advanced), torch.device("cpu"))
    catalog.upsert(items)
    return catalog


def assert_true_to(catalog, items):
    store, tree = catalog.items, catalog.tree
    live = {item.id: item for item in items.values() if item.active}
    assert sorted(store.ids[row] for row in catalog.eligible_rows) == sorted(live)
    filed = Counter(
        (tree.leaves.names[n], store.ids[row]) for n in tree.leaves.nodes for row in tree.leaves.children_of(n)
    )
    assert filed == Counter((path, item.id) for item in live.values() for path in item.categories or [""])
    assert catalog.count == len(live)
    assert catalog.scope(PATHS).count == sum(bool(item.categories) for item in live.values())

    vectors = {n: [live[store.ids[row]].features for row in tree.leaves.children_of(n)] for n in tree.leaves.nodes}
    assert all(0 < len(members) <= 4 for members in vectors.values())
    for depth, level in enumerate(tree.levels):
        if depth:
            assert sorted(child for n in level.nodes for child in level.children_of(n)) == sorted(vectors)
            vectors = {n: [v for child in level.children_of(n) for v in vectors[child]] for n in level.nodes}
        for node, members in vectors.items():
            mean, deviation = level.moments(np.array([node]))
            np.testing.assert_allclose(
                [mean[0, :2], deviation[0, :2]], [np.mean(members, 0), np.std(members, 0)], atol=1e-4
            )


@pytest.mark.parametrize("advanced", [{}, {"levels": 2}, {"levels": 3}])
@pytest.mark.parametrize(("seed", "widest"), [(0, 6), (1, 40)])
def test_the_tree_follows_every_change_and_a_view_follows_none(monkeypatch, advanced, seed, widest):
    for name, value in {"WIDEST_TOP": widest, "GROUP_SIZE": 3, "GROUP_CAPACITY": 5}.items():
        monkeypatch.setattr(groups, name, value)
    monkeypatch.setattr("h2n.catalog.tree._MANY_LEAVES", 3)
    random, items, catalog = Random(seed), {}, catalog_of(leaf_size=4, **advanced)
    held = []
    for _ in range(60):
        ids = [f"i{random.randrange(200)}" for _ in range(random.choice([1, 1, 1, 3, 100]))]
        if random.random() < 0.3:
            catalog.remove(ids)
            items = {key: item for key, item in items.items() if key not in ids}
        else:
            batch = [
                Item(
                    i,
                    random.sample(PATHS, random.randrange(3)),
                    [random.random(), random.random()],
                    random.random() < 0.9,
                )
                for i in ids
            ]
            catalog.upsert(batch)
            items |= {item.id: item for item in batch}
        if random.random() < 0.6:
            assert_true_to(catalog.view(), items)
            if random.random() < 0.2:
                held.append((catalog.view(), dict(items)))
    assert held
    for view, items_then in held:
        assert_true_to(view, items_then)
        assert all(
            view.items.item(view.items.row_of[i.id]).features == pytest.approx(i.features) for i in items_then.values()
        )


def test_replicas_that_load_in_another_order_build_the_same_leaves():
    def leaves(catalog):
        level = catalog.view().tree.leaves
        return [(level.names[n], [catalog.store.ids[row] for row in level.children_of(n)]) for n in level.nodes]

    items = vector_items(300)
    assert leaves(catalog_of(items, leaf_size=8)) == leaves(catalog_of(items[::-1], leaf_size=8))


def test_an_unchanged_item_leaves_the_tree_alone(monkeypatch):
    items = [*vector_items(20), Item("raw", ["a"], {"size": [1, "m"]})]
    catalog = catalog_of(items)
    catalog.view()
    catalog.upsert(items)
    monkeypatch.delattr("h2n.catalog.tree.Tree.update")
    assert catalog.view().count == len(items)


def test_a_new_price_leaves_an_item_in_its_leaf_and_a_new_label_does_not():
    def priced(price, brands=5):
        return [Item(str(n), ["a"], {"brand": f"b{n % brands}", "price": price(n)}) for n in range(200)]

    def members(catalog):
        leaves = catalog.view().tree.leaves
        return sorted(sorted(leaves.children_of(node)) for node in leaves.nodes)

    catalog = catalog_of(priced(lambda n: n), leaf_size=8)
    before, summaries = members(catalog), catalog.view().tree.leaves.summary.host.copy()
    catalog.upsert(priced(lambda n: 10**6 - n))
    assert members(catalog) == before
    assert (catalog.view().tree.leaves.summary.host != summaries)[1:26].any(axis=1).all()
    catalog.upsert(priced(lambda n: n))
    np.testing.assert_array_equal(catalog.view().tree.leaves.summary.host, summaries)
    catalog.upsert(rebranded := priced(lambda n: n, brands=7))
    assert members(catalog) == members(catalog_of(rebranded, leaf_size=8)) != before
    for sign in (1, -1):
        catalog.upsert(measured := [Item(str(n), ["a"], dict.fromkeys("xyz", sign * n + n % 7)) for n in range(200)])
        assert members(catalog) == members(catalog_of(measured, leaf_size=8))


def test_a_write_copies_nothing_once_the_readers_are_done():
    bandit = trained(rounds=5, advanced={"filter": "always"})
    store, decision = bandit._state.catalog.store, bandit.recommend()
    bandit.remove([decision.items[0].id])
    assert bandit._state.catalog.store is store


def test_items_come_back_as_they_went_in():
    items = [
        Item("a/b é", ("x > y",), [0.1, -250.5], True, 4e9),
        Item("007", (), {"name": "two words", "tags": ["a", 2, None], "box": {"w": 1.5}}, False),
        Item("映画", (), None, True),
    ]
    assert list(catalog_of(items).items()) == items


def test_a_draw_is_uniform_though_items_are_in_several_categories():
    catalog, random = catalog_of(vector_items(40), leaf_size=4), Random(0)
    pool = find_pool(catalog.view(), Request(exclude=["i0", "i1"], categories=["dept 0", "dept 1 > aisle 1"]))
    counts = Counter(pool.draw(random.random) for _ in range(400 * pool.count))
    assert sorted(counts) == sorted(pool.rows)
    assert 320 < min(counts.values()) <= max(counts.values()) < 480


def test_clustering_separates_what_is_apart():
    points = np.random.default_rng(0).normal(size=(120, 3)) + 20 * np.eye(3)[np.arange(120) % 3]
    assert sorted(part.tolist() for part in k_means(points, 3)) == [list(range(n, 120, 3)) for n in range(3)]
    assert sorted(map(len, split_evenly(np.zeros((100, 3)), 30))) == [25] * 4


def test_a_twin_changes_alone_and_as_the_original_would():
    def leaves(catalog):
        level = catalog.view().tree.leaves
        return sorted(sorted(catalog.store.ids[row] for row in level.children_of(node)) for node in level.nodes)

    def change(catalog):
        catalog.remove(map(str, range(0, 300, 7)))
        catalog.upsert([Item(str(n), ["d"], {"price": -n}, attributes={"stock": 0}) for n in range(250, 350)])
        return leaves(catalog), list(catalog.items())

    original = catalog_of([Item(str(n), [PATHS[n % 6]], {"price": n}) for n in range(300)], leaf_size=8)
    before = leaves(original), list(original.items())
    changed = change(original.twin())
    assert (leaves(original), list(original.items())) == before != changed == change(original)


def test_lists_of_categories_that_no_item_has_any_longer_are_forgotten():
    catalog = catalog_of()
    catalog.upsert([Item("steady", ["Steady"]), Item("gone", ["Gone"]), Item("bare")])
    catalog.remove(["gone"])
    early = catalog.view()
    for day in range(40):
        catalog.upsert([Item(str(n), [f"Shelf {n % 2}", f"Offer {day} {n}"]) for n in range(100)])
        if day % 10 == 0:
            assert catalog.view().scope([f"Offer {day} 7"]).count == 1
    view = catalog.view()
    assert len(view.items.category_sets) < 1400
    assert "Gone" not in view.items.category_sets_with
    assert [catalog.get(name).categories for name in ("steady", "bare", "7")] == [
        ("Steady",),
        (),
        ("Shelf 1", "Offer 39 7"),
    ]
    assert (view.scope(["Shelf 0"]).count, view.scope(["Offer 3 7"]).count) == (50, 0)
    assert view.matcher.matching(check_rules({"$category": "Shelf 1"}).where, 0).count == 50
    assert early.scope(["Steady"]).count == 1
