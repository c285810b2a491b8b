"""Bandits: their settings, and the state that every replica and trainer polls."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from h2n.errors import InvalidInput
from h2n.model.sizes import snapshot_bytes_bound
from h2n.training.silence import Feedback
from h2n_service import clock
from h2n_service.codec import dumps, loads
from h2n_service.config import MIB, Config
from h2n_service.domain.bandits import BanditState, Build, CatalogBase, TimeRanges
from h2n_service.domain.feeds import Feeds
from h2n_service.domain.settings import BanditSettings
from h2n_service.errors import Problem
from h2n_service.storage.models import would_forget
from h2n_service.storage.tables import ServerStart, bandits, cache_epoch, models, tasks, training
from h2n_service.storage.tasks import IS_LIVE

DEFAULT = "default"
MOST_BANDITS = 10_000
# Refuses settings and vector lengths (of the context, of items) that together give a model too large to publish.
SizeCheck = Callable[[BanditSettings, int, int], None]


_NEXT_DUE = select(func.min(tasks.c.due_at)).where(tasks.c.bandit_id == bandits.c.id)
_DERIVED = {
    "next_due": _NEXT_DUE.scalar_subquery(),
    "next_live_due": _NEXT_DUE.where(IS_LIVE).scalar_subquery(),
    "cache_epoch": select(cache_epoch.c.epoch).where(cache_epoch.c.id == 0).scalar_subquery(),
    "server_start": ServerStart(),
}
_COLUMNS = {**dict(training.c.items()), **dict(bandits.c.items())} | {n: c.label(n) for n, c in _DERIVED.items()}
_STATES = (
    select(*(_COLUMNS[name] for name in BanditState.__slots__))
    .join_from(bandits, training, training.c.bandit_id == bandits.c.id)
    .where(bandits.c.name.is_not(None))
    .order_by(bandits.c.name)
)
# This locks no row, but a read-only server refuses it. So a process that only polls also leaves a former primary.
_ON_THE_PRIMARY = ~select(cache_epoch).where(cache_epoch.c.id < 0).with_for_update(read=True).exists()
_POLL = _STATES.where(_ON_THE_PRIMARY)
_last_states: dict[int, tuple[tuple[Any, ...], BanditState]] = {}


def read_all(connection: Connection) -> list[BanditState]:
    states = [_state(row) for row in connection.execute(_POLL).all()]
    clock.note_past(min((state.pruned_at for state in states), default=0.0))
    return states


def read(connection: Connection, bandit_id: int, lock: bool = False) -> BanditState:
    """The lock orders a bandit's catalogue writes, changes of settings and pins."""
    query = _STATES.where(bandits.c.id == bandit_id)
    row = connection.execute(query.with_for_update(of=bandits) if lock else query).first()
    if row is None:
        raise Problem("unknown_bandit", "The bandit has just been deleted.", "bandit")
    return _state(row)


def find(connection: Connection, name: str) -> int | None:
    bandit_id: int | None = connection.scalar(select(bandits.c.id).where(bandits.c.name == name))
    return bandit_id


def ensure(connection: Connection, name: str) -> int:
    bandit_id = find(connection, name)
    if bandit_id is None:
        if (connection.scalar(select(func.count()).where(bandits.c.name.is_not(None))) or 0) >= MOST_BANDITS:
            raise InvalidInput("name", f"would be one too many: a database holds at most {MOST_BANDITS:,} bandits")
        bandit_id = secrets.randbits(47)
        counts = ("context_length", "item_length", "item_count", "catalog_version", "catalog_floor")
        values = {"id": bandit_id, "name": name, "created_at": clock.now(), "excluded": b"[]", "rebuilds_requested": 0}
        values["settings"] = dumps(BanditSettings().to_dict())
        connection.execute(insert(bandits), values | dict.fromkeys(counts, 0))
        zeros = {column.name: 0 for column in training.c if not column.nullable}
        connection.execute(insert(training), zeros | {"bandit_id": bandit_id, "pruned_at": values["created_at"]})
    return bandit_id


def configure(
    connection: Connection, name: str, changes: dict[str, Any], check_size: SizeCheck, force: bool = False
) -> BanditState:
    """Creates the bandit if need be."""
    created = find(connection, name) is None
    state, changes = read(connection, ensure(connection, name), lock=True), dict(changes)
    given = changes.pop("vector_lengths", None) or {}
    settings = BanditSettings.from_dict(state.settings.to_dict() | changes)
    lengths = given.get("context") or state.context_length, given.get("item") or state.item_length
    check_size(settings, *lengths)
    rebuild = _outdates_model(state, *lengths) or (
        not created and settings.learning.needs_new_network(state.settings.learning)
    )
    if rebuild and not force:
        _refuse_to_forget(connection, state, "Repeat the call with ?force=true")
    change(
        connection,
        state.id,
        settings=dumps(settings.to_dict()),
        context_length=lengths[0],
        item_length=lengths[1],
        item_length_is_tentative=state.item_length_is_tentative and not given.get("item"),
        rebuilds_requested=state.rebuilds_requested + rebuild,
    )
    return read(connection, state.id)


