"""A log as it bears on one view of a catalogue, and one user's place in it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.catalog.terms import category_terms
from h2n.encoding.tokens import id_token
from h2n.history.activity import DAILY, LIVES, PULSES, RATES, REAL_NOW, STALE, Activity, ActivityTables, daily_total
from h2n.history.clock import LONGEST_PAUSE
from h2n.history.likes import read_likes
from h2n.history.neighbours import Neighbours
from h2n.history.reach import neighbour_sums, recent_sums
from h2n.history.tables import PERSONAL, TOGETHER, CatalogTables, LinkTables, NeighbourTables, Tables, User
from h2n.history.tastes import read_tastes
from h2n.runtime.arrays import Array, largest
from h2n.runtime.compiled.entry import EntryPoint
from h2n.runtime.compiled.lanes import power_of_two
from h2n.runtime.compiled.records import Floats, Held, Integers, Places, hold, record_in

_NO_PARTNERS = np.zeros(0, np.int32), np.zeros(0, np.float32)
# The network learns from up to so many seeds. More share their weight.
USUAL_SEEDS = 3
# Added to a pulse's total, or the only item taken in a quiet hour would seem to be all the rage.
_FEW_USERS = 5
_MOST_LATEST = 512


class Profile(NamedTuple):
    """A user or some seeds, worked out for compiled code. `rows` are those of their events in the view's catalogue."""

    view: "HistoryView"
    user: Held[User]
    items: int  # how many distinct ones
    rows: Array


class HistoryView:
    """Inline candidates have the `stored` catalogue behind them, with the user's items and the terms' counts."""

    def __init__(
        self, neighbours: Neighbours, activity: Activity, catalog: CatalogView, stored: "HistoryView | None" = None
    ) -> None:
        self.neighbours, self.activity, self.items, self._stored = neighbours, activity, catalog.items, stored
        items, terms, counted = catalog.items, catalog.items.terms(), stored.items if stored else catalog.items
        self._catalog = CatalogTables(
            *(items.tokens.host, items.vectors.host, items.published.host, items.newest()),
            *(terms.of_rows.host, counted.terms().counts, terms.keys, terms.unsorted),
            size=len(counted.row_of),
        )
        links = (LinkTables(*each) for each in (neighbours.similar, neighbours.follows, neighbours.together))
        self._neighbours = NeighbourTables(neighbours.figures, *links)
        self._held: tuple[ActivityTables, Held[Tables]] | None = None
        self._rows, self._numbered = np.zeros(0, np.int64), 0
        self._latest: tuple[Array, Array, float] | None = None

    @property
    def tables(self) -> Held[Tables]:
        if self._held is None or self._held[0] is not self.activity.tables:
            self._held = (
                self.activity.tables,
                hold_tables(Tables(self.activity.tables, self._neighbours, self._catalog)),
            )
        return self._held[1]

    @property
    def rows_of_items(self) -> Array:
        """By an item's number in the activity, its row or 0."""
        activity, count = self.activity, len(self.activity.ids)
        if len(self._rows) != len(activity.tables.tokens):
            self._rows, self._numbered = np.zeros(len(activity.tables.tokens), np.int64), count
            tokens = self.items.tokens.host[: len(self.items.ids), 0]
            self._rows[activity.numbers(tokens)] = np.arange(len(tokens))
            self._rows[-1] = 0
        elif self._numbered < count:
            self._rows[self._numbered : count] = self.items.rows(activity.ids[self._numbered :])
            self._numbered = count
        return self._rows

    def latest(self, times_of: Callable[[Array], Array]) -> tuple[Array, float]:
        """The rows with the latest times, and a bound on the others'. They are kept until an item's date changes."""
        if self._latest is None or self._latest[0] is not self.items.newest():
            times = np.append(0, times_of(np.arange(1, len(self.items.ids))))
            rows = largest(times, _MOST_LATEST)
            self._latest = self.items.newest(), rows, times[rows].min() if len(rows) == _MOST_LATEST else 0.0
        return self._latest[1:]

    def of_user(self, ids: Array, tokens: Array, weights: Array, times: Array, now: float) -> Profile:
        """The columns of a history."""
        clock, home, tokens = self.activity.clock, self._stored, tokens.copy()
        now = clock.ticked(now, times.item(-1) if len(times) else 0.0)
        rows, ages = self._rows_of(ids, tokens), clock.ages(times, now)
        at_home = home._rows_of(ids, tokens) if home else rows
        user = read_user((home or self).tables, tokens, weights.copy(), ages, at_home, PERSONAL, now, *_NO_PARTNERS)
        return Profile(self, *user, rows)

    def of_seeds(self, seed_ids: list[str], relation: int, now: float) -> Profile:
        ids = sorted(set(seed_ids), key=id_token)
        tokens, rows = np.fromiter(map(id_token, ids), np.int64), self.items.rows(ids)
        weights = np.full(len(ids), min(1, USUAL_SEEDS / len(ids)), np.float32)
        partners = self._partners(rows) if relation == TOGETHER else _NO_PARTNERS
        user = read_user(
            self.tables, tokens, weights, 0 * weights, rows, relation, self.activity.clock.ticked(now), *partners
        )
        return Profile(self, *user, rows)

    def _rows_of(self, ids: Array, tokens: Array) -> Array:
        """By id only where the activity has yet to hear of an item, as that is slower."""
        if not len(ids):
            return tokens
        if not (rows := self.rows_of_items.take(self.activity.numbers(tokens))).all():
            rows[rows == 0] = self.items.rows(ids[rows == 0].tolist())
        return rows

    def _partners(self, rows: Array) -> tuple[Array, Array]:
        """The categories that share baskets with those of the rows, and by how much."""
        known, own = self.neighbours.categories, self.items.first_categories(rows)
        places = known.searchsorted(own[np.isin(own, known) & (own != 0)])
        _, targets, lifts = self.neighbours.category_lifts.of(places)
        return category_terms(known[targets]), lifts


@EntryPoint
def hold_tables(tables: Tables) -> Held[Tables]:
    return hold(tables)


@EntryPoint
def read_user(
    held: Held[Tables],
    tokens: Integers,
    weights: Floats,
    ages: Floats,
    rows: Integers,
    relation: int,
    now: float,
    partners: Places,
    lifts: Floats,
) -> tuple[Held[User], int]:
    tables = record_in(held)
    tastes, scales = read_tastes(tables, tokens, weights, ages), np.empty(PULSES, np.float32)
    pause = min(max(now - tables.activity.state[REAL_NOW], 0.0), LONGEST_PAUSE)
    for pulse in range(PULSES):
        scales[pulse] = 1 / (tables.activity.totals[pulse] * power_of_two(-pause * RATES[pulse % LIVES]) + _FEW_USERS)
    staleness = 1.0 if pause == LONGEST_PAUSE else tables.activity.state[STALE] / (daily_total(tables.activity) + 1e-9)
    for pulse in range(PULSES):  # the pause may have lasted weeks, and then what was hot on its eve says nothing
        scales[pulse] *= 1 - staleness * (DAILY - 1 <= pulse % LIVES <= DAILY)
    likes = read_likes(tables, tastes, rows, relation, partners, lifts)
    (neighbours, best), recent = neighbour_sums(tables, tastes, relation), recent_sums(tables, tastes, relation)
    return hold(User(relation, pause, staleness, tastes, neighbours, best, recent, likes, scales)), len(
        tastes.items
    ) - 1
