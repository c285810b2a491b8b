"""The user's own items: those that they take most often, and lately."""

import numpy as np

from h2n.history.tables import Tables, User
from h2n.history.tastes import COUNT, DECAYED, EVENTS_SINCE, WEIGHT
from h2n.retrieval.sources.found import Found, add_best
from h2n.runtime.compiled.lanes import compiled

_MOST = 120


@compiled
def own(tables: Tables, user: User, found: Found) -> None:
    tastes = user.tastes
    rows, habits = np.zeros(len(tastes.items), np.int64), np.zeros(len(tastes.items), np.float32)
    for taste in range(1, len(rows)):
        figures, rows[taste] = tastes.figures[taste], found.rows_of_events[tastes.events[taste]]
        lately = figures[DECAYED + 2] + 10 / (figures[EVENTS_SINCE] + 1)
        habits[taste] = (figures[COUNT] + lately) * (figures[WEIGHT] > 0)
    add_best(found, rows, habits, _MOST)