def fix_lengths(
    connection: Connection, bandit_id: int, context: int, item: int, check_size: SizeCheck, is_inline: bool = False
) -> BanditState:
    """Fixes the vector lengths that are still open. The caller checks its vectors against the state returned.

    What inline candidates have fixed is still open to the catalogue.
    """
    state = read(connection, bandit_id, lock=True)
    fixed = state.item_length if is_inline or not item else state.fixed_item_length
    is_tentative = state.item_length_is_tentative if fixed or not item else is_inline
    lengths = state.context_length or context, fixed or item
    if (*lengths, is_tentative) == (state.context_length, state.item_length, state.item_length_is_tentative):
        return state
    check_size(state.settings, *lengths)
    change(
        connection,
        bandit_id,
        context_length=lengths[0],
        item_length=lengths[1],
        item_length_is_tentative=is_tentative,
        rebuilds_requested=state.rebuilds_requested + _outdates_model(state, *lengths),
    )
    return read(connection, bandit_id)


def pin(connection: Connection, bandit_id: int, version: int | None) -> None:
    """The newest version stays as it is now. An earlier one is as it was when it was published."""
    state = read(connection, bandit_id, lock=True)  # pruning takes it too, so the version cannot vanish meanwhile
    stored = select(models.c.created_at).where(models.c.bandit_id == bandit_id, models.c.version == version)
    if (moment := connection.scalar(stored)) is None and version is not None:
        raise unknown_model(version)
    if version != state.pinned_version:
        change(
            connection,
            bandit_id,
            pinned_version=version,
            pinned_at=clock.now() if version == state.model_version else moment,
        )


def request_rebuild(connection: Connection, bandit_id: int, excluded: TimeRanges | None, force: bool) -> TimeRanges:
    state = read(connection, bandit_id, lock=True)
    excluded = state.excluded if excluded is None else excluded
    for index, (since, until) in enumerate(excluded):
        if since >= until:
            raise InvalidInput(f"exclude[{index}]", "must have `since` before `until`")
    if not force:
        _refuse_to_forget(connection, state, 'Send "force": true')
    change(connection, bandit_id, rebuilds_requested=state.rebuilds_requested + 1, excluded=dumps(excluded))
    return excluded


def delete(connection: Connection, bandit_id: int) -> None:
    """Frees the name and fences the trainer at once. The rows are swept away later, a few at a time."""
    change(connection, bandit_id, name=None, deleted_at=clock.now())
    connection.execute(training.delete().where(training.c.bandit_id == bandit_id))


def change(connection: Connection, bandit_id: int, **values: object) -> None:
    connection.execute(update(bandits).where(bandits.c.id == bandit_id).values(values))


def unknown_model(version: int) -> Problem:
    return Problem("unknown_model", f"Version {version} is not stored. GET /models lists those that are.", "version")


def _outdates_model(state: BanditState, context_length: int, item_length: int) -> bool:
    return state.context_length not in (0, context_length) or state.item_length not in (0, item_length)


def _refuse_to_forget(connection: Connection, state: BanditState, remedy: str) -> None:
    if would_forget(connection, state):
        cause = f"{state.forgotten:,} labels that the model has learned are past retention, and few are left in the log"
        raise Problem(
            "would_forget", f"A new model would know much less: {cause}. {remedy} to rebuild anyway.", "force"
        )


def _state(row: Row[Any]) -> BanditState:
    """Most rows are the same at each poll, so each bandit's last is kept."""
    if (last := _last_states.get(row.id)) is None or last[0] != tuple(row):
        if len(_last_states) > 2 * MOST_BANDITS:  # many of them were deleted
            _last_states.clear()
        last = _last_states[row.id] = tuple(row), _decoded(row)
    return last[1]


def _decoded(row: Row[Any]) -> BanditState:
    values = row._asdict()
    values["excluded"] = [(since, until) for since, until in loads(values["excluded"])]
    values["settings"] = _settings(values["settings"])
    values["last_build"] = Build(**loads(values["last_build"] or b"{}"))
    values["catalog_base"] = CatalogBase(**loads(values["catalog_base"] or b"{}"))
    values["feeds"] = Feeds.from_dict(loads(values["feeds"])) if values["feeds"] else Feeds()
    values["feedback"] = Feedback(*loads(values["feedback"] or b"[]"))
    return BanditState(**values)


@lru_cache(maxsize=4096)
def _settings(stored: bytes) -> BanditSettings:
    return BanditSettings.from_dict(loads(stored))


def size_check(config: Config) -> SizeCheck:
    def check(settings: BanditSettings, context_length: int, item_length: int) -> None:
        size, limit = snapshot_bytes_bound(settings.learning, context_length, item_length), config.max_model_bytes
        if size > limit:
            problem = f"gives a model of up to {size / MIB:,.0f} MiB, and H2N_MAX_MODEL_BYTES allows {limit / MIB:,.0f}"
            raise InvalidInput("advanced", f"{problem}; use a diagonal covariance, or a smaller network or vectors")

    return check
