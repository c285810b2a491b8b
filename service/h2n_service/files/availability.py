"""Whether an item may be recommended: is it listed, and can it be bought?"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from h2n_common.roles import ACTIVE, STOCK, TITLE, bare, fold
from h2n_service.files import numbers
from h2n_service.files.columns import NONE, Columns, Field
from h2n_service.files.kinds import share
from h2n_service.files.rows import BadValue, Batch, Doubt, shown, tally

Verdict = str | None
"""Empty for yes, the reason for no, and None where the file does not say."""


# The names of columns, without a leading `is` or `product`.
_CERTAIN = "availability stockstatus inventorystatus stockavailability visibilityincatalog catalogvisibility"
_STATUS = "status state poststatus itemstatus listingstatus publishstatus publicationstatus visibility"
_ON = (
    "enabled published publishedononlinestore visible online live listed public purchasable sellable forsale "
    "allowpurchases availablefororder"
)
_OFF = "hidden hide disabled inactive invisible deleted removed archived draft private unpublished discontinued"
_IN_STOCK = "instock available availableforsale"
_SOLD_OUT = "outofstock soldout unavailable"
_GONE_SINCE = "deletedat archivedat"
# With these values, a shop sells an item whatever its count says. An empty text stands for an empty cell.
_SELLS_ANYWAY = {
    "variantinventorypolicy inventorypolicy continuesellingwhenoutofstock": ("continue", "true", "yes"),
    "backordersallowed allowbackorders backorders": ("1", "yes", "true", "notify"),
    "variantinventorytracker inventorytracker inventorymanagement": ("",),
    "managestock trackinventory": ("0", "no", "false", "none"),
}

# Signs that a column which H2N does not know by name is about availability.
_TELLING_WORDS = "visible hidden draft publish instock outofstock soldout discontinued disabled inactive archived"
_TELLING_NAME = re.compile(
    "^(?!.*(manage|track)).*(^a[ck]ti[vf]|enabled|visib|publi|avail|stock|hidden|disabled|discont)"
)

LISTED, UNLISTED, STOCKED, ORDERABLE, SOLD_OUT = "listed", "unlisted", "stocked", "orderable", "sold out"
_WORDS = {
    word: meaning
    for meaning, words in {
        LISTED: f"active publish catalog search catalogsearch approved aktiv {_ON}",
        UNLISTED: "notvisible notvisibleindividually notpublished notactive notforsale unlisted delisted offline trash "
        f"trashed pending future scheduled paused suspended expired retired endoflife inaktiv entwurf {_OFF}",
        STOCKED: "limitedavailability limitedstock lowstock instoreonly onlineonly auflager lieferbar enstock "
        f"disponible {_IN_STOCK}",
        ORDERABLE: "preorder presale backorder onbackorder backordered madetoorder buildtoorder",
        SOLD_OUT: "oos nostock notinstock notavailable temporarilyunavailable temporarilyoutofstock comingsoon "
        f"ausverkauft nichtlieferbar épuisé agotado {_SOLD_OUT}",
    }.items()
    for word in words.split()
}
_MOST_DISTINCT_VALUES = 1000
_ANSWERS = ("may", "yes"), ("may not", "no")


@dataclass(frozen=True)
class _Signal:
    """A column of words or flags."""

    name: str
    stated: Mapping[str, bool]
    is_named_by_flag: bool = False
    is_count: bool = False  # then only the words among its numbers speak

    def meaning(self, value: Any) -> str | None:
        if self.name == "visibility" and value in ("none", "both"):  # PrestaShop's
            return LISTED if value == "both" else UNLISTED
        if numbers.is_missing(value):
            return LISTED if self.name in _GONE_SINCE.split() else None
        text = str(value).strip().casefold()
        is_of_stock = re.search("stock|avail(?!ablefororder)|soldout|inventory", self.name) is not None
        yes, no = (STOCKED, SOLD_OUT) if is_of_stock else (LISTED, UNLISTED)
        if text in self.stated:
            return yes if self.stated[text] else no
        # schema.org's words come as addresses.
        if meaning := _WORDS.get(fold(text.rpartition("schema.org/")[2])):
            return meaning
        if self.is_count:
            return None
        if self.name in _GONE_SINCE.split():
            return no if re.search("[1-9]|true", text) else yes
        if self.name in f"{_OFF} {_SOLD_OUT}".split():
            yes, no = no, yes
        # WooCommerce's draft is -1 and its pending 2, and Magento's offline is 2.
        if text in ("-1", "-1.0") or (self.name in ("published", "online") and text in ("2", "2.0")):
            return no
        if is_of_stock and (count := numbers.NumberFormat().read_if_number(value)) is not None:
            return yes if count > 0 else no
        # Systems differ on what a status of 0 means.
        if self.is_named_by_flag or self.name not in _STATUS.split() or text not in ("0", "0.0", "n", "f", "t"):
            return yes if numbers.read_boolean(value) else no
        raise BadValue


class Availability:
    """Every column that speaks of it must agree. With `only`, those columns alone decide."""

    def __init__(
        self, columns: Columns, only: list[str] | None, among: Sequence[str], stated: Mapping[str, bool]
    ) -> None:
        self._columns, self._count = columns, Field()
        stated = {word.casefold(): is_active for word, is_active in stated.items()}
        self._among = among = among if only is None else []
        self._signals: dict[str, _Signal] = {}
        for active in filter(None, [columns.detect(ACTIVE)] if only is None else only):
            self._signals[active] = _Signal("stock" if bare(active) in STOCK.names else _bare(active), stated, True)
            columns.readings[active] = "whether the item is active; an empty cell keeps what is stored"
        names = " ".join([_CERTAIN, _STATUS, _ON, _OFF, _IN_STOCK, _SOLD_OUT, _GONE_SINCE]).split()
        found = {column: _Signal(_bare(column), stated) for column in among if _bare(column) in names}
        for column in columns.named(*STOCK.tiers, among=among)[:1]:
            if (
                share(
                    columns.sample[column], lambda value: fold(str(value)) in _WORDS or numbers.is_boolean_word(value)
                )
                > 0.5
            ):
                found[column] = _Signal("stock", stated)
            elif (count := self._count_field(column)).column:
                self._count, self._signals[column] = count, _Signal("stock", stated, is_count=True)
        self._signals |= {
            name: signal for name, signal in found.items() if self._speaks(name, signal, self._values(name))
        }
        if all(signal.is_count for signal in self._signals.values()):
            self._refuse_to_pass_over([each for each in among if each not in found and bare(each) not in STOCK.names])

    def _values(self, column: str) -> Counter[str]:
        found = Counter[str]()
        for value, rows, _ in islice(self._columns.table.distinct(column), _MOST_DISTINCT_VALUES):
            found[str(value)] += rows * (
                not numbers.is_missing(value) or (value, _bare(column)) == ("none", "visibility")
            )
        return +found

    def _refuse_to_pass_over(self, among: list[str]) -> None:
        """Under a header in another language, any flag that is mostly on may be what keeps an item off the shelves."""
        columns, flag = self._columns, _Signal("", {}, is_named_by_flag=True)
        values = {
            each: self._values(each) for each in among if all(_is_known(flag, v) for v in columns.sample[each][:50])
        }
        values = {each: own for each, own in values.items() if own and all(_is_known(flag, value) for value in own)}
        off = {
            each: sum(rows for value, rows in own.items() if flag.meaning(value) in (UNLISTED, SOLD_OUT))
            for each, own in values.items()
        }
        has_words = {each for each, own in values.items() if set(map(fold, own)) & set(_TELLING_WORDS.split())}
        is_foreign = (
            has_words
            or not "".join(among).isascii()
            or (columns.table.delimiter == ";" and not columns.has(" ".join(TITLE.names)))
        )
        is_telling = {
            each: each in has_words or "-1" in own or _TELLING_NAME.search(bare(each)) for each, own in values.items()
        }
        likely = [
            each
            for each in values
            if off[each] and (is_telling[each] or (is_foreign and 2 * off[each] < values[each].total()))
        ]
        if likely:
            question = (
                f"{' or '.join(map(shown, likely))} may say whether an item can be recommended. "
                "Name all that do with --active COLUMNS, or pass --active none."
            )
            doubt = columns.doubt(question, ACTIVE.flag, [*likely, *self._signals], ("none", [ACTIVE.flag, NONE]))
            doubt.takes_several = True
            raise doubt

    def _speaks(self, column: str, signal: _Signal, values: Counter[str]) -> bool:
        """A usual name may hold something else, such as the year in which a book was published."""
        unknown = {value: rows for value, rows in values.items() if not _is_known(signal, value)}
        if not unknown:
            return bool(values)
        is_status = signal.name in _STATUS.split() and signal.name != "state"
        are_codes = is_status and len(values) > 1 and all(len(value) <= 2 for value in values)
        example = shown(",".join(f"{value}=no" for value in list(unknown)[:2]))
        remedy = f"Say whether each may be recommended, with yes or no, as in --active-map {example}"
        if len(unknown) < len(values) or signal.name in _CERTAIN.split() or are_codes:
            word = next(iter(unknown))
            raise Doubt(
                f"Column {shown(column)} seems to say whether an item is available, but these values are unclear: "
                f"{tally(unknown)}. {remedy}, or pass --text {shown(column)} if the column says "
                "no such thing.",
                [
                    (f"{shown(word)} {says} be recommended", ["--active-map", f"{word}={answer}"])
                    for says, answer in _ANSWERS
                ],
            )
        if is_status:
            self._columns.notes.append(
                f"{shown(column)} makes no item inactive, as it has no known word: {tally(unknown, 5)}. {remedy}."
            )
        return False

    def _count_field(self, column: str) -> Field:
        read = self._columns.lenient_numbers(column)
        if read and any((read(value) or 0) > 0 for value in self._columns.all_values(column)):
            return Field(column, read)
        if read and 0 in map(read, self._columns.sample[column]):
            self._columns.notes.append(
                f"{shown(column)} is never above 0, so stock seems not to be tracked. If all is sold out, pass "
                f"--active {shown(column)}."
            )
        return Field()

    def describe(self) -> None:
        for column, signal in self._signals.items():
            if not (signal.is_named_by_flag or signal.is_count):
                self._columns.also(column, "whether the item is active")
        if self._count.column:
            self._columns.also(self._count.column, "at 0 the item is inactive")

    def of(self, batch: Batch) -> list[tuple[Verdict, Verdict]]:
        """For each row, whether the item is listed and whether it can be bought."""
        said: list[dict[str, str]] = [{} for _ in batch.lines]
        for column, signal in self._signals.items():
            known: dict[str, str | None] = {}
            for position, cell in enumerate(batch.cells[column]):
                try:
                    if (text := str(cell)) not in known:
                        known[text] = signal.meaning(cell)
                    if meaning := known[text]:
                        said[position].setdefault(meaning, f"{shown(column)} is {shown(cell)}")
                except BadValue:
                    problem = f"{shown(cell)} is not true or false; say which with --active-map {shown(f'{cell}=no')}"
                    batch.problems.setdefault(position, f"{shown(column)}: {problem}")
        return [
            (row.get(UNLISTED, "" if LISTED in row else None), _can_be_bought(row, by_count))
            for row, by_count in zip(said, self._by_count(batch), strict=True)
        ]

    def _by_count(self, batch: Batch) -> Sequence[Verdict]:
        if not (column := self._count.column):
            return [None] * len(batch.lines)
        counts = map(self._count.read, batch.cells[column])
        verdicts = [None if count is None else f"{shown(column)} is 0 or less" * (count <= 0) for count in counts]
        for names, values in _SELLS_ANYWAY.items():
            for other in self._columns.named(names, among=self._among):
                cells = ("" if cell is None else str(cell).casefold() for cell in batch.cells[other])
                verdicts = ["" if no and cell in values else no for no, cell in zip(verdicts, cells, strict=True)]
        return verdicts


def _can_be_bought(said: Mapping[str, str], by_count: Verdict) -> Verdict:
    """A word outranks a count, since the shop wrote it knowing the count."""
    if ORDERABLE in said:
        return ""
    return said.get(SOLD_OUT, "" if STOCKED in said else by_count)


def _bare(column: str) -> str:
    return bare(column).removeprefix("product").removeprefix("is")


def _is_known(signal: _Signal, value: str) -> bool:
    try:
        signal.meaning(value)
    except BadValue:
        return False
    return True
