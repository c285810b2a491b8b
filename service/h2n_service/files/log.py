"""A file as a log of past interactions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import check_features, check_item
from h2n.schema.items import Item
from h2n_common.column_names import ITEM_NAMES, PROBABILITY_NAMES, REWARD_NAMES, TIME_NAMES, USER_NAMES, fold
from h2n_service.files import numbers
from h2n_service.files.columns import Columns, Field
from h2n_service.files.dialect import Dialect
from h2n_service.files.event_types import mixed_types, sure_type_columns
from h2n_service.files.features import Features, Vectors
from h2n_service.files.ids import names_an_id
from h2n_service.files.kinds import Kinds, key_of, read_structure, share
from h2n_service.files.reader import Reader
from h2n_service.files.returns import Returns
from h2n_service.files.rows import BadRow, BadValue, Batch, UnreadableFile, shown

OUTCOME_NAMES = "event eventtype eventname action type outcome interaction feedback result score"
BOOKKEEPING_NAMES = "id eventid requestid impressionid roundid sessionid orderid basketid position slot rank"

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
        self._item_then = self._implicit = Field()
        if self.exported:
            key = key or "key"
            columns.readings.update(dict.fromkeys((*DESCRIPTIVE, "key"), "not used: it describes the round"))
            self._item_then = columns.field("item", "the item's categories and features at the time", read_structure)
            self._implicit = columns.field("implicit", "whether the row is of a log of positives", numbers.read_boolean)

        self._user = columns.id_field(user or columns.detect("the user", "--user", USER_NAMES), "the user's id")
        self._item = columns.id_field(item or detect_item(columns), "the item's id", "the row has no item")
        self._key = columns.id_field(key, "the row's key", "the row has no key")
        self.reward_column = reward or columns.detect("the reward", "--reward", REWARD_NAMES)
        self._reward = self._reward_field(self.reward_column) if self.reward_column else Field()
        self._time = Times(columns, time)
        self.key_column, self.time_column = key, self._time.column
        probability = probability or columns.detect("the probability", "--probability", PROBABILITY_NAMES)
        self._probability = self._probability_field(probability) if probability else Field()
        if not self.reward_column:
            with columns.set_aside(context):
                _refuse_failures(columns, stated.positives)

        named = [column for column in columns.named("contextvector") if column not in context]
        self._vector = Vectors(columns, named[0] if named else None, "the vector beside the context")
        for column in set(columns.named(BOOKKEEPING_NAMES)) - set(context):
            columns.readings[column] = "not used: it describes the log, not the request"
        types = [] if context else sure_type_columns(columns)
        self._context = Features(columns, Kinds(columns, stated.text, stated.number), "context", "context", context)
        columns.readings.update(dict.fromkeys(types, "not used: it says what happened, which no request knows"))
        self.type_keys = set(map(key_of, types))
        """Keys of the rows' contexts that are not to be learned. They stay there, as rows are known by them."""
        if set(self._context.fields) - self.type_keys and not context:
            columns.notes.append(
                "Context helps only if /recommend gets the same keys. Use --ignore for any column that is not known "
                "before an item is chosen, such as a quantity."
            )

    def _reward_field(self, column: str) -> Field:
        spelling = self._columns.number_format(column)
        mapping = {name.casefold(): value for name, value in self._stated.reward_map.items()}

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

        may_be_empty = self.exported or self._stated.empty_reward is not None
        if_empty = None if may_be_empty else "the row has no reward; if that means no click, pass --empty-reward 0"
        return self._columns.field(
            column, f"the reward{', through --reward-map' if mapping else spelling}", read, if_empty
        )

    def _probability_field(self, column: str) -> Field:
        spelling = self._columns.number_format(column)

        def read(value: Any) -> float | None:
            if (chance := spelling.read(value)) is not None and not 0 < chance <= 1:
                raise BadValue(f"{chance} is not above 0 and at most 1")
            return chance

        return self._columns.field(column, f"the chance that the item had of being shown{spelling}", read)

    def __iter__(self) -> Iterator[LogRow | BadRow]:
        return (row for batch in self.batches() for row in batch.rows(LogRow, self.table.unit))

    def batches(self) -> Iterator[Batch]:
        """The same, with a column for each field of `LogRow`."""
        return map(self._interactions, self._columns.batches())

    def _interactions(self, batch: Batch) -> Batch:
        fields = self._item, self._reward, self._probability, self._user, self._item_then, self._implicit, self._key
        ids, rewards, chances, users, items, implicit, keys = (self._columns.read(batch, field) for field in fields)
        if self.reward_column and (empty := self._stated.empty_reward) is not None:
            rewards = [empty if reward is None else reward for reward in rewards]
        if any(contexts := self._context.of(batch)):
            contexts = batch.map(lambda context: context and check_features(context, "context"), contexts)
        items = batch.map(_item_as_it_was, items, ids) if self.exported else items
        times, vectors = self._time.of(batch), self._vector.of(batch, contexts)
        columns = users, contexts, ids, items, rewards, times, chances, implicit, keys, vectors
        return Batch(batch.lines, dict(zip(LogRow._fields[1:], columns, strict=True)), batch.problems)


