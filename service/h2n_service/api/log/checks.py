"""The checks of what is imported. A column is judged whole, and cell by cell only to name a bad one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from h2n.errors import InvalidInput
from h2n.history.events import check_not_ahead, check_type
from h2n.schema.checks import Limits, check_context, check_id, check_reward
from h2n.schema.items import Item
from h2n_service import clock
from h2n_service.api.fields import check_count
from h2n_service.api.items.schemas import ItemBody, checked_item
from h2n_service.api.log import schemas
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.imports import Events, Former, Interactions

Columns = dict[str, list[Any]]

_KEY_ROOM = 16  # an exported key is a round's id and its slot


def checked_rows(rows: Sequence[schemas.LogRow], state: BanditState, config: Config) -> Interactions:
    check_count(rows, "rows", config)
    columns = {name: [getattr(row, name) for row in rows] for name in schemas.LogRow.model_fields}
    for name in ("key", "user_id", "item_id"):
        columns[name] = [None if cell is None else str(cell) for cell in columns[name]]
    return _interactions(columns, state, config.limits)


def checked_log_columns(body: schemas.LogColumns, state: BanditState, config: Config) -> Interactions:
    return _interactions(_columns(body, config), state, config.limits)


def checked_event_columns(
    body: schemas.EventColumns, state: BanditState, config: Config
) -> tuple[Events, Sequence[Former | None]]:
    columns, now = _columns(body, config), clock.now()
    former = [each and (*each, moment) for each, moment in zip(columns["former"], columns["time"], strict=True)]
    columns["time"] = [now if moment is None else moment for moment in columns["time"]]
    for name in ("user_id", "item_id", "type", "event_id", "basket_id"):
        _check_ids(columns, name, config.limits)
    _check(columns, "type", partial(check_type, weights=state.settings.learning.weights_by_type), set)
    _check(columns, "time", partial(check_not_ahead, now=clock.latest()), _extremes)
    _check_ids({"former": [part for each in columns["former"] for part in each or ()]}, "former", config.limits)
    names = "user_id", "item_id", "type", "time", "event_id", "basket_id", "value"
    return Events(*(columns[name] for name in names)), former


def _columns(body: BaseModel, config: Config) -> Columns:
    (first, cells), *others = body
    check_count(cells, first, config)
    for name, column in others:
        if column is not None and len(column) != len(cells):
            raise InvalidInput(name, f"has {len(column):,} entries, and {first} has {len(cells):,}")
    return {name: column or [None] * len(cells) for name, column in body}


def _interactions(columns: Columns, state: BanditState, limits: Limits) -> Interactions:
    _check_ids(columns, "key", replace(limits, id_length=limits.id_length + _KEY_ROOM))
    for name in ("user_id", "item_id"):
        _check_ids(columns, name, limits)
    _check(columns, "reward", partial(check_reward, reward_range=state.settings.learning.reward_range), _extremes)
    contexts = [
        None if context is None and vector is None else check_context(context, vector, f"rows[{index}].", limits)
        for index, (context, vector) in enumerate(zip(columns["context"], columns["context_vector"], strict=True))
    ]
    items = [
        body and _item(body, item_id, f"rows[{index}].item", limits)
        for index, (body, item_id) in enumerate(zip(columns["item"], columns["item_id"], strict=True))
    ]
    return Interactions(
        keys=columns["key"],
        user_ids=columns["user_id"],
        contexts=contexts,
        item_ids=columns["item_id"],
        items=items,
        rewards=columns["reward"],
        times=columns["time"],
        probabilities=columns["probability"],
        implicit=list(map(bool, columns["implicit"])),
    )


def _item(body: ItemBody, item_id: str, field: str, limits: Limits) -> Item:
    item = checked_item(body, field, limits)
    if item.id != item_id:
        raise InvalidInput(f"{field}.id", "must equal item_id")
    return item


def _check_ids(columns: Columns, name: str, limits: Limits) -> None:
    def telling(ids: list[str]) -> list[str]:
        joined = "".join(ids)
        return [min(ids, key=len), max(ids, key=len)] if joined.isascii() and "\0" not in joined else ids

    _check(columns, name, partial(check_id, limits=limits), telling)


def _extremes(numbers: list[float]) -> list[float]:
    return [min(numbers), max(numbers)]


def _check(columns: Columns, name: str, check: Callable[[Any, str], object], telling: Callable[[Any], Any]) -> None:
    """`telling` picks cells of which one is bad if any cell is."""
    filled = [cell for cell in columns[name] if cell is not None]
    try:
        for cell in telling(filled) if filled else ():
            check(cell, name)
    except InvalidInput:
        for index, cell in enumerate(columns[name]):
            if cell is not None:
                check(cell, f"rows[{index}].{name}")
        raise
