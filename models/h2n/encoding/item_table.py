"""Checked items as columns. A request's candidates stay so from its body to the scorer and the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from h2n.errors import InvalidInput
from h2n.runtime.arrays import Array
from h2n.schema.items import Item, embedding_of


class ReadAhead(NamedTuple):
    """Items' tokens by id, and the feature types that they were read under."""

    types: Mapping[str, str]
    tokens: Mapping[str, dict[int, float]]


@dataclass(frozen=True, eq=False)
class ItemTable(Sequence[Item]):
    """A list for each field of `Item`, in its order. The ids are distinct. An `Item` is made only when asked for.

    There is no list for `blocked` (see `as_candidate`) or for `aliases`, which only a stored item has.
    """

    ids: list[str]
    categories: list[tuple[str, ...]]
    features: list[Any]
    active: list[bool | None]
    expires_at: list[float | None]
    vector: list[Any]
    attributes: list[Any]
    # Each item's vector in float32, in whichever field it came. Zeros stand for none.
    embeddings: Array
    read_ahead: ReadAhead | None = None

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        """Of two with one id, the later wins."""
        if isinstance(items, cls):
            return items
        items = list({item.id: as_candidate(item) for item in items}.values())
        vectors = list(map(embedding_of, items))
        length = next((len(vector) for vector in vectors if vector is not None), 0)
        check_lengths(items, length)
        zeros = [0.0] * length
        embeddings = np.array([zeros if vector is None else vector for vector in vectors], np.float32)
        ids, categories, features, active, expires_at, vector, attributes = (
            [getattr(item, field.name) for item in items]
            for field in fields(Item)
            if field.name not in ("blocked", "aliases")
        )
        rest = features, active, expires_at, vector, attributes
        return cls(ids, list(map(tuple, categories)), *rest, embeddings.reshape(len(items), length))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(range(len(self))[index])
        return Item(*(column[index] for column in self._lists))

    def __add__(self, other: Self) -> Self:
        """Their vectors have one length, unless either has none."""
        embeddings = np.zeros((len(self) + len(other), self.vector_length or other.vector_length), np.float32)
        embeddings[: len(self), : self.vector_length] = self.embeddings
        embeddings[len(self) :, : other.vector_length] = other.embeddings
        return self._with([own + more for own, more in zip(self._lists, other._lists, strict=True)], embeddings)

    @property
    def vector_length(self) -> int:
        return int(self.embeddings.shape[1])

    def take(self, indices: Sequence[int]) -> Self:
        lists = [list(map(column.__getitem__, indices)) for column in self._lists]
        return self._with(lists, self.embeddings[np.array(indices, np.int64)])

    def eligible_at(self, now: float) -> Array:
        """A mask of those that are active and have not expired."""
        mask = np.ones(len(self), np.bool_)
        if False in self.active:
            mask &= [active is not False for active in self.active]
        if self.expires_at.count(None) < len(self):
            mask &= [moment is None or moment > now for moment in self.expires_at]
        return mask

    def numbered_categories(self) -> tuple[list[tuple[str, ...]], Array]:
        """The distinct lists of categories, which are few, and the number of each item's."""
        numbers = {paths: number for number, paths in enumerate(dict.fromkeys(self.categories))}
        return list(numbers), np.fromiter(map(numbers.__getitem__, self.categories), np.int64, len(self))

    @property
    def _lists(self) -> tuple[list[Any], ...]:
        return self.ids, self.categories, self.features, self.active, self.expires_at, self.vector, self.attributes

    def _with(self, lists: Sequence[Any], embeddings: Array) -> Self:
        columns: list[Any] = [*lists, embeddings, self.read_ahead]
        return type(self)(*columns)


def as_candidate(item: Item) -> Item:
    """No later write reaches a candidate, so a blocked one is simply inactive."""
    return replace(item, active=False, blocked=None) if item.blocked else item


def check_lengths(items: Sequence[Item], length: int) -> None:
    for item in items:
        if (vector := embedding_of(item)) is not None and len(vector) != length:
            problem = f"has {len(vector)} numbers, but the other items have {length}"
            raise InvalidInput(f"features of item {item.id!r}", problem)
