"""What the two scorers share: which arms are always scored, how many nodes are kept, and the bonus's weights."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from h2n.catalog import Catalog
from h2n.catalog.pool import Pool
from h2n.device import Array
from h2n.features.block import HostBlock, encode_contexts
from h2n.features.history import visitor_keys
from h2n.features.ids import find_row
from h2n.features.tokens import id_token
from h2n.policy.jobs import Job
from h2n.policy.snapshot import Snapshot
from h2n.settings import Settings

_CAUTION = 0.5
_USER_WEIGHT = 1 / 400
_LEAST_RIVALS = 30
_MOST_RIVALS_WITHOUT_VECTORS = 150


class Scorer(ABC):
    """For one snapshot and one state of a catalogue."""

    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: Catalog) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.catalog_version = catalog.version
        self.rounds_traced = 0
        tuning = settings.tuning
        spread = snapshot.totals.spread if tuning.scale_bonus else 1.0
        self._alpha, self._caution = settings.bonus_weight * spread, _CAUTION * spread if tuning.count_bonus else 0.0
        self._rarity = snapshot.totals.rarity(tuning)

    @abstractmethod
    def run(self, jobs: Sequence[Job], seconds: defaultdict[str, float], widening: int = 1) -> None:
        """The jobs are all filtered or all not. `widening` multiplies the number of nodes kept at each level."""

    @cached_property
    def shortlist(self) -> Array:
        """Only chosen categories get labels, so the filter can starve a good item. These are always scored."""
        champions = self.catalog.store.rows(self.snapshot.champions)
        champions = champions[self.catalog.is_eligible.host[champions]][: self.settings.tuning.shortlist]
        return np.append(champions, self.catalog.store.rows(self.catalog.newcomers))

    def _encode(self, jobs: Sequence[Job]) -> tuple[HostBlock, Array]:
        """The contexts, and their visitors."""
        requests = [job.request for job in jobs]
        block = encode_contexts(requests, self.snapshot.lengths.context, self.snapshot.settings.feature_types)
        return block, visitor_keys(block, requests)

    def _beams(self, widening: int) -> list[int]:
        """How many nodes each level keeps, from the leaves up."""
        top, top_groups = self.settings.top_categories, self.settings.tuning.top_groups
        above = (top_groups or min(top, (len(level) + 1) // 2) for level in self.catalog.refresh().levels[1:])
        return [beam * widening for beam in (top, *above)]

    def _id_weights(self, jobs: Sequence[Job]) -> Array:
        """[R, 3]: the weights of the item's count term, the newcomer's, and the user's."""
        weight = self.settings.tuning.count_bonus**2
        rows = [(weight / self._rivals(job.pool), weight, weight * self._of_user(job.request.user_id)) for job in jobs]
        return np.array(rows, np.float32)

    def _of_user(self, user_id: str | None) -> float:
        if user_id is None:
            return 0.0
        arrays = self.snapshot.arrays
        row = find_row(arrays["context.keys"], arrays["context.slots"], id_token(user_id))
        return _USER_WEIGHT / (self._rarity + float(arrays["context.recently_labelled"][row]))

    def _rivals(self, pool: Pool) -> int:
        """The more items are in play, the less it pays to try each. Without vectors, it is the only way to know."""
        if self.snapshot.lengths.item:
            return _LEAST_RIVALS + max(pool.count, len(self.catalog), len(self.snapshot.arrays["item.keys"]))
        return _LEAST_RIVALS + min(pool.count, _MOST_RIVALS_WITHOUT_VECTORS)
