"""A file as events: what users did, whether or not it was recommended to them."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.settings import EVENT_WEIGHTS
from h2n_common import roles
from h2n_common.roles import BASKET, EMAIL, REWARD, TIME, TYPE, USER, VISITOR, fold
from h2n_service.files import event_types
from h2n_service.files.columns import Columns, Read
from h2n_service.files.event_types import SKIPPED, holds_usual_types, sure_type_columns, type_columns, type_named
from h2n_service.files.interactions import detect_item, reserve_time, time_field
from h2n_service.files.log import LEARNED, OUTCOME_NAMES, LogColumns
from h2n_service.files.orders import LEFT_OUT, RETURN, Undoing, Values, is_shopifys
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, BadValue, Doubt, UnreadableFile, counted, shown, tally

MOST_SECONDS_AHEAD = 86_400
GUEST_PREFIX = "guest-"
_UNKNOWN = "(unknown) "  # before a word that is no type. It stops the import only if one of its rows is good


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
    skip_types: Sequence[str] = ()

    @property
    def named(self) -> list[str | None]:
        return [self.item, self.user, self.time, self.key, self.basket, self.type, self.value]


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
    def __init__(self, columns: Columns, stated: EventColumns, types: Collection[str] = EVENT_WEIGHTS) -> None:
        super().__init__(columns)
        self._types = types
        self._named_type: str | None = None
        for word, kind in stated.type_map.items():
            if kind not in types:
                raise UnreadableFile(f"--type-map {word}={kind}: {self._no_such_type(kind)}")
        renamed = {**stated.type_map, **dict.fromkeys(stated.skip_types, SKIPPED)}
        self._type_named = partial(type_named, types=types, renamed=renamed)
        flags = ("item", "user", "key", "basket")
        item, user, key, basket = (columns.reserve(getattr(stated, name), f"--{name}") for name in flags)
        moment, value = reserve_time(columns, stated.time), stated.value and columns.resolve(stated.value, "--value")
        columns.ignore(stated.ignore)

        if is_shopifys(columns):
            columns.readings.update(dict.fromkeys(columns.named("deviceid"), "not used: it is a shop's till"))
        self._user = columns.id_field(user or self._detect_user(), USER.noun)
        self.key_column = key or columns.detect(roles.EVENT_ID)
        basket = basket or columns.detect(BASKET._replace(tiers=("name",)) if is_shopifys(columns) else BASKET)
        item = item or detect_item(columns)
        visitor = next(iter(columns.named(*VISITOR.tiers, among=columns.filled)), None)
        self._fields = {
            "stated_user": self._user,
            "visitor": columns.id_field(visitor, "the user's id, where the row has no other"),
            # Most events of a tracker, such as a page's view, have no item within them.
            "item_id": columns.id_field(item, roles.ITEM.noun, None if "." in item else "the row has no item"),
            "event_id": columns.id_field(self.key_column, roles.EVENT_ID.noun),
            "basket_id": columns.id_field(basket, BASKET.noun),
            "time": time_field(columns, moment),
        }
        self.time_column = self._fields["time"].column
        self._undoing, self._values = Undoing(columns, renamed), Values(columns, value)
        is_of_orders = bool(basket or self._undoing.fields)
        self._type_column, self._only_type = self._find_types(stated.type, is_of_orders)
        titles = columns.named("lineitemname", *roles.TITLE.tiers, *roles.DESCRIPTION.tiers, among=columns.filled)
        # A bare name is as likely the customer's.
        self.title_column = next((each for each in titles if fold(each) != "name"), None)
        columns.readings.update(dict.fromkeys(columns.free, "not used") | self._undoing.readings)
        self._values.describe()
        self._words = columns.id_field(self._type_column, TYPE.noun, "the row has no type")

    def _detect_user(self) -> str:
        columns = self._columns
        with columns.set_aside(each for each in columns.free if not columns.sample[each]):
            found = columns.detect(USER) or columns.detect(EMAIL) or columns.detect(VISITOR)
        if found and columns.named(*EMAIL.tiers, among=[found]):
            columns.notes.append(
                f"{shown(found)} is personal data, and H2N will store it as the user's id. Your calls must name users "
                "by it too. To store another id, pass --user COLUMN."
            )
        if not (found := found or columns.detect(USER)):
            raise columns.missing(USER)
        return found

    def _find_types(self, stated: str | None, is_of_orders: bool) -> tuple[str | None, str]:
        """The column of types, or else the type of every row."""
        columns = self._columns
        if stated and stated not in self._types and fold(stated) in map(fold, columns.table.columns):
            return columns.reserve(stated, TYPE.flag), ""
        found = type_columns(columns)
        if stated is None and found:
            return columns.choose(found, TYPE), ""
        if stated is None:
            self._refuse_to_guess(is_of_orders)
            self._undoing.refuse_unknown_statuses()
            names = (self._fields[name].column or "" for name in ("item_id", "time"))
            self._named_type = None if is_of_orders else event_types.type_in_names(names)
            only = self._named_type or "purchase"
            columns.notes.append(f"No column holds types, so each row is a {only}. --type TYPE names another.")
            return None, only
        if (kind := self._type_named(stated)) in (None, SKIPPED):
            raise UnreadableFile(f"--type {stated} is not a column, and {self._no_such_type(stated)}")
        if found and holds_usual_types(columns, found[0]):
            raise UnreadableFile(
                f"--type would make every row a {kind}, but {shown(found[0])} holds types of its own. Leave out "
                f"--type, or pass --ignore {shown(found[0])}."
            )
        return None, kind or ""

    def _refuse_to_guess(self, is_of_orders: bool) -> None:
        """A view, a one-star rating, or an item that was shown and not clicked, must not pass for a purchase."""
        for column in self._columns.named(*REWARD.tiers):
            raise UnreadableFile(
                f"{shown(column)} looks like a reward, which an event does not have. Use `h2n import log`, whose rows "
                "enter users' histories too, or pass --type TYPE if every row is of that type."
            )
        with self._columns.set_aside(self._undoing.readings):
            possible = event_types.possible_type_columns(self._columns, is_of_orders)
        if possible:
            alike = ((f"none, and every row is a {kind}", [TYPE.flag, kind]) for kind in ("purchase", "view"))
            raise self._columns.doubt("No column is named as the type of event.", TYPE.flag, possible[:8], *alike)

    def _no_such_type(self, kind: str) -> str:
        return f"{shown(kind)} is not among the bandit's types: {', '.join(self._types)}."

    @property
    def former(self) -> dict[str, str]:
        """SQL for a row's user, type and time, where a release that found fewer columns read them otherwise."""
        found = {}
        if self.db.one("SELECT count(*) FROM (FROM rows WHERE user_id != stated_user LIMIT 1)"):
            found["user_id"] = "stated_user"
        if self._named_type or (self._type_column and fold(self._type_column) not in TYPE.names):
            found["type"] = "if(type = 'return', type, 'purchase')"
        if self.time_column and fold(self.time_column) not in TIME.names:
            found["time"] = "NULL::DOUBLE"
        return found

    def load(self) -> None:
        """Makes the table `rows` of the good ones."""
        columns, db, (undone, undone_by) = self._columns, self.db, self._undoing.sql()
        kinds = self._words._replace(read=self._kind_reader(), plain=None)
        cast = columns.cast(self._fields | {"kind": kinds} | self._undoing.fields | self._values.fields)
        # WooCommerce calls every guest 0.
        is_guest = (
            "stated_user = '0' AND basket_id NOT NULL" if "customer" in fold(self._user.column or "") else "false"
        )
        db.run(
            f"""CREATE TABLE judged AS SELECT n, line, stated_user, item_id, event_id, basket_id, time,
                coalesce(if({is_guest}, NULL, stated_user), visitor, '{GUEST_PREFIX}' || basket_id[:250]) user_id,
                coalesce(kind, $1) stated_type,
                if(stated_type = 'purchase', {undone}, NULL) undone, if(undone NOT NULL, {undone_by}, NULL) undone_by,
                coalesce(undone, stated_type) AS type, {Values.SQL} amount,
                -- A negative purchase is a discount. A refunded order's value may never have counted.
                if(amount < 0, if(type = 'return', -amount, NULL), if(undone IS NULL, amount, NULL)) AS value,
                type IN ('{SKIPPED}', '{LEFT_OUT}') OR (item_id IS NULL AND problem IS NULL) is_left_out,
                coalesce(problem, if(user_id IS NULL, $2, NULL), if(time > $3, $4, NULL)) cause
            FROM ({cast})""",
            self._only_type,
            f"{shown(self._user.column)}: the row has no user",
            time.time() + MOST_SECONDS_AHEAD,
            f"{shown(self.time_column)}: the time is more than a day ahead",
        )
        db.run("INSERT INTO bad SELECT line, cause FROM judged WHERE cause NOT NULL AND NOT is_left_out")
        db.run("CREATE VIEW rows AS FROM judged WHERE cause IS NULL AND NOT is_left_out")
        self._note_what_changed()

    def _kind_reader(self) -> Read:
        words, notes = Counter[str](), self._columns.notes
        for cell, rows, _ in self.table.distinct(self._type_column) if self._type_column else ():
            with suppress(BadValue, InvalidInput):
                words[self._words.read(cell)] += rows
        kinds = {word: self._type_named(word) for word in words if word}
        if respelled := [
            f"{shown(word)} as {kind}" for word, kind in kinds.items() if kind not in (word, None, SKIPPED)
        ]:
            notes.append(f"Read {', '.join(respelled[:20])}.")
        if skipped := {word: words[word] for word, kind in kinds.items() if kind == SKIPPED}:
            notes.append(f"Left out by their type: {tally(skipped)}.")
        return lambda cell: (word := self._words.read(cell)) and (kinds[word] or _UNKNOWN + word)

    def _note_what_changed(self) -> None:
        db, notes = self.db, self._columns.notes
        query = f"SELECT type, count(*) FROM rows WHERE starts_with(type, '{_UNKNOWN}') GROUP BY 1 ORDER BY 2 DESC, 1"
        if unknown := {kind.removeprefix(_UNKNOWN): rows for kind, rows in db.run(query)}:
            raise self._doubt_about(unknown)
        for outcome, name, rows in db.run(
            "SELECT undone, undone_by, count(*) FROM judged WHERE undone NOT NULL GROUP BY ALL"
        ):
            what = "Read as returns" if outcome == RETURN else "Left out as cancelled"
            notes.append(f"{what}, by {shown(self._undoing.fields[name].column)}: {counted(rows, 'row')}.")
        if rows := db.one(f"SELECT count(*) FROM judged WHERE item_id IS NULL AND is_left_out AND type != '{SKIPPED}'"):
            notes.append(f"Left out, as they name no item: {counted(rows, 'row')}.")
        if rows := db.one("SELECT count(*) FROM rows WHERE user_id IS DISTINCT FROM stated_user"):
            notes.append(f"Of guests, whose every visit or order counts as a user of its own: {counted(rows, 'row')}.")

    def _doubt_about(self, unknown: dict[str, int]) -> Doubt:
        word, column = next(iter(unknown)), shown(self._type_column)
        question = (
            f"Column {column} has types that the bandit has no weight for: {tally(unknown)}. Say what each means "
            "with --type-map, leave it out with --skip-types, or give it a weight from -1 to 1 in the setting "
            f"event_weights (PUT /bandits/NAME). If the column does not hold types of events, pass --ignore {column}."
        )
        mapped = [(f"{shown(word)} is a {kind}", ["--type-map", f"{word}={kind}"]) for kind in self._types]
        return Doubt(question, [*mapped, (f"leave {shown(word)} out", ["--skip-types", word])])

    def __iter__(self) -> Iterator[EventRow | BadRow]:
        self.load()
        yield from self.db.bad_rows()
        yield from map(EventRow._make, self.db.rows(f"SELECT {', '.join(EventRow._fields)} FROM rows ORDER BY n"))


