"""Recording and exporting events, and reading, merging and erasing users."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from h2n.schema.checks import check_id, check_text
from h2n_service.api import bulk
from h2n_service.api.access import pages
from h2n_service.api.access.callers import Caller
from h2n_service.api.fields import checked_ids
from h2n_service.api.gate import HotRoute
from h2n_service.api.parsing import ParsedRoute, Unread, read_document, unread
from h2n_service.api.problems import documented
from h2n_service.api.shared import Cursor, NamedBandit, PageSize, Search, ThisCaller, ThisReplica, json_response
from h2n_service.api.users import schemas, writes
from h2n_service.codec import decode_cursor, encode_cursor
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.feed import Entry
from h2n_service.domain.feedback import RECORDED
from h2n_service.domain.history import EVENT, IMPORT, NO_USER, EventCall, EventRow, Recorded, Weighing
from h2n_service.domain.rounds import BANDIT, HOLDOUT
from h2n_service.errors import Problem
from h2n_service.serving.replica import Replica
from h2n_service.serving.served import ServedBandit
from h2n_service.storage import bandits, history

router = APIRouter(tags=["Events and users"], responses=documented("unknown_bandit"), route_class=ParsedRoute)

_MOST_SHARING_EVENTS = 100  # a larger call would hold up the event loop, and the others in its commit
Events = Annotated[Unread, unread(schemas.EventsBody), Body()]


@router.post("/events", response_model=schemas.EventsRecorded, responses=documented("unknown_bandit", "rate_limited"))
async def record_events(body: Events, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller) -> dict[str, int]:
    """Record what users did, all or nothing. It counts from their next request on, and for all within moments."""
    if caller.token:  # which may send only a few, and under rules that are checked there
        fields = schemas.EventsBody.model_validate(read_document(body.data, replica.config))
        return await _record_few(fields, replica, bandit, caller)
    _, pieces = await bulk.write(replica, bandit.state.id, writes.events, body)
    await replica.adopt_events()
    return _counted(Recorded(*map(sum, zip(*pieces, strict=True))), bandit)


async def _record_few(
    body: schemas.EventsBody, replica: Replica, bandit: ServedBandit, caller: Caller
) -> dict[str, int]:
    """In a commit that other calls share."""
    state, token = bandit.state, caller.token
    if token:
        pages.spend(caller, replica, "events", len(body.events), pages.MOST_EVENTS)
        for index, event in enumerate(body.events):
            pages.check_event(event, token.user_id, index)
            event.user_id = token.user_id
    elif any(event.type not in state.settings.learning.weights_by_type for event in body.events):
        state = await replica.read_state(state.name)  # the type may just have been added on another replica
    rewards = {} if not body.credit else pages.rewards_of(state.settings) if token else state.settings.event_rewards
    rows = schemas.checked_events(body.events, state, replica.config)
    if token and token.is_visitor:
        rows = pages.mute_excess(rows, caller.address, replica, bandit)
    counts = await replica.journal.add_events(state, EventCall(rows, rewards))
    if bandit.live and not counts.duplicates:
        bandit.live.hear([Entry.of(row) for row in rows if not row.muted])
    return _counted(counts, bandit)


def _are_many(body: bytes) -> bool:
    """Each event opens an object, so this is known without parsing."""
    return len(body) > bulk.LARGE_BYTES or body.count(b"{") > 1 + _MOST_SHARING_EVENTS


def _counted(counts: Recorded, bandit: ServedBandit) -> dict[str, int]:
    for status, count in counts._asdict().items():
        bandit.events(status).inc(count)
    bandit.rewards[RECORDED].inc(counts.credited)
    return counts._asdict()


@router.get("/events", response_model=schemas.EventPage)
async def list_events(
    replica: ThisReplica, bandit: NamedBandit, cursor: Cursor = None, limit: PageSize = 100
) -> Response:
    """Page through the events, by user and then time. A page may be short or empty and still have a next one."""
    after = decode_cursor(cursor, str, float, int) if cursor else None
    rows = await replica.sql.read(history.read_page, bandit.state, after, limit)
    fields = list(schemas.StoredEvent.model_fields)
    events = [{name: getattr(row, name) for name in fields} for row in rows if row.source == EVENT]
    return json_response(
        {"events": events, "next_cursor": encode_cursor(*rows[-1][1:4]) if len(rows) == limit else None}
    )


@router.get("/users", response_model=schemas.UserPage)
async def list_users(
    replica: ThisReplica, bandit: NamedBandit, cursor: Cursor = None, limit: PageSize = 100, search: Search = ""
) -> Response:
    """Page through the users who have a history, by id. With `search`, only those whose id starts with it."""
    after = decode_cursor(cursor, str)[0] if cursor else NO_USER
    rows = await replica.sql.read(history.read_users, bandit.state, check_text(search, "search"), after, limit + 1)
    listed = [dict(zip(schemas.ListedUser.model_fields, row, strict=True)) for row in rows[:limit]]
    return json_response({"users": listed, "next_cursor": encode_cursor(rows[-2][0]) if len(rows) > limit else None})


@router.get("/users/{id:text}", response_model=schemas.User, responses=documented("unknown_bandit", "unknown_user"))
async def get_user(
    id: str, replica: ThisReplica, bandit: NamedBandit, cursor: Cursor = None, limit: PageSize = 100
) -> Response:
    """Read a user's history, newest first, and their side of the holdout."""
    state, before = bandit.state, decode_cursor(cursor, float, int) if cursor else None
    rows = await replica.sql.read(history.read_user_page, state, check_text(id, "id"), before, limit + 1)
    if not rows and not before:
        raise Problem("unknown_user", f"The user {id!r} has no history in this bandit.", "id")
    weighing = Weighing.of(state)
    user = {"id": id, "variant": HOLDOUT if state.holds_out(id) else BANDIT}
    next_cursor = encode_cursor(*rows[-2][2:4]) if len(rows) > limit else None
    return json_response(
        user | {"history": [_entry(row, weighing) for row in rows[:limit]], "next_cursor": next_cursor}
    )


