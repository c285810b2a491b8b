"""The writes that may be large. Each is a table of columns, which is stored whole or staged in pieces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from h2n.schema.items import Item
from h2n_service.codec import dumps, loads
from h2n_service.domain.history import EventCall, EventRow, UserKey
from h2n_service.domain.imports import Events, Interactions
from h2n_service.storage import aliases, bandits, catalog, events, imports, merges, staged, users
from h2n_service.storage.cache import RoundKey

Columns = Sequence[Sequence[Any]]

WHOLE_ROWS = 256
# Pieces that hold the database for about as long, as the items of a sync lie all over their table.
PIECE_ROWS, PIECE_ITEMS = 200, 100


class _Writer(NamedTuple):
    """`store` gives a result that JSON can hold. `finish` takes all of a write's, in the last one's transaction."""

    store: Callable[[Connection, int, Columns], Any]
    user_column: int | None = None
    finish: Callable[[Connection, int, Sequence[Any]], None] = lambda *_: None


class Progress(NamedTuple):
    """`users` have had their histories changed by this transaction."""

    results: list[Any]
    users: set[UserKey]
    unfinished: staged.StagedWrite | None = None
    erased_rounds: Sequence[RoundKey] = ()


def _record_events(connection: Connection, _bandit_id: int, columns: Columns) -> list[int]:
    *fields, rewards = columns
    rows = list(map(EventRow, *fields))
    credits = {row.type or "": reward for row, reward in zip(rows, rewards, strict=True) if reward is not None}
    return list(events.record(connection, [EventCall(rows, credits)])[0])


def _import_rows(connection: Connection, bandit_id: int, columns: Columns) -> imports.Stored:
    rows = Interactions(*columns)
    given: Sequence[Any] = rows.items
    items = [Item(**each) if type(each) is dict else each for each in given]  # as JSON has left them
    return imports.add(connection, bandit_id, rows._replace(items=items))


_WRITERS = {
    staged.ITEMS: _Writer(lambda connection, bandit_id, each: catalog.store(connection, bandit_id, *each)),
    staged.EVENTS: _Writer(_record_events, EventRow._fields.index("user_id")),
    staged.PAST_EVENTS: _Writer(
        lambda connection, bandit_id, each: imports.add_events(connection, bandit_id, Events(*each)),
        Events._fields.index("user_ids"),
        imports.announce_events,
    ),
    staged.LOG: _Writer(
        _import_rows,
        Interactions._fields.index("user_ids"),
        imports.announce,
    ),
}


def cut(columns: Columns, rows: int = PIECE_ROWS) -> list[bytes]:
    """No pieces for a write that is small enough to go whole."""
    starts = range(0, len(columns[0]), rows) if len(columns[0]) > WHOLE_ROWS else ()
    return [dumps([column[start : start + rows] for column in columns]) for start in starts]


def begin(connection: Connection, bandit_id: int, kind: str, columns: Columns, pieces: Sequence[bytes]) -> Progress:
    """Stages the pieces, or without any stores the columns."""
    if pieces:
        return Progress([], set(), staged.add(connection, bandit_id, kind, pieces))
    results = [_WRITERS[kind].store(connection, bandit_id, columns)]
    _WRITERS[kind].finish(connection, bandit_id, results)
    return Progress(results, _users_in(bandit_id, kind, columns))


def begin_log(
    connection: Connection, bandit_id: int, rows: Interactions, pieces: Sequence[bytes], check_size: bandits.SizeCheck
) -> Progress:
    imports.fix_lengths(connection, bandit_id, rows, check_size)
    return begin(connection, bandit_id, staged.LOG, rows, pieces)


def begin_items(
    connection: Connection, draft: catalog.Draft, pieces: Sequence[bytes], check_size: bandits.SizeCheck
) -> tuple[catalog.Draft, Progress] | None:
    """None while an earlier write is unfinished, as its pieces would overwrite this one."""
    state = bandits.read(connection, draft.state.id, lock=True)
    if staged.has_unfinished(connection, state.id, staged.ITEMS):
        return None
    if (current := catalog.redraft(connection, draft, state)) is not draft:
        pieces = pieces and cut(current.columns, PIECE_ITEMS)
    aliases.check(connection, state.id, current.claims)
    bandits.fix_lengths(connection, state.id, 0, current.item_length, check_size)
    return current, begin(connection, state.id, staged.ITEMS, current.columns, pieces)


def begin_merge(connection: Connection, bandit_id: int, source: str, target: str) -> Progress:
    """Most are done in one step, and need no staging."""
    merges.add(connection, bandit_id, source, target)
    step = users.merge_some(connection, bandit_id, source, target)
    rest = None if step.is_done else staged.add(connection, bandit_id, staged.MERGE, [dumps([source, target])])
    return Progress([step.counts], {(bandit_id, each) for each in step.user_ids}, rest)


def begin_erasure(connection: Connection, bandit_ids: Sequence[int], user_ids: Sequence[str]) -> list[Progress]:
    """Of each bandit. One commit makes it certain in all."""
    plans = users.plan_erasure(connection, bandit_ids, user_ids)
    pieces = {key: [dumps(list(map(list, holders))) for holders in plan] for key, plan in plans.items()}
    return [
        begin(connection, key, staged.ERASURE, (), own) if own else Progress([], set()) for key, own in pieces.items()
    ]


def advance(connection: Connection, write: staged.StagedWrite) -> Progress:
    """Applies the next piece, if any is left."""
    if not (write := staged.lock(connection, write)).left:
        return Progress(loads(write.results), set())
    piece, bandit_id = staged.read_piece(connection, write), write.bandit_id
    if write.kind in _WRITERS:
        write = staged.note_result(connection, write, _WRITERS[write.kind].store(connection, bandit_id, piece), True)
        if not write.left:
            _WRITERS[write.kind].finish(connection, bandit_id, loads(write.results))
        return Progress(loads(write.results), _users_in(bandit_id, write.kind, piece), write if write.left else None)
    if write.kind == staged.MERGE:
        step = users.merge_some(connection, bandit_id, *piece)
    else:
        step = users.erase_some(connection, bandit_id, [users.Holder(*each) for each in piece])
    write = staged.note_result(connection, write, dict(step.counts), step.is_done)
    changed, erased = ([(bandit_id, each) for each in ids] for ids in (step.user_ids, step.round_ids))
    return Progress(loads(write.results), set(changed), write if write.left else None, erased)


def _users_in(bandit_id: int, kind: str, columns: Columns) -> set[UserKey]:
    place = _WRITERS[kind].user_column
    return set() if place is None else {(bandit_id, user_id) for user_id in columns[place] if user_id is not None}
