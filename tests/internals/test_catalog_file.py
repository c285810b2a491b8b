"""A catalogue that is read from its file is the one that was written, and stays so under any changes."""

import mmap
import os
import pickle
from random import Random

import numpy as np
import pytest

from h2n import Item
from h2n.catalog import Catalog
from h2n.errors import DamagedModel
from h2n.runtime.device import CPU
from h2n.schema.rules import check_rules
from h2n.schema.settings import Settings
from h2n.storage.archive import pack
from h2n.storage.catalogs import catalog_bytes, read_catalog

SETTINGS = Settings(advanced={"leaf_size": 4, "levels": 3})
IDS = [f"i{n}" for n in range(150)] + ["a/b é", "映画"]
FILTERS = {"price": {"$lt": 40}}, {"tags": "b"}, {"id": {"$in": ["i1", "sku i2", "映画", 7]}}, {"category": "a"}
NOW = 4e9


def random_item(random, item_id):
    return Item(
        item_id,
        random.sample(["a", "a > b", "c"], random.randrange(3)),
        random.choice([None, {"title": f"tea {random.randrange(9)}", "tags": random.sample("abc", 2)}]),
        random.random() < 0.9,
        random.choice([None, NOW - 1, NOW + 1]),
        random.choice([None, [random.randrange(9), 1]]),
        random.choice([None, {"price": random.randrange(99), "published_at": random.randrange(1, 99)}]),
        random.random() < 0.1,
        random.choice([(), (f"sku {item_id}",)]),
    )


def change(catalog, seed):
    random = Random(seed)
    ids = random.sample(IDS, random.choice([1, 3, 80]))
    match seed % 4:
        case 0 | 1:
            catalog.upsert([random_item(random, each) for each in ids])
            catalog.mark_arrivals({ids[0]: float(seed)})
        case 2:
            catalog.update_attributes({each: {"price": random.randrange(99)} for each in ids})
        case 3:
            catalog.remove(ids)


def contents(catalog):
    view, store = catalog.view(NOW), catalog.store
    return {
        "items": sorted(catalog.items(), key=lambda item: item.id),
        "rows": [store.rows(IDS).tolist(), len(store.row_of), list(store.ids), list(catalog.newcomers)],
        "tree": [(level.names, level.children.host.tolist()) for level in view.tree.levels],
        "terms": store.terms().of_rows.host.tolist(),
        "matches": [view.matcher.matching(check_rules(where=each).where, NOW).rows().tolist() for each in FILTERS],
    }


def changed(seeds):
    catalog = Catalog(SETTINGS, CPU)
    catalog.reserve(100)
    for seed in seeds:
        change(catalog, seed)
    catalog.view()
    return catalog


@pytest.mark.parametrize("start", [0, 100, 200])
def test_a_mapped_catalogue_changes_as_the_plain_one_does_and_leaves_its_file_and_its_twins_alone(tmp_path, start):
    before = range(start, start + 30)
    (path := tmp_path / "base").write_bytes(written := catalog_bytes(changed(before), ["price", "tags"]))
    with path.open("rb") as file:
        mapped = read_catalog(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), SETTINGS, CPU)
    plain, kept = changed(before), []
    assert not mapped.store.vectors.host.flags.owndata
    assert not mapped.store.attributes.lacks_columns(["price", "tags"])
    for seed in range(start + 30, start + 70):
        assert contents(mapped) == contents(plain)
        if seed % 10 == 9:
            kept.append((mapped, contents(mapped)))
            mapped = mapped.twin()
        change(mapped, seed)
        change(plain, seed)
    assert all(contents(catalog) == then for catalog, then in kept)
    assert path.read_bytes() == written
    assert contents(read_catalog(written, SETTINGS, CPU)) == contents(changed(before))


def test_a_file_cannot_name_a_function():
    for function in (os.getcwd, check_rules, np.load):
        data = pack("catalogue", {}, {"objects": np.frombuffer(pickle.dumps(function), np.uint8)})
        with pytest.raises(DamagedModel, match=function.__name__):
            read_catalog(data, SETTINGS, CPU)


def test_a_new_price_keeps_what_models_have_cached_and_a_new_title_does_not():
    catalog = read_catalog(catalog_bytes(changed(range(30)), []), SETTINGS, CPU)
    catalog.upsert([Item("new")])
    origin = catalog.view().origin
    catalog.update_attributes({"new": {"price": 1}})
    assert catalog.view().origin is origin
    catalog.update_attributes({"new": {"title": "Tea"}})
    assert catalog.view().origin is not origin
