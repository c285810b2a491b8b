"""A file as a log of past interactions."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from h2n.checks import check_features, check_item
from h2n.column_names import ITEM_NAMES, PROBABILITY_NAMES, REWARD_NAMES, TIME_NAMES, USER_NAMES, fold
from h2n.errors import InvalidInput
from h2n.items import Item
from h2n_service.files import numbers
from h2n_service.files.columns import Columns, names_an_id
from h2n_service.files.event_types import holds_usual_types, type_columns
from h2n_service.files.features import Features, Vectors, feature_key, read_structure
from h2n_service.files.reader import Reader
from h2n_service.files.rows import BadRow, BadValue, Row, UnreadableFile, shown
from h2n_service.files.table import Dialect

OUTCOME_NAMES = "event eventtype eventname action type outcome interaction feedback result score"
BOOKKEEPING_NAMES = "id eventid requestid impressionid roundid sessionid orderid basketid position slot rank"

_CLOCK = re.compile(r"\d\d?:\d\d")

# The columns of `h2n export`: those that an import learns from, and those that it passes over.
LEARNED = ("key", "time", "user_id", "context", "item_id", "item", "reward", "probability", "implicit")
DESCRIPTIVE = ("round_id", "slot", "variant", "model_version", "explored", "seen", "request")
EXPORTED = (*LEARNED, *DESCRIPTIVE, "context_vector")


@dataclass(frozen=True)
class LogColumns:
    """Which column holds what. What is left out is detected. A list of columns may be one text with commas."""

    item: str | None = None
    user: str | None = None
    reward: str | None = None
    time: str | None = None
    probability: str | None = None
    key: str | None = None
    positives: bool = False
    """The log lists only successes, so no column need hold a reward."""
    reward_map: Mapping[str, float] = field(default_factory=dict)
    empty_reward: float | None = None
    context: Sequence[str] = ()
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()


class LogRow(NamedTuple):
    line: int
    user_id: str | None
    context: Any
    item_id: str
    item: Item | None
    reward: float | None
    """As the file has it. None if no column holds rewards, or if an exported item has no label yet."""
    time: float | None
    probability: float | None
    implicit: bool | None
    key: str | None
    context_vector: list[float] | None = None


def open_log(path: str | Path, dialect: Dialect | None = None, item: str | None = None) -> Columns:
    """A log or a file of events, sampled. Standard input can be opened only once, so both readers take this."""
    usual = [*ITEM_NAMES, *USER_NAMES, *REWARD_NAMES, *TIME_NAMES[:2], item or "item"]
    return Columns(path, dialect or Dialect(), usual)


class LogReader(Reader):
    """Iterating streams the file as checked interactions and bad rows."""

    def __init__(
        self, file: str | Path | Columns, stated: LogColumns | None = None, dialect: Dialect | None = None
    ) -> None:
        self._stated = stated = stated or LogColumns()
        super().__init__(columns := file if isinstance(file, Columns) else open_log(file, dialect, stated.item))
        flags = ("item", "user", "reward", "time", "probability", "key")
        item, user, reward, time, probability, key = (columns.reserve(getattr(stated, n), f"--{n}") for n in flags)
        columns.ignore(stated.ignore)
        context = columns.resolve_all(stated.context, "--context")
        self.exported = set(LEARNED) <= set(columns.table.columns)
        self._item_then: str | None = None
        self._implicit: str | None = None
        if self.exported:
            key = key or "key"
            self._claim_exported()

        self._user = user or columns.detect("the user", "--user", USER_NAMES)
        self._item = item or detect_item(columns)
        self.reward_column = reward or columns.detect("the reward", "--reward", REWARD_NAMES)
        self._clock = detect_clock(columns) if time is None or fold(time) == "date" else None
        self.time_column = time or columns.detect("the time", "--time", TIME_NAMES)
        self._probability = probability or columns.detect("the probability", "--probability", PROBABILITY_NAMES)
        self.key_column = key
        self._readers: dict[str | None, Callable[[Any], Any]] = {}
        for column, role in ((self._user, "the user's id"), (self._item, "the item's id"), (key, "the row's key")):
            if column:
                self._readers[column] = columns.id_reader(column)
                columns.readings[column] = role
        if self.time_column:
            self._readers[self.time_column] = columns.time_reader(self.time_column, "the time")
        if self._probability:
            spelling = columns.number_format(self._probability)
            self._readers[self._probability] = spelling.read
            columns.readings[self._probability] = f"the chance that the item had of being shown{spelling}"
        if self.reward_column:
            self._readers[self.reward_column] = self._reward_reader(self.reward_column)
        elif not stated.positives:
            _refuse_hidden_reward(columns, context)

        named = [column for column in columns.free if fold(column) == "contextvector" and column not in context]
        self._vector = Vectors(columns, named[0] if named else None, "the vector beside the context")
        for column in columns.free:
            if fold(column) in BOOKKEEPING_NAMES.split() and column not in context:
                columns.readings[column] = "not used: it describes the log, not the request"
        types = [] if context else [name for name in type_columns(columns) if holds_usual_types(columns, name)]
        self._context = Features(columns, "context", "context", context or None, stated.text, stated.number)
        columns.readings.update(dict.fromkeys(types, "not used: it says what happened, which no request knows"))
        self.type_keys = set(map(feature_key, types))
        """Keys of the rows' contexts that are not to be learned. They stay there, as rows are known by them."""
        if set(self._context.keys) - self.type_keys and not context:
            columns.notes.append(
                "Context helps only if /recommend gets the same keys. Use --ignore for any column that is not known "
                "before an item is chosen, such as a quantity."
            )

    def _claim_exported(self) -> None:
        readings = self._columns.readings
        self._item_then, self._implicit = "item", "implicit"
        readings["item"] = "the item's categories and features at the time"
        readings["implicit"] = "whether the row comes from a log of positives only"
        readings.update(dict.fromkeys(DESCRIPTIVE, "not used: it describes the round"), key="")

    def _reward_reader(self, column: str) -> Callable[[Any], float | None]:
        spelling = self._columns.number_format(column)
        mapping = {name.casefold(): value for name, value in self._stated.reward_map.items()}
        self._columns.readings[column] = f"the reward{', through --reward-map' if mapping else spelling}"

        def read(value: Any) -> float | None:
            if mapping and not numbers.is_missing(value):
                if (mapped := mapping.get(str(value).strip().casefold())) is None:
                    raise BadValue(f"{shown(value)} is not in --reward-map")
                return mapped
            try:
                return spelling.read(value)
            except BadValue as error:
                try:
                    return float(bool(numbers.read_boolean(value)))
                except BadValue:
                    advice = "; give words a value with --reward-map view=0,click=1" if str(value).isalpha() else ""
                    raise BadValue(f"{error}{advice}") from None

        return read

    def __iter__(self) -> Iterator[LogRow | BadRow]:
        return self._columns.convert(self._interaction)

    def _value(self, row: Row, column: str | None) -> Any:
        return None if column is None else self._columns.cell(row, column, self._readers[column])

    def _required(self, row: Row, column: str, problem: str) -> Any:
        value = self._value(row, column)
        if value is None:
            raise InvalidInput(shown(column), problem)
        return value

    def _interaction(self, row: Row) -> LogRow:
        join_clock(row, self.time_column, self._clock)
        item_id = self._required(row, self._item, "the row has no item")
        reward = self._value(row, self.reward_column)
        if reward is None and self.reward_column:
            reward = self._stated.empty_reward
            if reward is None and not self.exported:
                problem = "the row has no reward; if that means no click, pass --empty-reward 0"
                raise InvalidInput(shown(self.reward_column), problem)
        probability = self._value(row, self._probability)
        if probability is not None and not 0 < probability <= 1:
            raise InvalidInput(shown(self._probability), f"{probability} is not above 0 and at most 1")
        return LogRow(
            row.line,
            self._value(row, self._user),
            context := check_features(self._context.of(row), "context"),
            item_id,
            self._item_as_it_was(row, item_id),
            reward,
            self._value(row, self.time_column),
            probability,
            self._columns.cell(row, self._implicit, numbers.read_boolean),
            self._required(row, self.key_column, "the row has no key") if self.key_column else None,
            self._vector.of(row, context),
        )

    def _item_as_it_was(self, row: Row, item_id: str) -> Item | None:
        fields = self._columns.cell(row, self._item_then, read_structure)
        if fields is None:
            return None
        if not isinstance(fields, dict):
            raise InvalidInput("'item'", "must be an object with categories and features")
        return item_from({**fields, "id": item_id}, "item")


