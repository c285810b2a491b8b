"""A file as events: what users did, whether or not it was recommended to them."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.settings import EVENT_WEIGHTS
from h2n_common.column_names import BASKET_NAMES, EVENT_ID_NAMES, REWARD_NAMES, TYPE_NAMES, USER_NAMES, fold
from h2n_service.files.columns import Columns
from h2n_service.files.event_types import holds_usual_types, mixed_types, sure_type_columns, type_columns, type_named
from h2n_service.files.log import LEARNED, OUTCOME_NAMES, LogColumns, Times, detect_item
from h2n_service.files.reader import Reader
from h2n_service.files.returns import CANCELLED, RETURN, Returns, is_shopifys
from h2n_service.files.rows import BadRow, Batch, UnreadableFile, counted, shown, tally
from h2n_service.files.values import Values

MOST_SECONDS_AHEAD = 86_400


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
    value: str | None = None


class EventRow(NamedTuple):
    line: int
    user_id: str
    item_id: str
    type: str
    time: float | None
    event_id: str | None
    basket_id: str | None
    value: float | None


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
        value = stated.value and columns.resolve(stated.value, "--value")
        columns.ignore(stated.ignore)

        if not (user := user or columns.detect("the user", "--user", USER_NAMES)):
            raise columns.missing("the user's id", "--user")
        self._user = columns.id_field(user, "the user's id", "the row has no user")
        self.key_column = key or columns.detect("the event's id", "--key", EVENT_ID_NAMES)
        self._key = columns.id_field(self.key_column, "the event's id")
        basket_names = ("name",) if is_shopifys(columns) else BASKET_NAMES
        basket = basket or columns.detect("the basket", "--basket", basket_names)
        self._basket = columns.id_field(basket, "the basket's id")
        self._item = columns.id_field(item or detect_item(columns), "the item's id", "the row has no item")
        self._time = Times(columns, moment)
        self.time_column = self._time.column
        self._type_column, self._only_type = self._find_types(stated.type)
        self._type = columns.id_field(self._type_column, "the type of event", "the row has no type")
        self._returns, self._values = Returns(columns), Values(columns, value, columns.free)
        columns.readings.update(dict.fromkeys(columns.free, "not used") | self._returns.readings)
        self._values.describe()
        self._words: Counter[str] = Counter()
        self._no_purchases: Counter[tuple[str, str]] = Counter()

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
        for column in self._columns.named(*REWARD_NAMES):
            raise UnreadableFile(
                f"{shown(column)} looks like a reward, which an event does not have. Use `h2n import log`, whose rows "
                "enter users' histories too, or pass --type TYPE if every row is of that type."
            )

    def _no_such_type(self, kind: str) -> str:
        return f"{shown(kind)} is not among the bandit's types: {', '.join(self._types)}."

    def __iter__(self) -> Iterator[EventRow | BadRow]:
        for batch in self.batches():
            rows = batch.rows(EventRow, self.table.unit)
            yield from (row for row in rows if isinstance(row, BadRow) or row.type)

    def batches(self) -> Iterator[Batch]:
        """The same, with a column for each field of `EventRow`. An order that never went through has no type."""
        self._words.clear()
        self._no_purchases.clear()
        yield from map(self._events, self._columns.batches())
        if unknown := {word: rows for word, rows in self._words.most_common() if not self._type_named(word)}:
            raise UnreadableFile(self._advice(unknown))

    def _advice(self, unknown: dict[str, int]) -> str:
        example, column = shown(f"{next(iter(unknown))}=view"), shown(self._type_column)
        return (
            f"Column {column} has types that the bandit has no weight for: {tally(unknown)}. It knows "
            f"{', '.join(self._types)}. Nothing was imported. Say what each means, as in --type-map {example}, or "
            "give it a weight from -1 to 1 in the setting event_weights (PUT /bandits/NAME); a weight of 0 keeps it "
            f"without effect. If the column does not hold types of events, pass --ignore {column}."
        )

    @property
    def notes(self) -> list[str]:
        respelled = [f"{shown(word)} as {kind}" for word in self._words if (kind := self._type_named(word)) != word]
        notes = [f"Read {', '.join(respelled[:20])}."] if respelled else []
        for (outcome, column), rows in self._no_purchases.items():
            what = "Left out as cancelled" if outcome == CANCELLED else "Read as returns"
            notes.append(f"{what}, by {shown(column)}: {counted(rows, 'row')}.")
        return super().notes + notes

    def _events(self, batch: Batch) -> Batch:
        fields = self._user, self._item, self._type, self._key, self._basket
        users, items, words, keys, baskets = (self._columns.read(batch, field) for field in fields)
        times, undone = self._time.of(batch), self._returns.of(batch)
        if batch.problems or any(undone) or max(filter(None, times), default=0) > self._latest:
            kinds = batch.map(self._kind, words, times, undone)
        else:
            self._words.update(filter(None, words))
            kind_of = {word: self._type_named(word) or word if word else self._only_type for word in set(words)}
            kinds = list(map(kind_of.__getitem__, words))
        values = list(map(_value, self._values.of(batch), kinds, undone))
        columns = users, items, kinds, times, keys, baskets, values
        return Batch(batch.lines, dict(zip(EventRow._fields[1:], columns, strict=True)), batch.problems)

    def _kind(self, word: str | None, moment: float | None, undone: tuple[str, str] | None) -> str | None:
        """None for an order that never went through."""
        if moment is not None and moment > self._latest:
            raise InvalidInput(shown(self.time_column), "the time is more than a day ahead")
        kind = self._only_type
        if word is not None:
            self._words[word] += 1
            kind = self._type_named(word) or word
        if kind != "purchase" or undone is None:
            return kind
        self._no_purchases[undone] += 1
        return None if undone[0] == CANCELLED else undone[0]


def _value(value: float | None, kind: str | None, undone: tuple[str, str] | None) -> float | None:
    """A purchase's negative value is a discount. A refunded order's is what was paid, which may never have counted."""
    if value is None or value >= 0:
        return None if undone and kind == RETURN else value
    return -value if kind == RETURN else None


def events_in_log(columns: Columns, stated: LogColumns) -> EventColumns | None:
    """How to read a file given to `import log` as events. None if it has rewards, or is one kind of success."""
    if stated.reward or stated.reward_map or stated.probability or set(LEARNED) <= set(columns.table.columns):
        return None
    spoken_for = [stated.item, stated.user, stated.time, stated.key]
    with columns.set_aside([*filter(None, spoken_for), *stated.ignore, *stated.context]):
        if columns.named(*REWARD_NAMES) or not (stated.user or columns.named(*USER_NAMES)):
            return None
        # A file of one kind of success may have been imported as a log before, and as events it would count again.
        sure = [] if stated.positives else sure_type_columns(columns)
        unknown = [
            column for column in columns.named(TYPE_NAMES[0], among=sure) if not holds_usual_types(columns, column)
        ]
        is_typed = unknown or columns.named(OUTCOME_NAMES, among=sure) or mixed_types(columns)
        if not (is_typed or Returns(columns).first()):
            return None
        # A `type` that is not sure to be the event's is no reason to stop a file of orders.
        unsure = set(type_columns(columns)) - set(sure_type_columns(columns))
    ignore = [*stated.ignore, *stated.context, *unsure]
    return EventColumns(stated.item, stated.user, stated.time, stated.key, ignore=ignore)
