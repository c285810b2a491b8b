"""The labels of the stored log, read a page at a time as the learner takes them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from h2n.schema.records import Label
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import ImportRow, labels_of
from h2n_service.domain.labels import to_label
from h2n_service.domain.rounds import StoredRound
from h2n_service.storage import imported_rows, models
from h2n_service.storage.database import Database

_PAGE = 5000

Positioned = Iterator[tuple[int, Iterable[Label]]]


@dataclass(frozen=True)
class StoredLabels:
    database: Database
    state: BanditState
    has_fitted_history: bool
    note_progress: Callable[[], None]

    def between(self, after: int, up_to: int) -> Iterator[Label]:
        """Those at these positions, in the order in which they were learned."""
        merged = heapq.merge(self._of_rounds(after, up_to), self._of_imports(after, up_to), key=itemgetter(0))
        return chain.from_iterable(labels for _, labels in merged)

    def of_import(self, stored: ImportRow, start: int = 0) -> Iterator[Label]:
        self.note_progress()
        if not (self.has_fitted_history and stored.is_all_history(self.state)):
            rows = self.database.read(imported_rows.read, self.state.id, stored.listed()[start:])
            yield from labels_of(rows, self.state)

    def _of_rounds(self, after: int, up_to: int) -> Positioned:
        while after < up_to and (page := self.database.read(models.read_labels, self.state.id, after, _PAGE)):
            self.note_progress()
            after = page[-1][0].position
            for row, round_row in page:
                if row.position <= up_to and (label := to_label(row, StoredRound(round_row), self.state)):
                    yield row.position, [label]

    def _of_imports(self, after: int, up_to: int) -> Positioned:
        while page := self.database.read(imported_rows.read_learned, self.state.id, after, up_to):
            for stored in page:
                end = stored.position or 0
                yield end, self.of_import(stored, after - end)
                after = end