def events_in_log(columns: Columns, stated: LogColumns) -> EventColumns | None:
    """How to read a file given to `import log` as events. None if it has rewards, or is one kind of success."""
    if stated.reward or stated.reward_map or stated.probability or set(LEARNED) <= set(columns.table.columns):
        return None
    spoken_for = [stated.item, stated.user, stated.time, stated.key]
    with columns.set_aside([*filter(None, spoken_for), *stated.ignore, *stated.context]):
        if columns.named(*REWARD.tiers) or not (stated.user or columns.named(*USER.tiers)):
            return None
        # A file of one kind of success may have been imported as a log before, and as events it would count again.
        sure = [] if stated.positives else sure_type_columns(columns)
        unknown = [
            column for column in columns.named(TYPE.tiers[0], among=sure) if not holds_usual_types(columns, column)
        ]
        is_typed = unknown or columns.named(OUTCOME_NAMES, among=sure) or event_types.mixed_types(columns)
        if not (is_typed or Undoing(columns).first()):
            return None
        # A `type` that is not sure to be the event's is no reason to stop a file of orders.
        unsure = set(type_columns(columns)) - set(sure_type_columns(columns))
    ignore = [*stated.ignore, *stated.context, *unsure]
    return EventColumns(stated.item, stated.user, stated.time, stated.key, ignore=ignore)