class Times:
    """Claims the column of times, or a `date` beside a `time` of day."""

    def __init__(self, columns: Columns, stated: str | None) -> None:
        self._columns, self._clock = columns, None
        has_date = fold(stated) == "date" if stated else columns.named("date", among=columns.table.columns)
        for clock in columns.named("time")[:1] if has_date else ():
            if share(columns.sample[clock], lambda value: re.match(r"\d\d?:\d\d", str(value))) > 0.5:
                self._clock, columns.readings[clock] = clock, "the time of day, added to the date"
        self.column = stated or columns.detect("the time", "--time", TIME_NAMES)
        self._field = columns.time_field(self.column, "the time")

    def of(self, batch: Batch) -> list[float | None]:
        if self._clock and self.column:
            pairs = zip(batch.cells[self.column], batch.cells[self._clock], strict=True)
            joined = [f"{day or ''} {clock}" if clock else day for day, clock in pairs]
            batch = Batch(batch.lines, {self.column: joined}, batch.problems)
        return self._columns.read(batch, self._field)


def _item_as_it_was(fields: Any, item_id: str) -> Item | None:
    if not isinstance(fields, dict | None):
        raise InvalidInput("'item'", "must be an object with categories and features")
    return None if fields is None else item_from({**fields, "id": item_id}, "item")


def item_from(fields: Mapping[str, Any], name: str) -> Item:
    """An item as a logged round holds it."""
    optional = {key: fields.get(key) for key in ("features", "vector", "attributes")}
    return check_item(Item(fields["id"], fields.get("categories", ()), **optional), name)


def detect_item(columns: Columns) -> str:
    if column := columns.detect("the item", "--item", ITEM_NAMES):
        return column
    if ids := [
        column for column in columns.free if names_an_id(column) and fold(column) not in BOOKKEEPING_NAMES.split()
    ]:
        return columns.choose(ids, "the item", "--item")
    raise columns.missing("the item's id", "--item")


def _refuse_failures(columns: Columns, positives: bool) -> None:
    """Learning every row as a success would be badly wrong if a column says otherwise."""
    if not positives and (suspects := [column for column in columns.free if _may_be_reward(columns, column)]):
        raise UnreadableFile(
            f"No column is named as a reward, but {' or '.join(map(shown, suspects[:8]))} may be one. Pass --reward "
            "COLUMN, or --positives if every row is a success, such as a purchase."
        )
    if found := mixed_types(columns) or Returns(columns).first():
        column, value = map(shown, found)
        raise UnreadableFile(
            f"Not every row is a success of one kind: column {column} has values such as {value}. Use `h2n import "
            f"events` with --user COLUMN, or --reward {column} with --reward-map, or --ignore {column}."
        )


def _may_be_reward(columns: Columns, column: str) -> bool:
    values = set(map(str, columns.sample[column]))
    yes_or_no = len(values) == 2 and all(map(numbers.is_boolean_word, values))
    measured = bool(values) and not names_an_id(column) and all(map(numbers.readings, values))
    return yes_or_no or measured or fold(column) in OUTCOME_NAMES.split()
