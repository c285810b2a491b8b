"""The first step of a write that may be large, in whichever process takes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from h2n.errors import H2NError
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import Interactions
from h2n_service.storage import bandits, bulk_writes, catalog
from h2n_service.storage.bulk_writes import Columns, Progress
from h2n_service.storage.database import Database

T = TypeVar("T")


class ItemsUnfinished(H2NError):
    """An earlier write of items has to be finished first."""


class BulkCall(NamedTuple):
    """Without `in_pieces` it stores all in one transaction, which is quicker where nobody waits for that."""

    database: Database
    state: BanditState
    in_pieces: bool

    @property
    def config(self) -> Config:
        return self.database.config

    def begin(self, kind: str, columns: Columns) -> Progress:
        return self.database.write(bulk_writes.begin, self.state.id, kind, columns, self._pieces(columns))

    def begin_log(self, rows: Interactions) -> Progress:
        check_size = bandits.size_check(self.config)
        return self.database.write(bulk_writes.begin_log, self.state.id, rows, self._pieces(rows), check_size)

    def begin_items(self, ids: Sequence[str], revise: catalog.Revise) -> tuple[catalog.Draft, Progress]:
        draft = self.database.read(catalog.draft, self.state.id, ids, revise)
        check_size = bandits.size_check(self.config)
        pieces = self._pieces(draft.columns, bulk_writes.PIECE_ITEMS)
        if not (begun := self.database.write(bulk_writes.begin_items, draft, pieces, check_size)):
            raise ItemsUnfinished
        return begun

    def _pieces(self, columns: Columns, rows: int = bulk_writes.PIECE_ROWS) -> list[bytes]:
        return bulk_writes.cut(columns, rows) if self.in_pieces else []


# Checks what was sent and begins to store it. What it returns beside the progress is for its caller.
Job = Callable[[BulkCall], tuple[T, Progress]]


def run(job: Job[T], bandit_id: int, in_pieces: bool, database: Database) -> tuple[T, Progress]:
    return job(BulkCall(database, database.read(bandits.read, bandit_id), in_pieces))
