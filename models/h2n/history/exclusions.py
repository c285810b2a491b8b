"""What the rules of `exclude_history` mean. The library, the service's cache and SQL only find what is sought."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from h2n.schema.history_rules import ANY, OFFERED, REWARDED, SHOWN, HistoryRule


class Sought(NamedTuple):
    """Among a user's rounds, and among their *entries*: events, rewards and imported rows."""

    rounds: str | None = None  # the items that were SHOWN in them, or all that were OFFERED
    entries: bool = True
    # What an entry must be.
    type: str | None = None
    rewarded: bool = False
    imported: bool = False

    @staticmethod
    def by(rule: HistoryRule) -> "Sought":
        return _RESERVED.get(rule.event) or Sought(type=rule.event)

    def takes(self, has_type: Callable[[str], Any], is_rewarded: Any, is_imported: Any, anything: Any) -> Any:
        """Whether entries count. The arguments are all booleans, all arrays or all SQL."""
        if self.type is not None:
            return has_type(self.type)
        return is_rewarded if self.rewarded else is_imported if self.imported else anything


_RESERVED = {
    SHOWN: Sought(SHOWN, imported=True),
    OFFERED: Sought(OFFERED, entries=False),
    REWARDED: Sought(rewarded=True),
    ANY: Sought(),
}


def excluded(
    rules: Iterable[HistoryRule],
    now: float,
    find: Callable[[Sought, float], Iterable[str]],
    owners: Callable[[Collection[str]], Mapping[str, str]] = lambda _: {},
) -> set[str]:
    """`find` gives an id for each time that it was met since a moment. `owners` gives the items of aliases."""
    found: set[str] = set()
    for rule in rules:
        ids = find(Sought.by(rule), now - (rule.within_seconds or math.inf))
        if rule.at_least == 1:
            found.update(ids)
            continue
        counts = Counter(ids)
        for alias, item_id in owners(counts).items():  # an item's variants count together
            counts[item_id] += counts.pop(alias)
        found.update(item_id for item_id, count in counts.items() if count >= rule.at_least)
    return found
