"""A file as events: what users did, whether or not it was recommended to them."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from h2n.column_names import BASKET_NAMES, EVENT_ID_NAMES, REWARD_NAMES, TIME_NAMES, TYPE_NAMES, USER_NAMES, fold
from h2n.errors import InvalidInput
from h2n.settings import EVENT_WEIGHTS
from h2n_service.files import numbers
from h2n_service.files.columns import Columns
from h2n_service.files.event_types import holds_usual_types, type_columns, type_named, usual_type
from h2n_service.files.log import LEARNED, OUTCOME_NAMES, LogColumns, detect_clock, detect_item, join_clock
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, Row, UnreadableFile, counted, shown

QUANTITY_NAMES = ("quantity qty",)
MOST_SECONDS_AHEAD = 86_400
MOST_TYPES_LISTED = 20


@dataclass(frozen=True)
class EventColumns:
    """Which column holds what. What is left out is detected."""

    item: str | None = None
    user: str | None = None
    time: str | None = None
    key: str | None = None
    basket: str | None = None
    type: str | None = None
    """The type of every row, or else the column of types."""
    type_map: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()


class EventRow(NamedTuple):
    line: int
    user_id: str
    item_id: str
    type: str
    time: float | None
    event_id: str | None
    basket_id: str | None


class EventReader(Reader):
    """Iterating streams the file as checked events and bad rows. It raises at the end if a type is not in `types`."""

    def __init__(self, columns: Columns, stated: EventColumns, types: Collection[str] = EVENT_WEIGHTS) -> None:
        super().__init__(columns)
        self._types, self._latest = types, time.time() + MOST_SECONDS_AHEAD
        for word, kind in stated.type_map.items():
            if kind not in types:
                raise UnreadableFile(f"--type-map {word}={kind}: {self._no_such_type(kind)}")
        self._type_named = lru_cache(maxsize=1024)(partial(type_named, types=types, renamed=stated.type_map))
        flags = ("item", "user", "time", "key", "basket")
        item, user, moment, key, basket = (columns.reserve(getattr(stated, name), f"--{name}") for name in flags)
        columns.ignore(stated.ignore)

        user = user or columns.detect("the user", "--user", USER_NAMES)
        if user is None:
            raise UnreadableFile(f"No column looks like the user's id. Name it with --user COLUMN. {columns.listing()}")
        self._user = user
        self.key_column = key or columns.detect("the event's id", "--key", EVENT_ID_NAMES)
        self._basket = basket or columns.detect("the basket", "--basket", BASKET_NAMES)
        self._item = item or detect_item(columns)
        self._clock = detect_clock(columns) if moment is None or fold(moment) == "date" else None
        self.time_column = moment or columns.detect("the time", "--time", TIME_NAMES)
        self._type_column, self._only_type = self._find_types(stated.type)
        self._quantity = columns.detect("the quantity", "--ignore", QUANTITY_NAMES)

        self._readers: dict[str | None, Callable[[Any], Any]] = {}
        for column, role in (
            (self._user, "the user's id"),
            (self._item, "the item's id"),
            (self.key_column, "the event's id"),
            (self._basket, "the basket's id"),
            (self._type_column, "the type of event"),
        ):
            if column:
                self._readers[column], columns.readings[column] = columns.id_reader(column), role
        if self.time_column:
            self._readers[self.time_column] = columns.time_reader(self.time_column, "the time")
        if self._quantity:
            self._readers[self._quantity] = columns.number_format(self._quantity).read
            columns.readings[self._quantity] = "the quantity: a purchase of a negative one is a return"
        columns.readings.update(dict.fromkeys(columns.free, "not used"))
        self._words: Counter[str] = Counter()

    def _find_types(self, stated: str | None) -> tuple[str | None, str]:
        """The column of types, or else the type of every row."""
        columns = self._columns
        is_column = stated and stated not in self._types and fold(stated) in map(fold, columns.table.columns)
        if is_column:
            return columns.reserve(stated, "--type"), ""
        found = type_columns(columns)
        if stated is None and found:
            return columns.choose(found, "the type of event", "--type"), ""
        if stated is None:
            self._refuse_rewards()
            columns.notes.append("No column holds types, so each row is a purchase. --type TYPE names another.")
            return None, "purchase"
        if (kind := self._type_named(stated)) is None:
            raise UnreadableFile(f"--type {stated} is not a column, and {self._no_such_type(stated)}")
        if found and holds_usual_types(columns, found[0]):
            raise UnreadableFile(
                f"--type would make every row a {kind}, but {shown(found[0])} holds types of its own. Leave out "
                f"--type, or pass --ignore {shown(found[0])}."
            )
        return None, kind

    def _refuse_rewards(self) -> None:
        """A one-star rating, or an item that was shown and not clicked, must not pass for a purchase."""
        for column in _named(self._columns, REWARD_NAMES):
            raise UnreadableFile(
                f"{shown(column)} looks like a reward, which an event does not have. Use `h2n import log`, whose rows "
                "enter users' histories too, or pass --type TYPE if every row is of that type."
            )

    def _no_such_type(self, kind: str) -> str:
        return f"{shown(kind)} is not among the bandit's types: {', '.join(self._types)}."

    def __iter__(self) -> Iterator[EventRow | BadRow]:
        self._words.clear()
        yield from self._columns.convert(self._event)
        if unknown := [(word, rows) for word, rows in self._words.most_common() if not self._type_named(word)]:
            raise UnreadableFile(self._advice(unknown))

    def _advice(self, unknown: list[tuple[str, int]]) -> str:
        listed = ", ".join(f"{shown(word)} ({counted(rows, 'row')})" for word, rows in unknown[:MOST_TYPES_LISTED])
        example, column = unknown[0][0], shown(self._type_column)
        return (
            f"Column {column} has types that the bandit has no weight for: {listed}"
            f"{' and more' if unknown[MOST_TYPES_LISTED:] else ''}. It knows {', '.join(self._types)}. Nothing was "
            f"imported. Say what each means, as in `h2n import events FILE --type-map {shown(f'{example}=view')}`, or "
            "give it a weight from -1 to 1 in the setting event_weights (PUT /bandits/NAME); a weight of 0 keeps it "
            f"without effect. If the column does not hold types of events, pass --ignore {column}."
        )

    @property
    def notes(self) -> list[str]:
        respelled = [f"{shown(word)} as {kind}" for word in self._words if (kind := self._type_named(word)) != word]
        return super().notes + ([f"Read {', '.join(respelled[:MOST_TYPES_LISTED])}."] if respelled else [])

    def _value(self, row: Row, column: str | None) -> Any:
        return None if column is None else self._columns.cell(row, column, self._readers[column])

    def _required(self, row: Row, column: str, noun: str) -> str:
        value: str | None = self._value(row, column)
        if value is None:
            raise InvalidInput(shown(column), f"the row has no {noun}")
        return value

    def _event(self, row: Row) -> EventRow:
        join_clock(row, self.time_column, self._clock)
        user_id, item_id = self._required(row, self._user, "user"), self._required(row, self._item, "item")
        moment = self._value(row, self.time_column)
        if moment is not None and moment > self._latest:
            raise InvalidInput(shown(self.time_column), "the time is more than a day ahead")
        kind = self._only_type
        if self._type_column:
            word = self._required(row, self._type_column, "type")
            self._words[word] += 1
            kind = self._type_named(word) or word
        if kind == "purchase" and (self._value(row, self._quantity) or 0) < 0:
            kind = "return"
        key, basket = self._value(row, self.key_column), self._value(row, self._basket)
        return EventRow(row.line, user_id, item_id, kind, moment, key, basket)


def events_in_log(columns: Columns, stated: LogColumns) -> EventColumns | None:
    """How to read a file given to `import log` as events. None if it has rewards, or is one kind of success."""
    if stated.reward or stated.reward_map or stated.probability or set(LEARNED) <= set(columns.table.columns):
        return None
    spoken_for = [stated.item, stated.user, stated.time, stated.key]
    with columns.set_aside([*filter(None, spoken_for), *stated.ignore, *stated.context]):
        if _named(columns, REWARD_NAMES) or not (stated.user or _named(columns, USER_NAMES)):
            return None
        found = [column for column in type_columns(columns) if _is_of_events(columns, column, stated.positives)]
    if not found:
        return None
    return EventColumns(stated.item, stated.user, stated.time, stated.key, ignore=[*stated.ignore, *stated.context])


def _is_of_events(columns: Columns, column: str, positives: bool) -> bool:
    is_refused_as_log = not positives and fold(column) in OUTCOME_NAMES.split()
    if not holds_usual_types(columns, column):
        if fold(column) in TYPE_NAMES[0].split():
            return not positives
        words = {str(value) for _, value in columns.sample[column]}
        return is_refused_as_log and not all(numbers.readings(word) or numbers.is_boolean_word(word) for word in words)
    if is_refused_as_log:
        return True
    # A file of one kind of success may have been imported as a log before, and as events it would count again.
    first = usual_type(columns.sample[column][0][1])
    cells = (value for _, value in columns.all_cells(column) if value is not None)
    return EVENT_WEIGHTS.get(first or "", 0) <= 0 or any(usual_type(value) != first for value in cells)


def _named(columns: Columns, tiers: Sequence[str]) -> list[str]:
    return [column for column in columns.free if fold(column) in " ".join(tiers).split()]
