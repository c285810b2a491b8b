"""The interface to a model, for retrieval and ranking, and the records that pass through it.

Shapes: R requests, n arms or nodes each. Row 0 and node 0 are padding.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from h2n.archive import unnest
from h2n.arrays import Array
from h2n.catalog import CatalogView
from h2n.column import Column
from h2n.features.block import HostBlock
from h2n.features.ids import find_rows
from h2n.history.evidence import Profile
from h2n.model.bonus import VARIANCE
from h2n.model.calibration import category_lifts
from h2n.model.fading import Viewer, find_fades
from h2n.model.new_items import borrowed_rewards, find_new_rows
from h2n.model.signals import CATEGORY_LIFT, ITEM_REWARD
from h2n.model.snapshot import Snapshot
from h2n.settings import Settings

# An array where the scorer works: numpy's on the host, or a tensor that stays on its GPU until `fetch`.
Grid = Any

_LEAST_RIVALS = 30
_MOST_RIVALS_WITHOUT_VECTORS = 150


class Users(NamedTuple):
    """Who is asking, a row each: their contexts and ids, their keys in the table of pairs, and their histories."""

    block: HostBlock
    visitors: Array
    profiles: Sequence[Profile] = ()  # empty if the model takes no history


class Batch(NamedTuple):
    """`Users`, embedded. `summaries` is Eq. 4 per level, [R, nodes, size], where it depends on the request."""

    own: Grid
    query: Grid
    visitors: Grid
    count_weights: Grid
    summaries: Sequence[Grid] = ()


class Step(NamedTuple):
    """One level of the category filter. In `Scores` it is one request's, without the R."""

    nodes: Grid  # [R, n] considered
    exploitation: Grid  # [R, n]
    exploration: Grid  # [R, n]
    kept: Grid  # [R, beam], best first
    summaries: Grid  # [R, beam, size] of the kept, where they depend on the request; otherwise [R, 0]


class Candidates(NamedTuple):
    """A bonus must be exact for the `top` best arms of each request, and for each leaf's best if it `is_traced`."""

    batch: Batch
    rows: Grid  # [R, n] distinct and ascending, after the padding
    top: Sequence[int | None]
    is_traced: Sequence[bool]
    evidence: Array | None  # [R, n, the history's signals], on the host
    in_leaf: Grid | None = None  # [R, beam, n]: which rows each kept leaf holds, if any request is traced
    steps: Sequence[Step] = ()  # from the leaves up
    viewers: Mapping[int, Viewer] = {}  # by the index of each request whose items may have faded


class Scores(NamedTuple):
    """One request's, on the host. Where a bonus need not be exact, an upper bound may stand in for it."""

    rows: Array
    expected: Array
    bonus: Array
    evidence: Array | None
    in_leaf: Array | None
    steps: Sequence[Step]
    fades: Array | None


