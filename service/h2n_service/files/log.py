"""A file as a log of past interactions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from h2n.errors import InvalidInput
from h2n.schema.checks import check_features, check_item
from h2n.schema.items import Item
from h2n_common.roles import ITEM, PROBABILITY, REWARD, TIME, USER, fold
from h2n_service.files import numbers
from h2n_service.files.columns import Columns, Field
from h2n_service.files.dialect import Dialect
from h2n_service.files.event_types import mixed_types, sure_type_columns
from h2n_service.files.features import Features, Vectors
from h2n_service.files.ids import names_an_id
from h2n_service.files.interactions import BOOKKEEPING_NAMES, detect_item, open_log, reserve_time, time_field
from h2n_service.files.kinds import Kinds, key_of, read_structure
from h2n_service.files.orders import Undoing
from h2n_service.files.reader import Advance, Reader
from h2n_service.files.rows import BadRow, BadValue, Batch, UnreadableFile, shown

OUTCOME_NAMES = "event eventtype eventname action type outcome interaction feedback result score"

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

    @property
    def named(self) -> list[str | None]:
        return [self.item, self.user, self.reward, self.time, self.probability, self.key]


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


class LogReader(Reader):
    def __init__(
        self, file: str | Path | Columns, stated: LogColumns | None = None, dialect: Dialect | None = None
    ) -> None:
        self._stated = stated = stated or LogColumns()
        super().__init__(columns := file if isinstance(file, Columns) else open_log(file, dialect, stated.named))
        flags = ("item", "user", "reward", "probability", "key")
        item, user, reward, probability, key = (columns.reserve(getattr(stated, n), f"--{n}") for n in flags)
        time = reserve_time(columns, stated.time)
        columns.ignore(stated.ignore)
        context = columns.resolve_all(stated.context, "--context")
        self.exported = set(LEARNED) <= set(columns.table.columns)
        self._item_then = self._implicit = Field()
        if self.exported:
            key = key or "key"
            columns.readings.update(dict.fromkeys((*DESCRIPTIVE, "key"), "not used: it describes the round"))
            self._item_then = columns.field("item", "the item's categories and features at the time", read_structure)
            self._implicit = columns.field("implicit", "whether the row is of a log of positives", numbers.read_boolean)

        self._item = columns.id_field(item or detect_item(columns), ITEM.noun, "the row has no item")
        # From here on a name with a hint stays context, since a row's key depends on which columns are.
        columns.name_of = fold
        self._user = columns.id_field(user or columns.detect(USER), USER.noun)
        self._key = columns.id_field(key, "the row's key", "the row has no key")
        self.reward_column = reward or columns.detect(REWARD)
        self._reward = self._reward_field(self.reward_column) if self.reward_column else Field(type="DOUBLE")
        self._time = time_field(columns, time, [each for each in columns.filled if each not in context])
        self.key_column, self.time_column = key, self._time.column
        self.is_time_in_key = bool(time) or fold(self.time_column or "time") in TIME.names
        """If not, earlier releases took its column for context. It stays in the key as that."""
        unlearned = {} if self.is_time_in_key else {(name := self.time_column or ""): columns.readings.pop(name)}
        probability = probability or columns.detect(PROBABILITY)
        self._probability = self._probability_field(probability) if probability else Field(type="DOUBLE")
        if not self.reward_column:
            with columns.set_aside([*context, *unlearned]):
                _refuse_failures(columns, stated.positives)

        named = [column for column in columns.named("contextvector") if column not in context]
        self._vector = Vectors(columns, named[0] if named else None, "the vector beside the context")
        for column in set(columns.named(BOOKKEEPING_NAMES)) - set(context):
            columns.readings[column] = "not used: it describes the log, not the request"
        types = [] if context else sure_type_columns(columns)
        self._context = Features(columns, Kinds(columns, stated.text, stated.number), "context", "context", context)
        unlearned |= dict.fromkeys(types, "not used: it says what happened, which no request knows")
        columns.readings.update(unlearned)
        self.unlearned_keys = set(map(key_of, unlearned))
        """Keys of the rows' contexts that are not to be learned. They stay there, as rows are known by them."""
        if set(self._context.fields) - self.unlearned_keys and not context:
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
        reading = f"the reward{', through --reward-map' if mapping else spelling}"
        found = self._columns.field(column, reading, read, if_empty)._replace(type="DOUBLE")
        return found if mapping else self._columns.number_field(found)

    def _probability_field(self, column: str) -> Field:
        spelling = self._columns.number_format(column)

        def read(value: Any) -> float | None:
            if (chance := spelling.read(value)) is not None and not 0 < chance <= 1:
                raise BadValue(f"{chance} is not above 0 and at most 1")
            return chance

        return self._columns.field(column, f"the chance that the item had of being shown{spelling}", read)._replace(
            type="DOUBLE"
        )

    def load(self, advance: Advance = lambda _: None) -> None:
        """Makes the table `rows` of the good ones. Their `details` are JSON: the context, its vector and the item."""
        fields = {"item_id": self._item, "stated": self._reward, "probability": self._probability}
        fields |= {"user_id": self._user, "implicit": self._implicit._replace(type="BOOLEAN"), "key": self._key}
        self.db.run(f"CREATE TABLE judged AS {self._columns.cast(fields | {'time': self._time})}")
        self.db.run("INSERT INTO bad SELECT line, problem FROM judged WHERE problem NOT NULL")
        self.db.run("DELETE FROM cells WHERE rowid IN (SELECT n FROM judged WHERE problem NOT NULL)")
        self.db.run("CREATE TABLE details (n BIGINT, details TEXT, known_by TEXT)")
        chosen = [*self._context.columns, *filter(None, [self._vector.column, self._item_then.column])]
        if chosen:
            self.db.append("details", self._converted(self._details, advance, chosen))
        joined = f"judged {'' if chosen else 'LEFT '}JOIN details USING (n) WHERE problem IS NULL"
        query = f"SELECT * EXCLUDE (stated, problem), coalesce(stated, ?::DOUBLE) reward FROM {joined}"
        self.db.run(f"CREATE TABLE rows AS {query}", self._stated.empty_reward if self.reward_column else None)
        self.db.run("DROP TABLE judged; DROP TABLE details")

    def _details(self, batch: Batch) -> list[tuple[int, str, str] | None]:
        contexts = batch.map(lambda context: context and check_features(context, "context"), self._context.of(batch))
        items = batch.map(_item_as_it_was, self._columns.read(batch, self._item_then))
        found = batch.numbers, contexts, self._vector.of(batch, contexts), items
        return batch.map(lambda n, *details: (n, json.dumps(details), _as_in_key(details[0])), *found)

    def __iter__(self) -> Iterator[LogRow | BadRow]:
        self.load()
        yield from self.db.bad_rows()
        query = "SELECT line, user_id, item_id, details, reward, time, probability, implicit, key FROM rows ORDER BY n"
        for line, user_id, item_id, details, reward, time, probability, implicit, key in self.db.rows(query):
            context, vector, fields = json.loads(details) if details else (None, None, None)
            item = fields and Item(
                item_id, tuple(fields["categories"]), fields.get("features"), vector=fields.get("vector")
            )
            yield LogRow(line, user_id, context, item_id, item, reward, time, probability, implicit, key, vector)


