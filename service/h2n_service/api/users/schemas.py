"""The bodies of events and users, and their checks."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel, Field

from h2n.errors import InvalidInput
from h2n.history.events import check_event_value, check_not_ahead, check_type
from h2n.schema.checks import check_id
from h2n_service import clock
from h2n_service.api.fields import Body, Id, Many, Number, Time, check_count, example, optional_id
from h2n_service.config import Config
from h2n_service.domain.bandits import BanditState
from h2n_service.domain.history import EVENT, EventRow, identity_of, serial_of
from h2n_service.domain.rounds import new_round_id


class EventBody(Body):
    user_id: Id | None = Field(None, description="Required, except with a token.")
    item_id: Id
    type: str = Field(description="One that the setting `event_weights` has, such as `view` or `purchase`.")
    time: Time | None = Field(None, description="Default: now. At most a day ahead.")
    event_id: Id | None = Field(None, description="With the user, the item and the type, it makes a retry count once.")
    basket_id: Id | None = Field(None, description="The same for all that was bought together.")
    value: Number | None = Field(None, description="What the line was worth. That of a `return` is taken back.")


class EventsBody(Body):
    model_config = example({"events": [{"user_id": "u7", "item_id": "m1", "type": "purchase"}]})

    events: Many[EventBody]
    credit: bool = Field(True, description="False for events of the past, which `event_rewards` must not credit.")


class EventsRecorded(BaseModel):
    recorded: int
    duplicates: int
    credited: int = Field(description="How many were also recorded as the reward of an open round.")


class StoredEvent(BaseModel):
    user_id: str
    item_id: str
    type: str
    time: float
    event_id: str
    basket_id: str | None
    value: float | None


class EventPage(BaseModel):
    events: list[StoredEvent]
    next_cursor: str | None


class ListedUser(BaseModel):
    id: str
    events: int = Field(description="Entries of history.")
    last_time: float


class UserPage(BaseModel):
    users: list[ListedUser]
    next_cursor: str | None


class HistoryEntry(BaseModel):
    item_id: str
    type: str | None = Field(description="Null unless it is an event.")
    source: str = Field(description="`event`, `reward` or `import`.")
    reward: float | None
    weight: float = Field(description="What it counts for under the present settings, from -1 to 1.")
    time: float
    stored_at: float
    event_id: str | None
    basket_id: str | None
    value: float | None


class User(BaseModel):
    id: str
    variant: str = Field(description="Their side of the holdout: `bandit` or `holdout`.")
    history: list[HistoryEntry] = Field(description="Newest first.")
    next_cursor: str | None


class MergeBody(Body):
    model_config = example({"from": "anon-3", "into": "u7"})

    source: Id = Field(alias="from")
    into: Id


class Merged(BaseModel):
    events: int
    rounds: int


class EraseBody(Body):
    model_config = example({"ids": ["u8"], "all_bandits": True})

    ids: Many[Id]
    all_bandits: bool = False


class UserErased(BaseModel):
    rounds: int
    rewards: int


class ErasedFromBandit(UserErased):
    events: int = Field(description="Entries of history.")


class UsersErased(BaseModel):
    bandits: dict[str, ErasedFromBandit]


def checked_events(events: Sequence[EventBody], state: BanditState, config: Config) -> list[EventRow]:
    check_count(events, "events", config)
    now, limits, weights, rows = clock.now(), config.limits, state.settings.learning.weights_by_type, []
    latest = clock.latest()
    for index, event in enumerate(events):
        at = f"events[{index}]"
        if event.user_id is None:
            raise InvalidInput(f"{at}.user_id", "is required")
        # Every event has an id, so that importing an export adds nothing.
        event_id = optional_id(event.event_id, f"{at}.event_id", limits) or new_round_id(now)
        user_id, item_id = (
            check_id(event.user_id, f"{at}.user_id", limits),
            check_id(event.item_id, f"{at}.item_id", limits),
        )
        kind = check_type(check_id(event.type, f"{at}.type", limits), f"{at}.type", weights)
        row = EventRow(
            state.id,
            user_id,
            now if event.time is None else check_not_ahead(event.time, f"{at}.time", latest),
            serial_of(EVENT, event_id, item_id, kind),
            now,
            item_id,
            kind,
            event_id=event_id,
            basket_id=optional_id(event.basket_id, f"{at}.basket_id", limits),
            identity=identity_of(user_id, item_id, kind),
            value=None if event.value is None else check_event_value(event.value, kind, f"{at}.value"),
        )
        rows.append(row)
    return rows