class Scorer(ABC):
    """For one snapshot and one view of a catalogue."""

    # Numpy or torch, whichever its grids belong to.
    arrays: Any = np

    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.levels = catalog.tree.levels
        self._alpha = settings.bonus_weight * snapshot.totals.spread(settings.tuning)
        self._count_weight = settings.tuning.count_bonus**2
        self._dot_prior = snapshot.totals.dot_prior(snapshot.settings.tuning)
        self.new_rows = find_new_rows(settings, snapshot, catalog)

    @cached_property
    def is_new(self) -> Array:
        mask = np.zeros(len(self.catalog.is_eligible), np.bool_)
        mask[self.new_rows] = True
        return mask

    def item_terms_of_new(self, rows: Array) -> Array:
        """The rows of `Snapshot.item_terms` for new items. Trials explore those: a bonus would fill whole slates."""
        snapshot, tokens = self.snapshot, self.catalog.items.tokens.host.take(rows, 0)
        terms = snapshot.item_terms.take(
            find_rows(snapshot.arrays["item.keys"], snapshot.arrays["item.slots"], tokens[:, 0]), 0
        )
        terms[:, snapshot.signals.names.index(ITEM_REWARD)] += borrowed_rewards(snapshot, tokens)
        terms[:, VARIANCE] = 0
        return terms

    @cached_property
    def top_nodes(self) -> Array:
        return self.levels[-1].nodes

    @abstractmethod
    def batch_size(self, *, is_filtered: bool) -> int:
        """How many requests it does best to take at once."""

    @abstractmethod
    def load(
        self, users: Users, pool_sizes: Sequence[int], arrays: Sequence[Array], members: Sequence[Array] = ()
    ) -> tuple[Batch, Sequence[Grid]]:
        """Embed the users, and turn `arrays` into grids, in one transfer. `members` are for the paper's Eq. 4."""

    @abstractmethod
    def score_nodes(self, batch: Batch, depth: int, nodes: Grid) -> tuple[Grid, Grid]:
        """Line 6 of Algorithm 1: each node's expected reward, and the gain that exploring it promises."""

    @abstractmethod
    def score_arms(self, candidates: Candidates) -> tuple[Grid, Grid]:
        """Line 9: each arm's expected reward and its bonus."""

    def evidence(self, profiles: Sequence[Profile], rows: Grid) -> Array | None:
        """The history's signals. They are gathered on the host, so a GPU has to hand over its rows and wait."""
        if (model := self.snapshot.history) is None:
            return None
        signals = []
        for profile, own in zip(profiles, self.fetch([rows])[0], strict=True):
            lifts = self._category_lifts.take(self.catalog.items.category_set.host.take(own))
            evidence = model.with_affinity(profile.evidence(own)) | {CATEGORY_LIFT: lifts}
            signals.append(self.snapshot.signals.of_history(evidence))
        return np.array(signals)

    def grid(self, column: Column) -> Grid:
        return column.host

    def fetch(self, grids: list[Grid]) -> list[Array]:
        return grids

    def score(self, candidates: Candidates) -> list[Scores]:
        rows, in_leaf, steps, evidence = candidates.rows, candidates.in_leaf, candidates.steps, candidates.evidence
        fades = self._fades(candidates, rows) if self.arrays is np and candidates.viewers else {}
        if fades:  # each faded arm may give its place to one more
            tops = [
                top and top + int((fades[n] < 1).sum()) if n in fades else top for n, top in enumerate(candidates.top)
            ]
            candidates = candidates._replace(top=tops)
        expected, bonus = self.score_arms(candidates)
        if self.arrays is not np:
            parts = [rows, expected, bonus, rows[:, :0] if in_leaf is None else in_leaf]
            rows, expected, bonus, in_leaf, *parts = self.fetch([*parts, *(part for step in steps for part in step)])
            steps = [Step(*parts[at : at + len(Step._fields)]) for at in range(0, len(parts), len(Step._fields))]
            fades = self._fades(candidates, rows)
        scores = []
        for index, is_traced in enumerate(candidates.is_traced):
            own = index, slice(rows[index].searchsorted(1), None)
            leaves = in_leaf[index, :, own[1]] if is_traced and in_leaf is not None else None
            own_steps = [Step(*[part[index] for part in step]) for step in steps]
            of_history = None if evidence is None else evidence[own]
            faded = fades[index][own[1]] if index in fades else None
            scores.append(Scores(rows[own], expected[own], bonus[own], of_history, leaves, own_steps, faded))
        return scores

    def _fades(self, candidates: Candidates, rows: Array) -> dict[int, Array]:
        table, signals, found = self.snapshot.ignored, self.snapshot.signals, {}
        for index, viewer in candidates.viewers.items():
            history = None if candidates.evidence is None else candidates.evidence[index]
            if (fades := find_fades(table, signals, self.catalog.items, viewer, rows[index], history)) is not None:
                found[index] = fades
        return found

    @cached_property
    def _category_lifts(self) -> Array:
        table = unnest("categories", self.snapshot.arrays)
        return category_lifts(table, self.snapshot.totals.affinity_scale, self.catalog.items)

    def _count_weights(self, pool_sizes: Sequence[int]) -> Array:
        """[R, 1]. The more items are in play, the less it pays to try each. Without vectors, there is no other way."""
        if self.snapshot.lengths.item:
            counts = [max(self.catalog.count, len(self.snapshot.item_terms))] * len(pool_sizes)
        else:
            counts = [min(size, _MOST_RIVALS_WITHOUT_VECTORS) for size in pool_sizes]
        return np.array([[self._count_weight / (_LEAST_RIVALS + count)] for count in counts], np.float32)