def _as_in_key(context: Any) -> str:
    """Servers store a hash of it, so it must never change."""
    if isinstance(context, dict):
        context = sorted(([fold(key), value] for key, value in context.items()), key=lambda pair: pair[0])
    return json.dumps(_with_floats(context), sort_keys=True)


def _with_floats(value: Any) -> Any:
    """1 and 1.0 must hash alike."""
    if isinstance(value, list):
        return [_with_floats(member) for member in value]
    if isinstance(value, dict):
        return {key: _with_floats(member) for key, member in value.items()}
    return float(value) if type(value) is int else value


def _item_as_it_was(fields: Any) -> dict[str, Any] | None:
    if not isinstance(fields, dict | None):
        raise InvalidInput("'item'", "must be an object with categories and features")
    if fields is None:
        return None
    item = item_from({**fields, "id": "any"}, "item")
    return {name: value for name in ("categories", "features", "vector") if (value := getattr(item, name)) is not None}


def item_from(fields: Mapping[str, Any], name: str) -> Item:
    """An item as a logged round holds it."""
    optional = {key: fields.get(key) for key in ("features", "vector", "attributes")}
    return check_item(Item(fields["id"], fields.get("categories", ()), **optional), name)


def _refuse_failures(columns: Columns, positives: bool) -> None:
    """Learning every row as a success would be badly wrong if a column says otherwise."""
    if not positives and (suspects := [column for column in columns.free if _may_be_reward(columns, column)]):
        question = (
            f"No column is named as a reward, but {' or '.join(map(shown, suspects[:8]))} may be one. Pass --reward "
            "COLUMN, or --positives if every row is a success, such as a purchase."
        )
        raise columns.doubt(question, REWARD.flag, suspects[:8], ("none, as every row is a success", ["--positives"]))
    if found := mixed_types(columns) or Undoing(columns).first():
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
