"""Items that share terms with the user's, or with the seeds. It is the way in for an item without events."""

import numpy as np

from h2n.catalog.terms import ROW_BITS
from h2n.history.likes import CATEGORIES, LABELS, LIFT, resemblance
from h2n.history.tables import PERSONAL, Tables, User
from h2n.retrieval.sources.found import Found, add_best
from h2n.runtime.compiled.lanes import compiled, i64
from h2n.runtime.compiled.selection import best_of, place_of

# For a user and for seeds: so many terms are looked up, so many rows read for each, and so many proposed.
_TERMS, _ROWS, _MOST = (6, 24), (32, 512), (20, 100)


@compiled
def lookalikes(tables: Tables, user: User, found: Found) -> None:
    catalog, likes, kind = tables.catalog, user.likes, int(user.relation != PERSONAL)
    strengths = np.zeros(len(likes.terms), np.float32)
    for place in range(1, len(strengths)):
        shares, holders = likes.shares[place], catalog.term_counts[likes.terms[place] & (len(catalog.term_counts) - 1)]
        strengths[place] = (shares[LABELS + 1] + shares[CATEGORIES + 1]) * (holders > 1) + shares[LIFT]
    rows, count = np.empty(_TERMS[kind] * _ROWS[kind] + len(catalog.unsorted), np.int64), 0
    for place in best_of(strengths, _TERMS[kind]):
        term = i64(likes.terms[place])
        start = place_of(catalog.term_keys, term << ROW_BITS)
        for key in catalog.term_keys[start : start + _ROWS[kind]]:
            rows[count] = key & (2**ROW_BITS - 1)
            count += key >> ROW_BITS == term
    for row in catalog.unsorted:
        rows[count], count = row, count + 1
    strengths = np.empty(count, np.float32)
    for at in range(count):
        sums = resemblance(tables, likes, rows[at])
        strengths[at] = sums[LABELS + 1] + sums[CATEGORIES + 1] + sums[LIFT]
    add_best(found, rows[:count], strengths, _MOST[kind])
