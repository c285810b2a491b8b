"""The bytes of a logged round's `record`, `evidence` and `pool`."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from h2n.encoding.item_table import ItemTable
from h2n.schema.items import Item
from h2n.schema.records import Decision
from h2n_service.codec import dumps, loads

# What deflate may refer to without spelling it out. Stored records need it, so it must never change.
_COMMON_TEXT = (
    b'"seed_items":["],"relation":"similar","experiment":{"name":","variant":"},"trial":"split":"popular:0.'
    b'{"title":"name":"brand":"price":{"context":null,"k":10,"model_version":,"catalog_version":,'
    b'"selected_categories":["],"eligible":,"items":[[[" > "],null,0.0,true,0.9,false,0.0],[["]],"scores":[0.'
    b'],"placement":","history_items":'
)
# A longer record stays plain, as deflating it would hold up other requests.
_LONGEST_DEFLATED = 32 * 1024


def pack_record(record: dict[str, Any]) -> bytes:
    return text if len(text := dumps(record)) > _LONGEST_DEFLATED else _deflated(text, _COMMON_TEXT)


def record_text(packed: bytes) -> bytes:
    return packed if packed.startswith(b"{") else zlib.decompressobj(zdict=_COMMON_TEXT).decompress(packed)


def unpack_record(packed: bytes) -> dict[str, Any]:
    record: dict[str, Any] = loads(record_text(packed))
    return record


def pack_evidence(decision: Decision) -> bytes | None:
    return np.fromiter(chain.from_iterable(decision._evidence), float).astype("<f2").tobytes() or None


def pack_pool(filters: dict[str, Any], candidates: Sequence[Item] | None) -> bytes | None:
    """Deflated JSON, followed by the candidates' vectors in float32, which is all that a model sees of them."""
    if candidates is None:
        return _deflated(dumps([filters, None, 0])) if filters else None
    table = ItemTable.of(candidates)
    # `true` stands in the field that the vector came in.
    features = [True if type(own) is list else own for own in table.features]
    described: list[tuple[Any, ...]] = list(zip(table.ids, table.categories, features, strict=True))
    has_vector = [own is True for own in features]
    if any(table.vector) or any(table.attributes):
        for index, (vector, attributes) in enumerate(zip(table.vector, table.attributes, strict=True)):
            has_vector[index] |= bool(vector)
            if rarer := {name: own for name, own in (("vector", bool(vector)), ("attributes", attributes)) if own}:
                described[index] += (rarer,)
    vectors = table.embeddings if all(has_vector) else table.embeddings[has_vector]
    return _deflated(dumps([filters, described, len(vectors)])) + vectors.astype("<f4", copy=False).tobytes()


def chain_until(item_ids: str, pool: bytes | None) -> list[str]:
    """The items of a round and of those that it came after. Each round logs them all, so one read finds them."""
    filters = {} if pool is None else loads(zlib.decompressobj().decompress(pool))[0]
    return [*filters.get("earlier", ()), *loads(item_ids)]


def unpack_pool(pool: bytes | None) -> tuple[dict[str, Any], list[dict[str, Any]] | None]:
    if pool is None:
        return {}, None
    stream = zlib.decompressobj()
    filters, described, count = loads(stream.decompress(pool))
    if described is None:
        return filters, None
    vectors = iter(np.frombuffer(stream.unused_data, "<f4").reshape(count, -1).tolist() if count else [])
    unpacked = [
        {"id": item_id, "categories": categories, "features": features, **(rarer[0] if rarer else {})}
        for item_id, categories, features, *rarer in described
    ]
    for item in unpacked:
        item.update({name: next(vectors) for name in ("features", "vector") if item.get(name) is True})
    return filters, unpacked


def _deflated(text: bytes, common: bytes = b"") -> bytes:
    """With tables no larger than the text needs. Clearing the usual ones takes longer than deflating a short text."""
    bits = min(max((len(text) + 2 * len(common)).bit_length(), 9), zlib.MAX_WBITS)
    stream = zlib.compressobj(1, wbits=bits, memLevel=bits - 7, zdict=common)
    return stream.compress(text) + stream.flush()
