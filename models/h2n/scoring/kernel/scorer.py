"""The kernel's Python face: it lays out the tables once, and makes one call for each query."""

from collections.abc import Mapping, Sequence

import numpy as np

from h2n.catalog import CatalogView
from h2n.history.events import NO_EVENTS
from h2n.model import Snapshot
from h2n.retrieval.candidates import Query
from h2n.runtime.arrays import Array
from h2n.schema.settings import Settings
from h2n.scoring.kernel.arms import BONUS, EXPECTED, FADE, SIGNALS
from h2n.scoring.kernel.categories import DEPTH, EXPLOITATION, EXPLORATION, NODE, RANK
from h2n.scoring.kernel.decide import decide, hold
from h2n.scoring.kernel.preparing import tables_of
from h2n.scoring.scorer import Scorer, Scores, Step, Users

_NO_ROWS, _NO_MASK, _NO_BITS = np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros(0, np.uint64)
_NO_HISTORY = _NO_ROWS, NO_EVENTS["weight"].copy(), _NO_ROWS
_NO_SHOWINGS = np.zeros((2, 0), np.int64)


class KernelScorer(Scorer):
    def __init__(self, settings: Settings, snapshot: Snapshot, catalog: CatalogView) -> None:
        super().__init__(settings, snapshot, catalog)
        self._tables = hold(tables_of(self))

    def score(self, users: Users, queries: Sequence[Query]) -> list[Scores]:
        (vectors, tokens, values), visitors = users.block, users.visitors.tolist()
        return [self._score(query, vectors[n], tokens[n], values[n], visitors[n]) for n, query in enumerate(queries)]

    def _score(self, query: Query, vector: Array, tokens: Array, values: Array, visitor: int) -> Scores:
        request, pool, may_fade = query.request, query.pool, self.may_fade(query)
        scored, rows, scores, steps, kept, leaders = decide(
            self._tables,
            vector,
            tokens,
            values,
            visitor,
            *self._history(request.history),
            may_fade,
            self._showings(request.uncounted_showings) if may_fade and request.uncounted_showings else _NO_SHOWINGS,
            self.count_weight(pool.count),
            _NO_MASK if pool.scope is None else pool.scope.has_category_set,
            _NO_BITS if pool.matching is None else pool.matching.words,
            pool.listed,
            pool.is_allowlist,
            query.rows,
            self.rows_of_items if query.is_filtered else _NO_ROWS,
            _NO_MASK if query.open_leaves is None else query.open_leaves,
            query.widening * query.is_filtered,
            query.reach,
            query.k * self._takes_the_top(query),
            query.is_traced,
        )
        scores, taken = scores[:, : len(rows)], []
        if query.is_filtered:
            is_read = request.debug or (query.is_traced and len(self.levels) > 1)
            taken = self._steps(steps) if is_read else [Step(None, None, None, kept, _NO_ROWS)]
        evidence, fades = scores[SIGNALS:].T if len(scores) > SIGNALS else None, scores[FADE] if may_fade else None
        traced = leaders if query.is_traced and query.is_filtered else None
        return Scores(scored, rows, scores[EXPECTED], scores[BONUS], evidence, fades, taken, traced)

    def _takes_the_top(self, query: Query) -> bool:
        """Whether only the model's best `k` matter. Priors, boosts and caps may reach any arm."""
        rules = query.request.rules
        is_reordered = query.prior is not None or (rules is not None and bool(rules.boost or rules.max_per))
        return self.settings.tuning.exploit and not is_reordered

    def _history(self, events: Array | None) -> tuple[Array, Array, Array]:
        if events is None or not len(events) or self.snapshot.history is None:
            return _NO_HISTORY
        return events["token"].copy(), events["weight"].copy(), self.catalog.items.rows(events["id"].tolist())

    def _showings(self, by_id: Mapping[str, int]) -> Array:
        rows = self.catalog.items.rows(by_id)
        return np.array([rows, list(by_id.values())]).take(rows.argsort(), 1)

    def _steps(self, table: Array) -> list[Step]:
        steps = []
        for depth in range(len(self.levels)):
            own = table[table[:, DEPTH] == depth].T
            nodes, ranks = own[NODE].astype(np.int64), own[RANK]
            kept = nodes[ranks > 0][ranks[ranks > 0].argsort()]
            steps.append(Step(nodes, own[EXPLOITATION], own[EXPLORATION], kept, _NO_ROWS))
        return steps
