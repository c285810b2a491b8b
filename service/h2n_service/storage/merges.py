"""Which ids were merged into which. A merge is one row, and chains of them are followed in SQL."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sqlalchemy import Column, Connection, select

from h2n.errors import InvalidInput
from h2n_service import clock
from h2n_service.codec import digest
from h2n_service.storage.statements import chunks, insert_rows
from h2n_service.storage.tables import merges

MOST_FORMER_IDS = 10_000
_MOST_TARGETS = 10
_MERGED_AGAIN = "ON CONFLICT (bandit_id, source, digest) DO UPDATE SET merged_at = excluded.merged_at"


def add(connection: Connection, bandit_id: int, source: str, target: str) -> None:
    if len(with_former_ids(connection, [bandit_id], [source, target])) - 1 > MOST_FORMER_IDS:
        problem = (
            f"would have over {MOST_FORMER_IDS:,} former ids; check that it is one person's id, and not a shared one"
        )
        raise InvalidInput("into", problem)
    insert_rows(connection, merges, [(bandit_id, source, digest(target), target, clock.now())], _MERGED_AGAIN)


def merged_into(connection: Connection, bandit_id: int, source: str) -> dict[str, float]:
    """The ids that now hold what was this one's, each with when it signed in. A shared device may have several."""
    own = merges.c.bandit_id == bandit_id, merges.c.source == source
    query = select(merges.c.target, merges.c.merged_at).where(*own).order_by((merges.c.merged_at + 0).desc())
    found: dict[str, float] = {}
    for target, merged_at in connection.execute(query.limit(_MOST_TARGETS)).all():
        for heir in (target, *sorted(later_ids(connection, bandit_id, [target]))):
            found.setdefault(heir, merged_at)
    return found


def with_former_ids(connection: Connection, bandit_ids: Sequence[int], user_ids: Collection[str]) -> set[str]:
    """These, and all that were merged into them, in any number of steps and in any of those bandits."""
    return _reached(connection, bandit_ids, user_ids, merges.c.target, merges.c.source).union(user_ids)


def later_ids(connection: Connection, bandit_id: int, user_ids: Collection[str]) -> set[str]:
    return _reached(connection, [bandit_id], user_ids, merges.c.source, merges.c.target)


def forget(connection: Connection, bandit_id: int, erased: Collection[str], heirs: Collection[str]) -> None:
    """The merges that led to erased ids, or from them to their heirs. A shared device stays another user's."""
    own = merges.c.bandit_id == bandit_id
    for some in chunks(sorted(erased)):
        connection.execute(merges.delete().where(own, merges.c.target.in_(some)))
        for targets in chunks(sorted(heirs)):
            # Concatenating leaves the planner only the index of the sources.
            connection.execute(
                merges.delete().where(own, merges.c.source.in_(some), merges.c.target.concat("").in_(targets))
            )


def _reached(
    connection: Connection, bandit_ids: Sequence[int], user_ids: Collection[str], start: Column[str], end: Column[str]
) -> set[str]:
    found, step = set[str](), select(end.label("id")).where(merges.c.bandit_id.in_(bandit_ids))
    for some in chunks(sorted(user_ids)):
        chain = step.where(start.in_(some)).cte(recursive=True)
        found.update(connection.scalars(select(chain.union(step.where(start == chain.c.id)))))
    return found
