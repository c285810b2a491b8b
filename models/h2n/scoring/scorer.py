"""The interface to a model, for the pipeline, and the records that pass through it. Row 0 and node 0 are padding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.block import HostBlock
from h2n.encoding.ids import find_rows
from h2n.model.bonus import VARIANCE
from h2n.model.calibration import category_lifts
from h2n.model.new_items import borrowed_rewards, find_new_rows
from h2n.model.signals import ITEM_REWARD
from h2n.model.snapshot import Snapshot
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array, Numbers, unnest
from h2n.schema.settings import Settings

_LEAST_RIVALS = 30
_MOST_RIVALS_WITHOUT_VECTORS = 150
# While trying items is cheap, the count bonus grows by up to this many times. Far more items could not all be tried.
_BOLDNESS, _SEARCHABLE_ITEMS = 3.5, 300


class Users(NamedTuple):
    """Who is asking, a row each: their contexts and ids, and their keys in the table of pairs."""

    block: HostBlock
    visitors: Array


class Step(NamedTuple):
    """One level of the category filter. In a batch, each has a row for each request."""

    nodes: Numbers  # those considered
    exploitation: Numbers
    exploration: Numbers
    kept: Numbers  # best first
    summaries: Numbers  # of the kept, where they depend on the request; otherwise empty


class Scores(NamedTuple):
    """One request's. Of the `scored` rows, a scorer may leave out of `rows` those that cannot reach its slate."""

    scored: Array
    rows: Array  # ascending
    expected: Array
    bonus: Array
    evidence: Array | None  # [rows, the history's signals]
    fades: Array | None
    # From the leaves up. Where neither a trace nor `debug` reads more, there may be only the kept leaves.
    steps: Sequence[Step]
    leaders: Array | None  # if it is traced: the best upper bound in each kept leaf


class Scorer(ABC):
    """For one snapshot and one view of a catalogue."""

    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.levels = catalog.tree.levels
        self.alpha = settings.bonus_weight * snapshot.totals.spread(settings.tuning)
        self.dot_prior = snapshot.totals.dot_prior(snapshot.settings.tuning)
        self._cheapness = snapshot.totals.cheapness(settings.tuning)
        self.new_rows = find_new_rows(settings, snapshot, catalog)

    @abstractmethod
    def score(self, users: Users, queries: Sequence[Query]) -> list[Scores]:
        """Gathers each query's candidates and their evidence, and scores them: lines 5 to 9 of Algorithm 1."""

    @property
    def beams(self) -> list[int]:
        """How many nodes the filter keeps at each level."""
        most, groups = self.settings.top_categories, self.settings.tuning.top_groups
        return [most, *(groups or min(most, (len(level) + 1) // 2) for level in self.levels[1:])]

    @cached_property
    def rows_of_items(self) -> Array:
        """Of those that have neighbours."""
        history = self.snapshot.history
        return np.zeros(0, np.int64) if history is None else history.index.rows_in(self.catalog)

    def terms_of_new_items(self) -> Array:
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

    def category_lifts(self) -> Array:
        table = unnest("categories", self.snapshot.arrays)
        return category_lifts(table, self.snapshot.totals.affinity_scale, self.catalog.items)

    def count_weight(self, pool_size: int) -> float:
        """The more items are in play, the less it pays to try each. Without vectors, there is no other way."""
        if self.snapshot.lengths.item:
            rivals = max(self.catalog.count, len(self.snapshot.item_terms))
        else:
            rivals = min(pool_size, _MOST_RIVALS_WITHOUT_VECTORS)
        boldness = 1 + _BOLDNESS * self._cheapness * _SEARCHABLE_ITEMS / (_SEARCHABLE_ITEMS + pool_size)
        return (boldness * self.settings.tuning.count_bonus) ** 2 / (_LEAST_RIVALS + rivals)

    def may_fade(self, query: Query) -> bool:
        """Items fade only for a known user, and not where the user asked for them by a search or a product's page."""
        request = query.request
        if request.user_id is None or query.prior is not None:
            return False
        return bool(request.uncounted_showings) or self.snapshot.has_faded_items
