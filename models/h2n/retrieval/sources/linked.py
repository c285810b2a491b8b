"""The items to which the most neighbours and recent links lead from the user's."""

import numpy as np

from h2n.history.reach import FOLLOWS, RECENT_SUMS, SIMILAR, TOGETHER_SUM, place_in
from h2n.history.tables import TOGETHER, Sums, Tables, User
from h2n.retrieval.sources.found import Found, add_best
from h2n.runtime.arrays import Array
from h2n.runtime.compiled.lanes import compiled, f32, u64
from h2n.runtime.compiled.selection import about_best_of

_BY_NEIGHBOURS, _BY_RECENT_LINKS = 120, 60
_NEAR_LAST, _AFTER, _NEWEST = map(RECENT_SUMS.index, ("near_last", "after", "newest_walks"))


@compiled
def linked(tables: Tables, user: User, found: Found) -> None:
    lasting, recent, best = user.neighbours.values, user.recent.values, user.best
    of_baskets = 3 if user.relation == TOGETHER else 1  # otherwise that column has the second step
    scales = 1 / best[SIMILAR], 1 / best[SIMILAR + 2], 1 / best[FOLLOWS + 1], of_baskets / best[TOGETHER_SUM]
    strengths = np.empty(len(lasting), np.float32)
    for place in range(u64(len(lasting))):
        strengths[place] = (
            lasting[place, SIMILAR] * f32(scales[0])
            + lasting[place, SIMILAR + 2] * f32(scales[1])
            + lasting[place, FOLLOWS + 1] * f32(scales[2])
            + lasting[place, TOGETHER_SUM] * f32(scales[3])
        )
    _add_strongest(user, user.neighbours, strengths, _BY_NEIGHBOURS, found)
    strengths = np.empty(len(recent), np.float32)
    for place in range(u64(len(recent))):
        strengths[place] = recent[place, _NEAR_LAST] + recent[place, _AFTER] + recent[place, _NEWEST]
    _add_strongest(user, user.recent, strengths, _BY_RECENT_LINKS, found)


@compiled
def _add_strongest(user: User, sums: Sums, strengths: Array, most: int, found: Found) -> None:
    for item in user.tastes.items[1:]:  # they have a source of their own
        strengths[place_in(sums, u64(item))] = 0
    rows = about_best_of(strengths, 3 * most)  # the pool may leave some out
    best = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        best[at], rows[at] = strengths[rows[at]], found.rows_of_items[sums.items[rows[at]]]
    add_best(found, rows, best, most)
