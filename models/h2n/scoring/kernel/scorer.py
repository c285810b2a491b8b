"""The kernel's Python face: it lays out the tables once, and makes one call for each query."""

from collections.abc import Iterable, Sequence

import numpy as np

from h2n.catalog import CatalogView
from h2n.encoding.block import HostBlock
from h2n.model.snapshot import Snapshot
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array
from h2n.schema.settings import Settings
from h2n.scoring.kernel.arms import BONUS, EXPECTED
from h2n.scoring.kernel.categories import DEPTH, EXPLOITATION, EXPLORATION, NODE, RANK
from h2n.scoring.kernel.decide import filter_categories, hold_kernel, score_arms
from h2n.scoring.kernel.preparing import tables_of
from h2n.scoring.scorer import Candidates, Filtered, Scorer, Scores, Step

_NO_ROWS, _NO_MASK = np.zeros(0, np.int64), np.zeros(0, np.bool_)


class KernelScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        self._tables = hold_kernel(tables_of(self))

    def filter(self, contexts: HostBlock, queries: Sequence[Query]) -> list[Filtered | None]:
        return [self._filter(contexts, n, query) if query.is_filtered else None for n, query in enumerate(queries)]

    def score(self, contexts: HostBlock, queries: Sequence[Query], candidates: Iterable[Candidates]) -> list[Scores]:
        return [self._score(contexts, n, queries[n], own) for n, own in enumerate(candidates)]

    def _filter(self, contexts: HostBlock, n: int, query: Query) -> Filtered:
        (vectors, tokens, values), is_open = contexts, _NO_MASK if query.open_leaves is None else query.open_leaves
        steps, leaves, kept = filter_categories(
            self._tables, vectors[n], tokens[n], values[n], is_open, query.widening, query.reach
        )
        is_read = query.request.debug or (query.is_traced and len(self.levels) > 1)
        return Filtered(self._steps(steps) if is_read else [Step(None, None, None, leaves[:kept], _NO_ROWS)], leaves)

    def _score(self, contexts: HostBlock, n: int, query: Query, candidates: Candidates) -> Scores:
        (vectors, tokens, values), (scored, matrix, steps) = contexts, candidates
        top, traced = query.k * self._takes_the_top(query), steps[0].kept if steps and query.is_traced else None
        rows, matrix, scores, leaders = score_arms(
            self._tables, vectors[n], tokens[n], values[n], scored, matrix, top, _NO_ROWS if traced is None else traced
        )
        expected, bonus = scores[EXPECTED, : len(rows)], scores[BONUS, : len(rows)]
        return Scores(scored, rows, matrix, expected, bonus, steps, None if traced is None else leaders)

    def _takes_the_top(self, query: Query) -> bool:
        """Whether only the model's best `k` matter. Priors, objectives, boosts and caps may reach any arm."""
        rules = query.request.rules
        is_reordered = query.prior or query.worth or (rules and (rules.boost or rules.max_per))
        return self.settings.tuning.exploit and not is_reordered

    def _steps(self, table: Array) -> list[Step]:
        steps = []
        for depth in range(len(self.levels)):
            own = table[table[:, DEPTH] == depth].T
            nodes, ranks = own[NODE].astype(np.int64), own[RANK]
            kept = nodes[ranks > 0][ranks[ranks > 0].argsort()]
            steps.append(Step(nodes, own[EXPLOITATION], own[EXPLORATION], kept, _NO_ROWS))
        return steps
