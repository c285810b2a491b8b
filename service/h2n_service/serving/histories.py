"""What decisions need to know of users' pasts, read in batches."""

from __future__ import annotations

from collections.abc import Sequence

from h2n.history.exclusions import excluded
from h2n.schema.history_rules import HistoryRule
from h2n_service import clock, metrics
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.known_user import KnownUser
from h2n_service.errors import DatabaseUnavailable
from h2n_service.serving.batcher import Batcher
from h2n_service.serving.sql import Sql
from h2n_service.storage import exclusions
from h2n_service.storage.history_cache import Asked, HistoryCache

_BATCH = 64


class HistoryReader:
    def __init__(self, sql: Sql, cache: HistoryCache, config: Config) -> None:
        self._sql, self._cache = sql, cache
        briefly, at_length = config.history_timeout_seconds, 2 * config.database_timeout_seconds
        self._histories = Batcher("history", self._read_all, _BATCH, briefly, DatabaseUnavailable, give_up=True)
        self._exclusions = Batcher("exclusions", self._find_all, _BATCH, at_length, DatabaseUnavailable, give_up=True)

    async def read(self, state: BanditState, user_id: str) -> KnownUser | None:
        """None if it cannot be had in time."""
        try:
            found = self._cache.at_hand(state, user_id) or await self._histories.submit((state, user_id))
        except DatabaseUnavailable:
            found = None
        if found is None:
            metrics.HISTORY_UNAVAILABLE.inc()
        return found

    async def excluded(
        self, state: BanditState, user_id: str, rules: Sequence[HistoryRule], known: KnownUser | None
    ) -> set[str]:
        """SQL answers the rules that the history cannot."""
        others = [rule for rule in rules if not (known and known.answers(rule))]
        found = excluded((rule for rule in rules if rule not in others), clock.now(), known.find) if known else set()
        if not others:
            return found
        try:
            self._sql.require_up()
            return found | await self._exclusions.submit((state, user_id, others))
        except DatabaseUnavailable as error:
            error.applied = False
            raise

    def _read_all(self, asked: list[Asked]) -> list[KnownUser | None]:
        return self._cache.read(asked, may_use_sql=self._sql.up)

    def _find_all(self, asked: list[tuple[BanditState, str, list[HistoryRule]]]) -> list[set[str]]:
        return self._sql.database.read(lambda connection: [exclusions.read(connection, *each) for each in asked])
