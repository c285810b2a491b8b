"""Checking and encoding inline candidates by column gives what doing it item by item does."""

import random

import numpy as np
import pytest
from pydantic import ValidationError

from h2n.encoding.block import encode_items, encode_table
from h2n.encoding.item_table import ItemTable
from h2n.errors import InvalidInput
from h2n.schema.items import embedding_of
from h2n_service.api.items.schemas import ItemsBody, checked_items
from h2n_service.api.loop.candidates import checked_candidates
from h2n_service.api.problems import problem_document
from h2n_service.config import Config
from h2n_service.domain.packing import pack_pool, unpack_pool

CONFIG = Config(max_vector_length=3, max_id_length=20)
USUAL = {
    "categories": [None, [], ["A"], ["A  > B", "C", "C"]],
    "features": [None, [0, 0.25], [1, -2.5], {"year": 1995, "tags": ["x", "y"]}, {}],
    "vector": [None, None, None, [0.5, 1]],
    "active": [None, True, False],
    "expires_at": [None, 5, "2031-05-01T12:00:00Z"],
    "attributes": [None, {}, {"price": 3, "gone": None}],
}
UNUSUAL = [
    *(True, 1.5, "", "0", "x\0", "\ud800", "x" * 21, 1e12, {"$x": 1}, {"x": float("nan")}, None),
    *([], [1], [1, 2, 3, 4], [True, 2], ["1", 2], [None, 1], [[1], [2]], [1e31, 0], [10**400, 0], [float("nan"), 0]),
]


def batches(count):
    rng = random.Random(0)
    for _ in range(count):
        names = rng.sample(list(USUAL), rng.randrange(len(USUAL)))
        batch = [{"id": rng.choice([n, f"i{n}"])} | {name: rng.choice(USUAL[name]) for name in names} for n in range(3)]
        if rng.random() < 0.6:
            rng.choice(batch)[rng.choice(["id", "colour", *USUAL])] = rng.choice(UNUSUAL)
        yield batch


def test_columns_accept_refuse_encode_and_log_as_single_items_do():
    tables = refusals = 0
    for batch in batches(1500):
        try:
            items = checked_items(ItemsBody(items=batch).items, "items", CONFIG)
        except (InvalidInput, ValidationError) as error:
            with pytest.raises(type(error)) as raised:
                checked_candidates(batch, CONFIG)
            got, expected = (problem_document(each)["detail"] for each in (raised.value, error))
            assert got.replace("candidates[", "items[") == expected
            refusals += 1
            continue
        table = checked_candidates(batch, CONFIG)
        assert list(table) == items
        if isinstance(table, ItemTable):
            tables += 1
            encoded = encode_table(table, *table.numbered_categories(), {})
            for got, expected in zip(encoded, encode_items(items, table.vector_length, {}), strict=True):
                np.testing.assert_array_equal(got, expected, strict=True)
            for item, logged in zip(items, unpack_pool(pack_pool({}, table))[1], strict=True):
                assert (logged["features"], logged.get("vector")) == (item.features, item.vector)
                assert logged.get("attributes") == (item.attributes or None)
            assert [embedding_of(item) or [0] * table.vector_length for item in items] == table.embeddings.tolist()
    assert min(tables, refusals) > 400
