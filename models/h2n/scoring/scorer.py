"""The interface to a model, and the records that pass through it. Row 0 and node 0 are padding."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from h2n.catalog import CatalogView
from h2n.encoding.block import HostBlock
from h2n.model.snapshot import Snapshot
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array, Numbers
from h2n.schema.settings import Settings


class Step(NamedTuple):
    """One level of the category filter. In a batch, each has a row for each request."""

    nodes: Numbers  # those considered
    exploitation: Numbers
    exploration: Numbers
    kept: Numbers  # best first
    summaries: Numbers  # of the kept, where they depend on the request; otherwise empty


class Filtered(NamedTuple):
    # From the leaves up. Where neither a trace nor `debug` reads more, there may be only the kept leaves.
    steps: Sequence[Step]
    leaves: Array  # those that supply items: the kept ones, and more under a `where` that leaves few in each


class Candidates(NamedTuple):
    """A scorer reads only the matrix's last columns: the model's signals, a variance, and the share of a score kept."""

    rows: Array  # ascending
    matrix: Array
    steps: Sequence[Step]


class Scores(NamedTuple):
    """One request's. Of the `scored` rows, a scorer may leave out of `rows` those that cannot reach its slate."""

    scored: Array
    rows: Array
    matrix: Array
    expected: Array
    bonus: Array
    steps: Sequence[Step]
    leaders: Array | None  # if it is traced: the best upper bound in each kept leaf


class Scorer(ABC):
    """For one snapshot and one view of a catalogue. `contexts` have a row for each query."""

    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        self.settings, self.snapshot, self.catalog = settings, snapshot, catalog
        self.levels = levels = catalog.tree.levels
        self.alpha = settings.bonus_weight * snapshot.totals.spread(settings.tuning)
        self.dot_prior = snapshot.totals.dot_prior(snapshot.settings.tuning) * snapshot.totals.weights.network
        # How many nodes the filter keeps at each level.
        most, groups = settings.top_categories, settings.tuning.top_groups
        self.beams = [most, *(groups or min(most, (len(level) + 1) // 2) for level in levels[1:])]

    @abstractmethod
    def filter(self, contexts: HostBlock, queries: Sequence[Query]) -> list[Filtered | None]:
        """Lines 5 to 7 of Algorithm 1, for the queries that are filtered."""

    @abstractmethod
    def score(self, contexts: HostBlock, queries: Sequence[Query], candidates: Iterable[Candidates]) -> list[Scores]:
        """Line 9."""
