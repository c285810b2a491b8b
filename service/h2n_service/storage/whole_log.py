"""The log as users read it: served rounds and imported rows, in one order.

`view` runs here so that a page of megabytes is decoded on the reader's thread, not the event loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection

from h2n_service.domain.rounds import RewardRow, RoundRow, StoredRound
from h2n_service.storage import imported_rows, log

T = TypeVar("T")
View = Callable[[StoredRound, list[RewardRow]], T]
Logged = tuple[RoundRow, list[RewardRow]]


def view_round(connection: Connection, bandit_id: int, round_id: str, view: View[T]) -> T | None:
    if row := log.read_rounds(connection, bandit_id, [round_id], log.WHOLE).get(round_id):
        return view(StoredRound(row), log.read_rewards(connection, bandit_id, [round_id])[round_id])
    imported = imported_rows.read_round(connection, bandit_id, round_id)
    return None if imported is None else view(StoredRound(imported[0]), [imported[1]])


def view_page(
    connection: Connection,
    bandit_id: int,
    after: Sequence[Any],
    span: tuple[float, float],
    limit: int,
    budget: int,
    view: View[T],
) -> tuple[list[T], Sequence[Any] | None]:
    """The page, and the place to go on from, if any."""
    served, served_end = log.read_page(connection, bandit_id, after, span, limit, budget)
    imported, imported_end = imported_rows.read_page(connection, bandit_id, after, span, limit, budget)
    rewards = log.read_rewards(connection, bandit_id, [row.id for row in served])
    page = [(row, rewards[row.id]) for row in served] + [(row, [reward]) for row, reward in imported]
    # Past the place where either part stopped, the other's rounds might overtake some of its own.
    end = min((tuple(place) for place in (served_end, imported_end) if place), default=None)
    page = sorted((each for each in page if end is None or _place(each) <= end), key=_place)
    if len(page) > limit:
        page, end = page[:limit], _place(page[limit - 1])
    return [view(StoredRound(row), own) for row, own in page], end


def _place(logged: Logged) -> tuple[float, str]:
    return logged[0].logged_at, logged[0].id
