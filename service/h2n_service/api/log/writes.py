"""What the routes that import the past do with their bodies. Each returns how many rows it was sent."""

from __future__ import annotations

from h2n_service.api.log import checks, schemas
from h2n_service.storage import imports, staged
from h2n_service.storage.bulk_call import BulkCall
from h2n_service.storage.bulk_writes import Progress


def rows(body: schemas.LogBody, call: BulkCall) -> tuple[int, Progress]:
    return len(body.rows), call.begin_log(checks.checked_rows(body.rows, call.state, call.config))


def log_columns(body: schemas.LogColumns, call: BulkCall) -> tuple[int, Progress]:
    return len(body.key), call.begin_log(checks.checked_log_columns(body, call.state, call.config))


def event_columns(body: schemas.EventColumns, call: BulkCall) -> tuple[int, Progress]:
    events, former = checks.checked_event_columns(body, call.state, call.config)
    if any(former):
        events = call.database.read(imports.without_stored, call.state.id, events, former)
    return len(body.user_id), call.begin(staged.PAST_EVENTS, events) if events.user_ids else Progress([], set())