@router.post("/users/merge")
async def merge_users(body: schemas.MergeBody, replica: ThisReplica, bandit: NamedBandit) -> schemas.Merged:
    """At sign-in: the first id's history and rounds become the second's. It is safe to repeat."""
    limits = replica.config.limits
    source, target = check_id(body.source, "from", limits), check_id(body.into, "into", limits)
    moved = await replica.merge_users(bandit.state.id, source, target)
    return schemas.Merged(events=moved["events"], rounds=moved["rounds"])


@router.post("/users/delete")
async def erase_users(
    body: schemas.EraseBody, replica: ThisReplica, bandit: NamedBandit, caller: ThisCaller
) -> schemas.UsersErased:
    """Erase users, and the ids that were merged into them, from this bandit or from all that your key opens."""
    ids = checked_ids(body.ids, "ids", replica.config)
    states = await replica.sql.read(bandits.read_all) if body.all_bandits else [bandit.state]
    return schemas.UsersErased(bandits=await _erase(replica, [each for each in states if caller.opens(each.name)], ids))


@router.delete("/users/{id:text}")
async def erase_user(id: str, replica: ThisReplica, bandit: NamedBandit) -> schemas.UserErased:
    """Erase a user's history, rounds and rewards. Their next answer is a stranger's."""
    return (await _erase(replica, [bandit.state], [check_text(id, "id")]))[bandit.state.name]


async def _erase(
    replica: Replica, states: Sequence[BanditState], ids: Sequence[str]
) -> dict[str, schemas.ErasedFromBandit]:
    await replica.on_every_worker(replica.store_what_has_arrived)
    erased = await replica.bulk.erase([state.id for state in states], ids)
    await replica.on_every_worker(replica.adopt_events)
    return {
        state.name: schemas.ErasedFromBandit(
            rounds=counts["rounds"], rewards=counts["rewards"], events=counts["events"]
        )
        for state, counts in zip(states, erased, strict=True)
    }


def _entry(row: EventRow, weighing: Weighing) -> dict[str, Any]:
    weight = weighing.weight(row.type, row.reward, row.source == IMPORT)
    return {name: weight if name == "weight" else getattr(row, name) for name in schemas.HistoryEntry.model_fields}


HOT_ROUTES = {"/events": HotRoute(schemas.EventsBody, _record_few, _are_many)}
