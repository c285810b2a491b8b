"""`max_per`: which groups a slate has filled, and which items that shuts out."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import reduce
from operator import sub
from typing import Any, NamedTuple

from h2n.catalog import CatalogView
from h2n.catalog.key_column import identity
from h2n.catalog.matching import Matcher
from h2n.catalog.row_set import RowSet
from h2n.runtime.arrays import Array
from h2n.schema.records import Request
from h2n.schema.rules.attributes import CATEGORY
from h2n.schema.rules.slate_rules import FIRST_PATH


class _Full(NamedTuple):
    """The groups of one key that the same rows of the slate have filled, and all the `members` of those groups."""

    key: str
    values: list[Any]
    holders: frozenset[int]
    members: RowSet


class Tally:
    """Counts a slate as it grows. An item with a list counts for each member, and one without the key for nothing."""

    def __init__(self, matcher: Matcher, caps: Mapping[str, int]) -> None:
        self._matcher, self._caps = matcher, caps
        self._holders: defaultdict[tuple[str, Hashable], list[int]] = defaultdict(list)
        self._full: list[_Full] = []
        matcher.columns(caps.keys() - {FIRST_PATH})

    def take(self, candidates: Array, most: int) -> list[int]:
        """Adds each of some distinct rows that still fits, in order, until it has added `most`."""
        taken: list[int] = []
        filled = self._full
        while len(taken) < most:
            for full in filled:
                candidates = candidates[~full.members.holds(candidates)]
            if not len(candidates):
                break
            taken.append(candidates.item(0))
            filled, candidates = self._add(taken[-1]), candidates[1:]
        return taken

    def fitting(self, rows: RowSet) -> RowSet:
        """Those that could be added."""
        return reduce(sub, (full.members for full in self._full), rows)

    def replacing(self, slate: Sequence[int], rows: RowSet) -> Iterator[tuple[int, RowSet]]:
        """For each row of `slate`, those of `rows` that would fit in its place."""
        return _replacing(slate, rows, self._full)

    def filling_as(self, row: int, rows: RowSet) -> RowSet:
        """Those that are in every full group that `row` is in."""
        for key, values, holders, _ in self._full:
            for value in values if row in holders else ():
                if rows.count:
                    rows &= self._matcher.in_groups(key, [value])
        return rows

    def _add(self, row: int) -> list[_Full]:
        filled: defaultdict[tuple[str, frozenset[int]], list[Any]] = defaultdict(list)
        for key, cap in self._caps.items():
            for value in self._matcher.groups(row, key):
                (holders := self._holders[key, identity(value)]).append(row)
                if len(holders) == cap:
                    filled[key, frozenset(holders)].append(value)
        found = [_Full(key, values, by, self._matcher.in_groups(key, values)) for (key, by), values in filled.items()]
        self._full += found
        return found


def find_tally(catalog: CatalogView, request: Request, k: int) -> Tally | None:
    """None if no slate of `k` could break the request's caps."""
    if request.rules is None or not request.rules.max_per:
        return None
    asked = request.rules.max_per.items()
    caps = {key: cap for key, cap in asked if cap < k and (key in (FIRST_PATH, CATEGORY) or catalog.has_key(key))}
    return Tally(catalog.matcher, caps) if caps else None


def _replacing(slate: Sequence[int], rows: RowSet, groups: Sequence[_Full]) -> Iterator[tuple[int, RowSet]]:
    """By halves: a group that no row of a half holds stays full for them all, so it is taken away only once."""
    rows = reduce(sub, (full.members for full in groups if full.holders.isdisjoint(slate)), rows)
    held = [full for full in groups if not full.holders.isdisjoint(slate)]
    if len(slate) == 1 or not held:
        yield from ((row, rows) for row in slate)
    else:
        yield from _replacing(slate[: len(slate) // 2], rows, held)
        yield from _replacing(slate[len(slate) // 2 :], rows, held)
