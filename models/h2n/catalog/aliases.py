"""Items' other ids. Events are kept under the id that they came with, and are read through these."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from h2n.encoding.tokens import id_token
from h2n.runtime.arrays import Array


class Aliases:
    def __init__(self) -> None:
        self.of_item: dict[str, tuple[str, ...]] = {}
        self.owner_of: dict[str, str] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy(self)
        twin.of_item, twin.owner_of = self.of_item.copy(), self.owner_of.copy()
        return twin

    def put(self, item_id: str, aliases: Sequence[str]) -> None:
        """An alias that moves may reach its new item before it has left the old one."""
        for alias in self.of_item.pop(item_id, ()):
            if self.owner_of.get(alias) == item_id:
                del self.owner_of[alias]
        if aliases:
            self.of_item[item_id] = tuple(aliases)
            self.owner_of.update(dict.fromkeys(aliases, item_id))

    def owners(self, ids: Iterable[str]) -> list[str]:
        """Any other id stands for itself."""
        ids = list(ids)
        return list(map(self.owner_of.get, ids, ids)) if self.owner_of else ids

    def resolve(self, ids: Array, tokens: Array) -> tuple[Array, Array]:
        """The two columns of some events, as those of the items that they mean."""
        if not self.owner_of:
            return ids, tokens
        owners, tokens = np.array(self.owners(ids.tolist()), object), tokens.copy()
        moved = owners[is_alias := owners != ids].tolist()
        token_of = {item_id: id_token(item_id) for item_id in set(moved)}
        tokens[is_alias] = list(map(token_of.__getitem__, moved))
        return owners, tokens

    def resolve_history(self, events: Array) -> Array:
        if self.owner_of and len(events):
            events = events.copy()
            events["id"], events["token"] = self.resolve(events["id"], events["token"])
        return events
