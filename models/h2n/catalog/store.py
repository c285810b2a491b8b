"""Items by row number: their features as arrays, and enough to give each back as it came."""

import marshal
import time
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache
from itertools import compress, repeat
from operator import ne
from typing import Any, Self

import numpy as np
import torch

from h2n.catalog.aliases import Aliases
from h2n.catalog.attributes import Attributes, Fields, with_features
from h2n.catalog.key_column import KeyColumn
from h2n.catalog.packed import PackedIndex, PackedList
from h2n.catalog.terms import Terms, terms_of, title_of
from h2n.encoding.block import Block, HostBlock, encode_items, vector_length
from h2n.encoding.item_table import check_lengths
from h2n.encoding.tokens import category_token, category_tokens
from h2n.runtime.arrays import Array, largest
from h2n.runtime.column import Column
from h2n.schema.items import TIME_APART, Item, embedding_of
from h2n.schema.rules.times import comparable

_VECTOR = b""
NUMBERED_CATEGORIES = 8
_TOLERATED_CATEGORY_SETS = 1024
_MOST_NEWEST, _PAGE = 256, 16_384


class ItemStore:
    """Row 0 is no item: it pads every table of rows."""

    def __init__(self, feature_types: Mapping[str, str], device: torch.device) -> None:
        self.row_of: MutableMapping[str, int] = {}
        self.ids: list[str] | PackedList[str] = [""]
        self.vectors = Column(np.float32, 0, device)
        self.tokens = Column(np.int64, 0, device)
        self.values = Column(np.float64, 0, device)
        # Items share few distinct lists of categories, so each holds the number of its list.
        self.category_set = Column(np.int32)
        self.category_sets: list[tuple[str, ...]] = [()]
        self.category_sets_with: dict[str, list[int]] = {}
        self._numbered: tuple[Array, Array] | None = None
        # For filters, which fill it in. A new list of categories empties it.
        self.category_columns: dict[str, KeyColumn] = {}
        self.attributes, self.aliases = Attributes(), Aliases()
        # In Unix seconds, or 0: when an item came, if learning had begun; and its `published_at`, or else that.
        self.arrived, self.published = Column(np.float64), Column(np.float64)
        self.added = Column(np.float64)  # when it first came, learning or not; 0 if that is not known
        self.inactive: set[int] = set()
        self.blocked: set[int] = set()
        self.expiry: dict[int, float] = {}
        self._category_set_of: dict[tuple[str, ...], int] = {(): 0}
        self._most_category_sets = _TOLERATED_CATEGORY_SETS
        self._raw: list[bytes | None] | PackedList[bytes | None] = [None]
        self._free_rows: list[int] = []
        self._feature_types = feature_types
        self._terms: Terms | None = None
        self._newest: Array | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Ids and raw features are immutable, and visiting a million of them would take seconds."""
        for name in ("row_of", "ids", "_raw", "inactive", "blocked", "expiry"):
            memo[id(vars(self)[name])] = copy(vars(self)[name])
        twin = copy(self)
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def reserve(self, rows: int) -> None:
        for column in (
            self.vectors,
            self.tokens,
            self.values,
            self.category_set,
            self.arrived,
            self.published,
            self.added,
        ):
            column.reserve(rows)

    def pack(self) -> None:
        """Moves what every item has into arrays. A look-up then takes longer, and a copy no time."""
        self.ids, self._raw = PackedList(self.ids), PackedList(self._raw)
        self.row_of = PackedIndex(copy(self.ids))
        self.attributes.pack()

    def check_lengths(self, items: Sequence[Item]) -> int:
        length = self.vectors.width or vector_length(map(embedding_of, items))
        check_lengths(items, length)
        return length

    def write(self, items: Sequence[Item]) -> tuple[Array, Array, Array]:
        """Store items with distinct ids. Returns their rows, which changed, and which did beyond a few numbers."""
        block = encode_items(items, self.check_lengths(items), self._feature_types)
        raws = list(map(_freeze, items))
        known = [self.row_of.get(item.id) for item in items]
        is_new = [row is None for row in known]
        row_list = [row or self._allocate(item.id) for row, item in zip(known, items, strict=True)]
        category_sets = [self._category_set_number(tuple(item.categories)) for item in items]
        rows = np.array(row_list, np.int64)
        for column, part in zip((self.vectors, self.tokens, self.values), block, strict=True):
            column.reserve(0, part.shape[1])
        self.reserve(len(self.ids))
        self.added.write(rows[is_new], time.time() + TIME_APART * np.arange(sum(is_new)))
        moved = (self.category_set.host[rows] != category_sets) | (self.vectors.host[rows] != block.vectors).any(axis=1)
        former_tokens, former_values = self.tokens.host[rows], self.values.host[rows]
        for column, part in zip((self.vectors, self.tokens, self.values), block, strict=True):
            column.write(rows, part)
        moved |= (self.tokens.host[rows] != former_tokens).any(axis=1)
        moved |= 2 * (self.values.host[rows] != former_values).sum(axis=1) > (former_tokens != 0).sum(axis=1)
        changed = moved | [self._raw[row] != raw for row, raw in zip(row_list, raws, strict=True)]
        self.category_set.write(rows, category_sets)
        # A new item that is only a vector has nothing for rules to see.
        seen = [
            (row, item.attributes, item.features)
            for row, item, new in zip(row_list, items, is_new, strict=True)
            if not new or item.attributes or isinstance(item.features, dict)
        ]
        if seen:
            self._write_fields(*zip(*seen, strict=True))
        for item, row, raw in zip(items, row_list, raws, strict=True):
            self._raw[row] = raw
            if item.active is not None:
                (self.inactive.discard if item.active else self.inactive.add)(row)
            if item.blocked is not None:
                (self.blocked.add if item.blocked else self.blocked.discard)(row)
            if item.aliases is not None:
                self.aliases.put(item.id, item.aliases)
            if item.expires_at is None:
                self.expiry.pop(row, None)
            else:
                self.expiry[row] = item.expires_at
        self._outdate_terms(rows[moved])
        if len(self.category_sets) > self._most_category_sets:
            self._forget_unused_category_sets()
        return rows, changed, moved

    def holds_already(self, items: Sequence[Item]) -> bool:
        """Whether writing these would change nothing but attributes."""
        for item in items:
            row = self.row_of.get(item.id)
            if (
                row is None
                or item.active == (row in self.inactive)
                or item.blocked == (row not in self.blocked)
                or (item.aliases is not None and tuple(item.aliases) != self.aliases.of_item.get(item.id, ()))
                or item.expires_at != self.expiry.get(row)
                or tuple(item.categories) != self.categories(row)
                or _freeze(item) != self._raw[row]
            ):
                return False
        if not (embedded := [item for item in items if embedding_of(item) is not None]):
            return True
        vectors = np.array(list(map(embedding_of, embedded)), np.float32)
        return np.array_equal(vectors, self.vectors.host[self.rows(item.id for item in embedded)])

    def write_attributes(self, rows: Sequence[int], given: Sequence[Fields], *, merge: bool) -> bool:
        """For distinct rows. Returns whether a new title has outdated terms that are in use."""
        return self._write_fields(rows, given, None, merge=merge)

    def delete(self, rows: Sequence[int]) -> None:
        self.arrived.write(rows, 0)
        self._write_fields(rows, [{}] * len(rows), [None] * len(rows))
        for row in rows:
            self.aliases.put(self.ids[row], ())
            del self.row_of[self.ids[row]]
            self.ids[row], self._raw[row] = "", None
            self.inactive.discard(row)
            self.blocked.discard(row)
            self.expiry.pop(row, None)
        for column in (self.category_set, self.tokens):
            column.write(rows, np.zeros_like(column.host[rows]))
        self._free_rows += rows
        self._outdate_terms(rows)

    def rows(self, ids: Iterable[str]) -> Array:
        """An unknown id gives row 0."""
        return np.fromiter(map(self.row_of.get, ids, repeat(0)), np.int64)

    def owner(self, identifier: str) -> str | None:
        """The item whose id or alias it is."""
        return identifier if identifier in self.row_of else self.aliases.owner_of.get(identifier)

    def categories(self, row: int) -> tuple[str, ...]:
        return self.category_sets[int(self.category_set.host[row])]

    def numbered_categories(self) -> tuple[Array, Array]:
        """Each list of categories as the numbers of its first few, padded with 0; and by number, each one's token."""
        if self._numbered is None:
            number_of = {path: number for number, path in enumerate(self.category_sets_with, 1)}
            sets = np.zeros(
                (len(self.category_sets), min(max(map(len, self.category_sets)), NUMBERED_CATEGORIES) or 1), np.int32
            )
            for numbers, paths in zip(sets, self.category_sets, strict=True):
                numbers[: len(paths)] = [number_of[path] for path in paths[:NUMBERED_CATEGORIES]]
            self._numbered = sets, np.array([0, *map(category_token, number_of)], np.int64)
        return self._numbered

    def first_categories(self, rows: Array) -> Array:
        """As tokens, and 0 for an item without any."""
        sets, tokens = self.numbered_categories()
        found: Array = tokens[sets[self.category_set.host[rows], 0]]
        return found

    def raw_features(self, row: int) -> dict[str, Any] | None:
        features: Any = marshal.loads(raw) if (raw := self._raw[row]) else None
        found: dict[str, Any] | None = features[0] if type(features) is tuple else features
        return found

    def terms(self) -> Terms:
        """Built when they are first asked for, and brought up to date when they are next asked for."""
        if (terms := self._terms) is None:
            terms = Terms()
            terms.write(self._term_pages(range(1, len(self.ids))), len(self.ids))
            self._terms = terms
        with terms.lock:
            if terms.outdated:
                terms.write(self._term_pages(sorted(terms.outdated)), len(self.ids))
                terms.outdated = set()
        return terms

    @property
    def has_terms(self) -> bool:
        return self._terms is not None

    def newest(self) -> Array:
        """Of the rows that have a time in `published`, the latest few hundred, latest first."""
        if self._newest is None:
            self._newest = largest(self.published.host, _MOST_NEWEST)
            self._newest = self._newest[np.argsort(-self.published.host[self._newest], kind="stable")]
        return self._newest

    def note_arrivals(self, rows: Sequence[int], times: Sequence[float]) -> None:
        self.arrived.write(rows, times)
        self._date(rows, map(self.fields, rows))

    def refresh_terms(self) -> None:
        """If they are in use, so that their next reader need not."""
        if self._terms is not None:
            self.terms()

    def item(self, row: int) -> Item:
        item, attributes, is_blocked = self.learned_item(row), self.attributes.of(row), row in self.blocked
        return replace(
            item, attributes=attributes, blocked=is_blocked or None, aliases=self.aliases.of_item.get(item.id)
        )

    def learned_item(self, row: int, in_place_of_vector: object = None) -> Item:
        """Without its attributes, its aliases, or whether it is blocked."""
        raw, vector = self._raw[row], None
        features = marshal.loads(raw) if raw else None
        if raw == _VECTOR or isinstance(features, tuple):
            numbers = in_place_of_vector or list(_readable(self.vectors.host[row].tobytes()))
            features, vector = (features[0], numbers) if features else (numbers, None)
        is_active = row not in self.inactive
        return Item(self.ids[row], self.categories(row), features, is_active, self.expiry.get(row), vector)

    @property
    def block(self) -> Block:
        return Block(self.vectors.tensor, self.tokens.tensor, self.values.tensor)

    def host_block(self, rows: Array) -> HostBlock:
        return HostBlock(*(column.host.take(rows, 0) for column in (self.vectors, self.tokens, self.values)))

    def _write_fields(
        self, rows: Sequence[int], given: Sequence[Fields | None], features: Sequence[Any] | None, merge: bool = False
    ) -> bool:
        """Call it before the rows' `features` are stored. None keeps a row's attributes, or all rows' features."""
        attributes, before, after = self.attributes, [], []
        for place, (row, new) in enumerate(zip(rows, given, strict=True)):
            own, raw = attributes.of(row), self.raw_features(row)
            before.append(with_features(own, raw))
            if new is not None:
                own = attributes.put(row, {**own, **new} if merge and own else new)
            after.append(with_features(own, raw if features is None else features[place]))
        attributes.follow(rows, before, after)
        self._date(rows, after)
        if self._terms is None:
            return False
        titles = ([title_of(each, self._feature_types) for each in side] for side in (before, after))
        self._outdate_terms(retitled := list(compress(rows, map(ne, *titles))))
        return bool(retitled)

    def fields(self, row: int) -> Fields:
        return with_features(self.attributes.of(row), self.raw_features(row))

    def _date(self, rows: Sequence[int], fields: Iterable[Fields]) -> None:
        stated = (comparable(each.get("published_at")) for each in fields)
        times = np.array([each if type(each) in (int, float) else 0 for each in stated], np.float64)
        times = np.where(times != 0, times, self.arrived.host[list(rows)])
        if (times != self.published.host[list(rows)]).any():
            self.published.write(rows, times)
            self._newest = None

    def _term_pages(self, rows: Sequence[int]) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(rows), _PAGE):
            page = np.array(rows[start : start + _PAGE])
            sets, owners = np.unique(self.category_set.host[page], return_inverse=True)
            categories = np.array([len(category_tokens(self.category_sets[each])) for each in sets.tolist()])
            titles = (title_of(self.fields(row), self._feature_types) for row in page.tolist())
            yield page, terms_of(self.tokens.host[page], categories[owners], titles)

    def _outdate_terms(self, rows: Sequence[int] | Array) -> None:
        if self._terms is not None:
            self._terms.outdated.update(np.asarray(rows).tolist())

    def _allocate(self, identifier: str) -> int:
        if self._free_rows:
            row = self._free_rows.pop()
            self.ids[row] = identifier
        else:
            row = len(self.ids)
            self.ids.extend([identifier])
            self._raw.extend([None])
        self.row_of[identifier] = row
        return row

    def _category_set_number(self, categories: tuple[str, ...]) -> int:
        number = self._category_set_of.setdefault(categories, len(self.category_sets))
        if number == len(self.category_sets):
            self.category_sets.append(categories)
            for path in categories:
                self.category_sets_with.setdefault(path, []).append(number)
            self._numbered, self.category_columns = None, {}
        return number

    def _forget_unused_category_sets(self) -> None:
        listed, own = self.category_sets, self.category_set.host
        used = np.flatnonzero(np.bincount(own))
        self._most_category_sets = 2 * len(used) + _TOLERATED_CATEGORY_SETS
        if len(used) < len(listed):
            self.category_sets, self._category_set_of, self.category_sets_with = [()], {(): 0}, {}
            self._numbered, self.category_columns = None, {}
            numbers = np.zeros(len(listed), np.int32)
            numbers[used] = [self._category_set_number(listed[number]) for number in used.tolist()]
            self.category_set.write(np.arange(len(own)), numbers[own])


# A few items take most of the traffic.
@lru_cache(maxsize=256)
def _readable(stored: bytes) -> tuple[float, ...]:
    """Seven digits turn the float32 nearest to 0.1 back into 0.1."""
    vector = np.frombuffer(stored, np.float32).tolist()
    return tuple(map(float, ("%.7g " * len(vector) % tuple(vector)).split()))


def _freeze(item: Item) -> bytes | None:
    """A dict takes a tenth of the memory as bytes. Version 2 is deterministic."""
    if item.vector is not None:
        return marshal.dumps((item.features,), 2)  # the tuple says that a vector goes beside them
    if item.features is None:
        return None
    return marshal.dumps(item.features, 2) if isinstance(item.features, dict) else _VECTOR
