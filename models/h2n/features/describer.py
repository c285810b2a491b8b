"""The whole matrix of a request's candidates, for one model and one view of a catalogue."""

from collections.abc import Mapping
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.ids import find_rows
from h2n.features.affinity import Affinity, prior_weights
from h2n.features.matrix import NAMES, describe
from h2n.features.signals import Keyed, SignalTables, hold_signals, write_signals
from h2n.features.surges import discount_surges
from h2n.history.activity import Activity
from h2n.history.neighbours import NO_NEIGHBOURS
from h2n.history.view import Profile
from h2n.model.bonus import VARIANCE
from h2n.model.calibration import category_lifts
from h2n.model.history import HistoryModel
from h2n.model.new_items import borrowed_rewards, find_new_rows
from h2n.model.signals import FEATURE_GAIN, FEATURES, ITEM_REWARD
from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array, unnest
from h2n.schema.records import Request
from h2n.schema.settings import Settings

_MOST_KNOWN = 2**14
_LEAST_RIVALS = 30
_MOST_RIVALS_WITHOUT_VECTORS = 150
# While trying items is cheap, the count bonus grows by up to this many times. Far more items could not all be tried.
_MOST_EXTRA_BONUS, _SEARCHABLE_ITEMS = 3.5, 300
_NO_AFFINITIES, _NO_SHOWINGS = np.zeros(0, np.float32), np.zeros((2, 0), np.int64)

_affinities = WeakKeyDictionary[HistoryModel, Affinity]()


def affinity_of(history: HistoryModel) -> Affinity:
    if history not in _affinities:
        _affinities[history] = Affinity(history.inputs, history.weights)
    return _affinities[history]


@cache
def empty_history() -> HistoryModel:
    """For seeds in a bandit without a log. Their resemblance needs none."""
    activity = Activity.of_items([], NO_NEIGHBOURS.tokens, 0)
    return HistoryModel(NO_NEIGHBOURS, activity, prior_weights(), NAMES, 0, 1.0, 1.0)


class Describer:
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.new_rows, self._untried_worth = (
            find_new_rows(settings, snapshot, catalog),
            snapshot.totals.untried_worth(settings.tuning),
        )
        arrays, history, lifts = snapshot.arrays, snapshot.history, np.zeros(1, np.float32)
        if history is not None:
            lifts = category_lifts(unnest("categories", arrays), snapshot.totals.affinity_scale, catalog.items)
        self._affinity, self._width = affinity_of(history) if history else None, len(snapshot.signals) + 2
        tables = SignalTables(
            *(catalog.items.tokens.host, arrays["item.keys"], arrays["item.slots"], snapshot.item_terms),
            *(self.new_rows, self._terms_of_new_items()),
            np.zeros((min(_MOST_KNOWN, 1 << len(catalog.items.ids).bit_length()), 3), np.int64),
            Keyed(arrays["pairs.keys"], snapshot.pair_signals),
            Keyed(arrays["ignored.keys"], arrays["ignored.totals"]),
            snapshot.totals.kept_per_showing,
            *(
                catalog.items.category_set.host,
                np.column_stack([lifts, np.exp(snapshot.totals.weights.categories * lifts)]),
            ),
            1 / history.affinity_unit if history else 0.0,
            snapshot.totals.affinity_power,
            np.array([NAMES.index(name) for name in snapshot.signals.names if name in FEATURES], np.int64),
            *(FEATURE_GAIN, self._width),
        )
        self._tables = hold_signals(tables)

    def matrix(
        self, request: Request, profile: Profile | None, visitor: int, rows: Array, pool_size: int, has_prior: bool
    ) -> Array:
        """Items fade only for a known user, and not where the user asked for them by a search or a product's page."""
        if profile is None or self._affinity is None:
            matrix, affinities = np.empty((len(rows), self._width), np.float32), _NO_AFFINITIES
        else:
            matrix = describe(profile, rows, self._width)
            discount_surges(matrix, rows, self.catalog.items.tokens.host, self.snapshot)
            affinities = self._affinity(matrix)
        lately = request.uncounted_showings
        may_fade = request.user_id is not None and not has_prior and bool(lately or self.snapshot.has_faded_items)
        uncounted = self._showings(lately) if may_fade and lately else _NO_SHOWINGS
        write_signals(
            self._tables, matrix, rows, affinities, visitor, self.count_weight(pool_size), may_fade, uncounted
        )
        return matrix

    def count_weight(self, pool_size: int) -> float:
        """The more items are in play, the less it pays to try each. Without vectors, there is no other way."""
        if self.snapshot.lengths.item:
            rivals = max(self.catalog.count, len(self.snapshot.item_terms))
        else:
            rivals = min(pool_size, _MOST_RIVALS_WITHOUT_VECTORS)
        factor = 1 + _MOST_EXTRA_BONUS * self._untried_worth * _SEARCHABLE_ITEMS / (_SEARCHABLE_ITEMS + pool_size)
        return (factor * self.settings.tuning.count_bonus) ** 2 / (_LEAST_RIVALS + rivals)

    def _terms_of_new_items(self) -> Array:
        """Their rows of `Snapshot.item_terms`. Trials explore them: a bonus would fill whole slates."""
        snapshot = self.snapshot
        if not len(self.new_rows):
            return snapshot.item_terms[:0]
        tokens = self.catalog.items.tokens.host.take(self.new_rows, 0)
        rows = find_rows(snapshot.arrays["item.keys"], snapshot.arrays["item.slots"], tokens[:, 0])
        terms = snapshot.item_terms.take(rows, 0)
        terms[:, snapshot.signals.names.index(ITEM_REWARD)] += borrowed_rewards(snapshot, tokens)
        terms[:, VARIANCE] = 0
        return terms

    def _showings(self, by_id: Mapping[str, int]) -> Array:
        rows = self.catalog.items.rows(by_id)
        return np.array([rows, list(by_id.values())]).take(rows.argsort(), 1)
