"""What a log and a file of events have in common: opening one, and finding its items and its times."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from h2n_common.roles import BASKET, ITEM, OTHER_TIME, REWARD, TIME, USER, bare, fold
from h2n_service.files.columns import NONE, Columns, Field
from h2n_service.files.dialect import Dialect
from h2n_service.files.ids import names_an_id
from h2n_service.files.kinds import CLEAR_MAJORITY, keys_within, share
from h2n_service.files.rows import Doubt, UnreadableFile, shown
from h2n_service.files.times import looks_like_time

BOOKKEEPING_NAMES = "id eventid requestid impressionid roundid sessionid orderid basketid position slot rank"
_OF_NO_ITEM = re.compile(
    "user|visit|session|device|client|customer|cookie|anon|pseudo|stream|bundle|appid|message|txn|transaction|campaign"
)
_OF_AN_ITEM = re.compile("(product|item|article)(id|name|title|number|code)?$|sku$")


def open_log(path: str | Path, dialect: Dialect | None = None, named: Iterable[str | None] = ()) -> Columns:
    """`named` are the columns that flags name, the item's first. Each may be a path such as `items[].item_id`."""
    item, *others = list(named) or [None]
    usual = [*ITEM.tiers, *USER.tiers, *REWARD.tiers, *TIME.tiers[:2], item or "item"]
    columns = Columns(path, dialect or Dialect(), usual)
    for name in filter(None, [item or _nested_item(columns), *others]):
        _reach(columns, name, with_siblings=name not in others)
    return columns


def _paths(columns: Columns) -> Iterator[str]:
    for column in columns.table.columns:
        keys, is_list = keys_within(columns.sample[column])
        yield from (f"{column}{'[]' * is_list}.{key}" for key in keys)


def _nested_item(columns: Columns) -> str | None:
    """Where no column is named like the item, a key within one may be."""
    if columns.named(*ITEM.tiers):
        return None
    paths = list(_paths(columns))
    found = next(filter(None, ([path for path in paths if bare(path) in tier.split()] for tier in ITEM.tiers)), [])
    if len({path.rpartition(".")[0] for path in found}) > 1:
        raise Doubt("Several keys could be the item's id.", [(shown(path), ["--item", path]) for path in found])
    return found[0] if found else None


def _reach(columns: Columns, path: str, with_siblings: bool) -> None:
    """Makes the path a column. Beside an item's id stand its price and its quantity."""
    while "." in path and path not in columns.sample:
        steps = [each for each in _paths(columns) if re.match(rf"{re.escape(each)}(\[\]\.|\.|$)", path)]
        if not (step := max((each for each in steps if each not in columns.sample), key=len, default=None)):
            return
        column = max((each for each in columns.table.columns if step.startswith((f"{each}.", f"{each}[]."))), key=len)
        keys, is_list = keys_within(columns.sample[column])
        if is_list and any("[]" in each for each in columns.table.columns):
            raise UnreadableFile(f"{shown(path)} is in a second list, whose objects would multiply the rows.")
        columns.unfold(column, keys if is_list or with_siblings else [step[len(column) + 1 :]], is_list)


def detect_item(columns: Columns) -> str:
    named = columns.named(*ITEM.tiers, among=columns.filled)
    if named[1:] and columns.has(" ".join(BASKET.names)) and _numbers_lines(columns, named[0]):
        raise columns.doubt(f"{shown(named[0])} may only number the lines of an order.", ITEM.flag, named)
    if column := columns.detect(ITEM, columns.sample.get):
        return column
    ids = [each for each in columns.filled if names_an_id(each) and fold(each) not in BOOKKEEPING_NAMES.split()]
    if ids := [each for each in ids if not _OF_NO_ITEM.search(fold(each))]:
        others = [each for each in columns.filled if _OF_AN_ITEM.search(fold(each))]
        return columns.choose(ids if set(ids) & set(others) else ids + others, ITEM)
    raise columns.missing(ITEM)


def _numbers_lines(columns: Columns, column: str) -> bool:
    """As `item_id` does in Magento's orders, and `Item #` in some of WooCommerce's."""
    values = list(map(str, columns.sample[column]))
    is_counted = columns.is_unique(column) or 4 * values.count("1") > len(values)
    return fold(column) in ITEM.tiers[0].split() and is_counted and all(map(str.isdigit, values))


def reserve_time(columns: Columns, stated: str | None) -> str | None:
    return NONE if columns.means_none(stated) else columns.reserve(stated, TIME.flag)


def time_field(columns: Columns, stated: str | None, among: Iterable[str] | None = None) -> Field:
    """Claims the column of times, or a `date` beside a `time` of day. `among` are those that may be in doubt."""
    if columns.means_none(stated):
        return Field(type="DOUBLE")
    has_date = fold(stated) == "date" if stated else columns.has("date")
    clocks = [each for each in columns.named("time")[:1] if has_date and share(columns.sample[each], _is_clock) > 0.5]
    columns.readings.update(dict.fromkeys(clocks, "the time of day, added to the date"))
    column = stated or _detect_time(columns, columns.filled if among is None else list(among))
    if column and clocks:
        columns.table.join(column, clocks[0])
        columns.sample[column] = columns.table.first(column, len(columns.sample[column]))
    return columns.time_field(column, TIME.noun)._replace(type="DOUBLE")


def _detect_time(columns: Columns, among: list[str]) -> str | None:
    likely = [
        each
        for each in among
        if not names_an_id(each) and share(columns.sample[each], looks_like_time) >= CLEAR_MAJORITY
    ]
    # With a hint, `Time (s)` may be a duration.
    with columns.set_aside(each for each in columns.free if fold(each) != bare(each) and each not in likely):
        column = columns.detect(TIME)
    if column := column or next(iter(columns.named(*OTHER_TIME.tiers, among=likely)), None):
        return column
    if likely:
        question = f"No column is named as the time, but {' or '.join(map(shown, likely[:8]))} may be it."
        raise columns.doubt(question, TIME.flag, likely[:8], ("none, so every row happened now", [TIME.flag, NONE]))
    return None


def _is_clock(value: object) -> bool:
    return re.match(r"\d\d?:\d\d", str(value)) is not None
