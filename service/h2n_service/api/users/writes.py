"""What a large call of /events does with its body."""

from __future__ import annotations

from h2n_service.api.users.schemas import EventsBody, checked_events
from h2n_service.storage import staged
from h2n_service.storage.bulk_call import BulkCall
from h2n_service.storage.bulk_writes import Progress


def events(body: EventsBody, call: BulkCall) -> tuple[None, Progress]:
    rows = checked_events(body.events, call.state, call.config)
    rewards = call.state.settings.event_rewards if body.credit else {}
    columns = [*zip(*rows, strict=True), [rewards.get(row.type or "") for row in rows]]
    return None, call.begin(staged.EVENTS, columns) if rows else Progress([[0, 0, 0]], set())
