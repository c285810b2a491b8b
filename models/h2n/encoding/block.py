"""Many contexts or items as three padded arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from h2n.encoding.item_table import ItemTable, ReadAhead
from h2n.encoding.tokens import (
    ID_FLAG,
    NUMBER_FLAG,
    SKETCH_SIZE,
    Tokens,
    category_tokens,
    context_tokens,
    id_token,
    item_tokens,
    place_token,
)
from h2n.runtime.arrays import Array
from h2n.runtime.device import send
from h2n.schema.contexts import context_embedding
from h2n.schema.items import Item, embedding_of

_SKETCH_SHIFT = 48
# Users and items hash their ids alike, and this keeps user 3 with item 7 apart from user 7 with item 3.
_SCRAMBLE = 0x1E3779B97F4A7C15


class Block(NamedTuple):
    """`vectors` is [n, length] float32; `tokens` (int64) and `values` (float64) are [n, width], padded with 0."""

    vectors: Tensor
    tokens: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "Block":
        return Block(*(part.index_select(0, rows) for part in self))


class HostBlock(NamedTuple):
    """A `Block` in host memory."""

    vectors: Array
    tokens: Array
    values: Array

    def to(self, device: torch.device) -> Block:
        return Block(*send(self, device))


def vector_length(vectors: Iterable[Any]) -> int:
    """The length of the first that is not None, or 0."""
    return next((len(vector) for vector in vectors if vector is not None), 0)


def encode_contexts(
    sources: Sequence[Any], length: int, types: Mapping[str, str], prior_kinds: Sequence[int]
) -> HostBlock:
    """`sources` are records with a `context`, a `user_id` and a `placement`."""
    tokens = [
        context_tokens(source.context, source.user_id, types, place_token(source.placement, kind))
        for source, kind in zip(sources, prior_kinds, strict=True)
    ]
    return HostBlock(_stack([context_embedding(source.context) for source in sources], length), *_pad(tokens))


def visitor_keys(contexts: HostBlock, sources: Sequence[Any]) -> Array:
    """Who is asking: the user id, or failing that the context's vector or its labels. 0 for no one in particular."""
    keys = []
    for index, (source, tokens) in enumerate(zip(sources, contexts.tokens.tolist(), strict=True)):
        if source.user_id is not None:
            key = tokens[0]
        elif contexts.vectors.shape[1]:
            key = int.from_bytes(blake2b(contexts.vectors[index].tobytes(), digest_size=8).digest(), "little")
        else:
            key = sum(token for token in tokens if token < NUMBER_FLAG)
        keys.append(key * _SCRAMBLE % ID_FLAG)
    return np.array(keys, np.int64)


def encode_items(items: Sequence[Item], length: int, types: Mapping[str, str]) -> HostBlock:
    vectors = _stack(list(map(embedding_of, items)), length)
    if not items or any(isinstance(item.features, dict) for item in items):
        return HostBlock(vectors, *_pad([item_tokens(item, types) for item in items]))
    of_categories = _pad([category_tokens(tuple(item.categories)) for item in items])
    return HostBlock(vectors, *_after_ids([item.id for item in items], *of_categories))


def encode_table(
    table: ItemTable, category_lists: Sequence[Sequence[str]], numbers: Array, types: Mapping[str, str]
) -> HostBlock:
    """What `encode_items` gives. The two middle arguments are the table's `numbered_categories`."""
    if dict in set(map(type, table.features)):
        described = map(Item, table.ids, table.categories, table.features)
        known = table.read_ahead.tokens if table.read_ahead and table.read_ahead.types == types else {}
        return HostBlock(table.embeddings, *_pad([known.get(i.id) or item_tokens(i, types) for i in described]))
    # Items of the same categories differ only in their first token.
    tokens, values = _pad([category_tokens(tuple(paths)) for paths in category_lists or [()]])
    return HostBlock(table.embeddings, *_after_ids(table.ids, tokens.take(numbers, 0), values.take(numbers, 0)))


def with_tokens(table: ItemTable, types: Mapping[str, str]) -> ItemTable:
    """Does the slow part of `encode_table` ahead, for a caller with a thread to spare."""
    tokens = {item.id: item_tokens(item, types) for item in table if type(item.features) is dict}
    return replace(table, read_ahead=ReadAhead(types, tokens))


def sketch(block: Block) -> Tensor:
    """A fixed, unlearned summary of each row's tokens, [n, SKETCH_SIZE]: the sum of bits of their hashes, as signs."""
    if not block.tokens.shape[1]:
        return block.vectors.new_zeros(len(block.tokens), SKETCH_SIZE)
    patterns = (block.tokens >> _SKETCH_SHIFT) & (2**SKETCH_SIZE - 1)
    # A weight passes almost as it is, and a large number cannot drown the labels.
    weights = block.values.float().asinh()
    return embedding_bag(patterns, _signs(patterns.device), per_sample_weights=weights, mode="sum")


_SIGNS: dict[torch.device, Tensor] = {}


def _signs(device: torch.device) -> Tensor:
    if device not in _SIGNS:
        bits = (np.arange(2**SKETCH_SIZE)[:, None] >> np.arange(SKETCH_SIZE)) & 1
        _SIGNS[device] = torch.tensor((2 * bits - 1) / SKETCH_SIZE**0.5, dtype=torch.float32, device=device)
    return _SIGNS[device]


def _stack(vectors: Sequence[Any], length: int) -> Array:
    """A row without a vector of this length is zeros."""
    if not length:
        return np.zeros((len(vectors), 0), np.float32)
    zeros = [0.0] * length
    rows = [vector if vector is not None and len(vector) == length else zeros for vector in vectors]
    return np.array(rows, np.float32).reshape(len(vectors), length)


def _after_ids(ids: Sequence[str], tokens: Array, values: Array) -> tuple[Array, Array]:
    own = np.fromiter(map(id_token, ids), np.int64, len(ids))
    return np.column_stack([own, tokens]), np.column_stack([np.ones(len(ids)), values])


def _pad(rows: Sequence[Tokens]) -> tuple[Array, Array]:
    if len(rows) == 1:
        return np.array([list(rows[0])], np.int64), np.array([list(rows[0].values())], np.float64)
    lengths = [len(row) for row in rows]
    width = max(lengths, default=0)
    tokens, values = np.zeros((len(rows), width), np.int64), np.zeros((len(rows), width))
    if width:
        filled = np.arange(width) < np.array(lengths)[:, None]
        tokens[filled] = list(chain.from_iterable(rows))
        values[filled] = list(chain.from_iterable(row.values() for row in rows))
    return tokens, values