def item_from(fields: Mapping[str, Any], name: str) -> Item:
    """An item as a logged round holds it."""
    item = Item(fields["id"], fields.get("categories", ()), fields.get("features"), vector=fields.get("vector"))
    return check_item(item, name)


def detect_item(columns: Columns) -> str:
    if column := columns.detect("the item", "--item", ITEM_NAMES):
        return column
    ids = [column for column in columns.free if names_an_id(column) and fold(column) not in BOOKKEEPING_NAMES.split()]
    if ids:
        return columns.choose(ids, "the item", "--item")
    raise UnreadableFile(f"No column looks like the item's id. Name it with --item COLUMN. {columns.listing()}")


def _refuse_hidden_reward(columns: Columns, context: list[str]) -> None:
    """Learning every row as a success would be badly wrong if a column with an unusual name says otherwise."""
    suspects = [column for column in columns.free if column not in context and _may_be_reward(columns, column)]
    if suspects:
        raise UnreadableFile(
            f"No column is named as a reward, but {' or '.join(map(shown, suspects[:8]))} may be one. Pass --reward "
            "COLUMN, or --positives if every row is a success, such as a purchase."
        )


def _may_be_reward(columns: Columns, column: str) -> bool:
    values = {str(value) for _, value in columns.sample[column]}
    yes_or_no = len(values) == 2 and all(map(numbers.is_boolean_word, values))
    measured = bool(values) and not names_an_id(column) and all(map(numbers.readings, values))
    return yes_or_no or measured or fold(column) in OUTCOME_NAMES.split()


def detect_clock(columns: Columns) -> str | None:
    """A column with the time of day alone, beside one with the date."""
    names = {fold(column): column for column in columns.table.columns}
    if "date" not in names or names.get("time") not in columns.free:
        return None
    values = [str(value) for _, value in columns.sample[names["time"]]]
    if 2 * sum(_CLOCK.match(value) is not None for value in values) <= len(values):
        return None
    columns.readings[names["time"]] = "the time of day, added to the date"
    return names["time"]


def join_clock(row: Row, date_column: str | None, clock_column: str | None) -> None:
    if clock_column and date_column and (clock := row.values.get(clock_column)):
        row.values[date_column] = f"{row.values.get(date_column) or ''} {clock}"
