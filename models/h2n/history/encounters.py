"""What `exclude_history` needs beside a user's events: the items that they were shown, and those they rewarded."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from h2n.history.events import MOST_EVENTS, type_code
from h2n.history.exclusions import Sought
from h2n.runtime.arrays import Array, nest, unnest
from h2n.schema.history_rules import REWARDED, SHOWN

IMPORTED, IMPORTED_REWARD = "imported", "imported_reward"
# Whether an entry of each kind earned a reward, and whether it was imported.
_KINDS = {REWARDED: (True, False), IMPORTED: (False, True), IMPORTED_REWARD: (True, True)}


class _Entries:
    """Each user's latest entries of one kind, as one flat list of ids and times in turn."""

    def __init__(self) -> None:
        self.of_user: dict[str, list[Any]] = {}

    def add(self, user_id: str, item_ids: Iterable[str], time: float) -> None:
        entries = self.of_user.setdefault(user_id, [])
        for item_id in item_ids:
            entries += sys.intern(item_id), time
        del entries[: -2 * MOST_EVENTS]

    def since(self, user_id: str, start: float) -> list[str]:
        entries = self.of_user.get(user_id, [])
        return [item_id for item_id, time in zip(entries[::2], entries[1::2], strict=True) if time >= start]


class Encounters:
    """Each kind is bounded apart, so that showings cannot push out a user's rewards."""

    def __init__(self) -> None:
        self._by_kind = {kind: _Entries() for kind in (SHOWN, *_KINDS)}

    def add(self, kind: str, user_id: str, item_ids: Iterable[str], time: float) -> None:
        self._by_kind[kind].add(user_id, item_ids, time)

    def find(self, user_id: str, history: Array, sought: Sought, since: float) -> list[str]:
        """Without impressions, whatever was offered counts as seen."""
        found = self._by_kind[SHOWN].since(user_id, since) if sought.rounds else []
        if not sought.entries:
            return found
        for kind, (is_rewarded, is_imported) in _KINDS.items():
            if sought.takes(lambda _: False, is_rewarded, is_imported, True):
                found += self._by_kind[kind].since(user_id, since)
        is_taken = sought.takes(lambda name: history["type"] == type_code(name), False, False, True)
        events = history[is_taken & (history["time"] >= since)]
        # Those without a type have been found already, unless they were saved by a release that kept none.
        untyped = set(events["id"][events["type"] == 0].tolist()).difference(found)
        return [*found, *events["id"][events["type"] != 0].tolist(), *untyped]

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        document: dict[str, Any] = {}
        arrays: dict[str, Array] = {}
        for kind, held in self._by_kind.items():
            entries = [entry for own in held.of_user.values() for entry in own]
            numbers = {item_id: number for number, item_id in enumerate(dict.fromkeys(entries[::2]))}
            document[kind] = {"users": list(held.of_user), "items": list(numbers)}
            columns: dict[str, Array] = {
                "items": np.array([numbers[item_id] for item_id in entries[::2]], np.int32),
                "times": np.array(entries[1::2], np.float64),
                "lengths": np.array([len(own) for own in held.of_user.values()], np.int32),
            }
            arrays |= nest(kind, columns)
        return document, arrays

    def restore(self, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        for kind, names in document.items():
            columns = unnest(kind, arrays)
            entries = np.empty(2 * len(columns["items"]), object)
            entries[::2], entries[1::2] = np.array(names["items"], object)[columns["items"]], columns["times"]
            parts = (part.tolist() for part in np.split(entries, columns["lengths"].cumsum()))
            self._by_kind[kind].of_user = dict(zip(names["users"], parts, strict=False))
