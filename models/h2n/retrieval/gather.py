"""The candidates of a request that is too large to score whole: the union of what every source proposes."""

import numpy as np

from h2n.history.tables import Tables, User
from h2n.history.view import Profile
from h2n.retrieval.pool import Pool
from h2n.retrieval.sources.found import Found
from h2n.retrieval.sources.linked import linked
from h2n.retrieval.sources.lookalikes import lookalikes
from h2n.retrieval.sources.own import own
from h2n.retrieval.sources.trending import trending
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.records import Bits, Held, Integers, IntegerTable, Mask, Places, record_in
from h2n.runtime.compiled.selection import add, has, no_rows, rows_in

_NO_MASK, _NO_BITS = np.zeros(0, np.bool_), np.zeros(0, np.uint64)


def proposals(profile: Profile, pool: Pool) -> Array:
    """The rows of the pool that a history or some seeds lead to, ascending."""
    return propose(
        *(profile.view.tables, profile.user, profile.view.rows_of_items, profile.rows),
        *(pool.catalog.is_eligible, pool.catalog.items.category_set.host),
        _NO_MASK if pool.scope is None else pool.scope.has_category_set,
        _NO_BITS if pool.matching is None else pool.matching.words,
        *(pool.listed, pool.is_allowlist),
    )


def with_leaves(rows: Array, leaves: Array, most_leaves: int, pool: Pool) -> Array:
    """Adds the category filter's items to some eligible rows, and gives those that the pool lists, ascending.

    Under a `where`, it takes as many that match as `most_leaves` could hold.
    """
    children, matching = pool.catalog.tree.leaves.children, _NO_BITS if pool.matching is None else pool.matching.words
    most, count = most_leaves * children.width, len(pool.catalog.is_eligible)
    return join(rows, children.host, leaves, most, matching, pool.listed, pool.is_allowlist, count)


@EntryPoint
def propose(
    held: Held[Tables],
    held_user: Held[User],
    rows_of_items: Integers,
    rows_of_events: Integers,
    is_eligible: Mask,
    category_set: Places,
    category_sets: Mask,
    matching: Bits,
    listed: Integers,
    is_allowlist: bool,
) -> Array:
    tables, user, rows, bits = (
        record_in(held),
        record_in(held_user),
        no_rows(len(is_eligible)),
        no_rows(len(is_eligible)),
    )
    for row in listed:
        add(bits, row, True)
    found = Found(
        rows, rows_of_items, rows_of_events, is_eligible, category_set, category_sets, matching, bits, is_allowlist
    )
    trending(tables, user, found)
    linked(tables, user, found)
    own(tables, user, found)
    lookalikes(tables, user, found)
    return rows_in(rows)


@EntryPoint
def join(
    rows: Integers,
    children: IntegerTable,
    leaves: Integers,
    most: int,
    matching: Bits,
    listed: Integers,
    is_allowlist: bool,
    count: int,
) -> Array:
    found, bits = no_rows(count), no_rows(count)
    for row in rows:
        add(found, row, True)
    for row in listed:
        add(bits, row, True)
    for leaf in leaves:
        for column in range(children.shape[1] if most else 0):
            is_taken = (most > 0) & (not len(matching) or has(matching, children[leaf, column]))
            add(found, children[leaf, column], is_taken)
            most -= is_taken
    for word in range(len(found)):
        found[word] &= bits[word] if is_allowlist else ~bits[word]
    return rows_in(found)
