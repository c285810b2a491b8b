"""What an export of orders says beside who bought what: each line's value, returns, and cancellations."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from h2n.history.events import LARGEST_VALUE
from h2n_common.roles import AMOUNT, CANCELLED, ORDER_STATUS, QUANTITY, RETURNED, UNIT_PRICE, VALUE, fold
from h2n_service.files.columns import Columns, Field, Read
from h2n_service.files.event_types import SKIPPED
from h2n_service.files.numbers import is_missing
from h2n_service.files.rows import Doubt, shown, tally

RETURN, LEFT_OUT = "return", "cancelled"

_UNSOLD = (
    "cancelled canceled voided failed declined incomplete trash draft checkoutdraft paymenterror expired abandoned"
)
_STATUSES = {
    **dict.fromkeys(["return", "returned", "refund", "refunded"], RETURN),
    **dict.fromkeys(_UNSOLD.split(), LEFT_OUT),
}
_SOLD = re.compile(
    "paid|complete|process|pending|ship|deliver|fulfil|await|hold|authori|accept|confirm|partial|open|new|success|"
    "placed|ordered|sent|dispatch|invoiced|approved|captured|transit|ready|received|done|^ok$|active"
)
_MOST_STATUSES = 100
# Accounts also write a negative number as (1) or 1-.
_NEGATIVE = re.compile(r"(?=.*[1-9])([$€£¥]? ?[-−].*|\(.*\)|[\d.,]+-)")
_UNSIGNED = "regexp_full_match({0}, '[0-9][0-9.,]*')", "NULL"


def is_shopifys(columns: Columns) -> bool:
    """Its orders have their number under `Name`, and their status on the first line alone."""
    return columns.has("name") and columns.has("lineitemsku")


class Undoing:
    """The columns that make a purchase a return, or leave it out. It looks at the free ones, and claims none."""

    def __init__(self, columns: Columns, stated: Mapping[str, str] | None = None) -> None:
        """`stated` has the types that the user gave to words."""
        self._columns, self._status_columns = columns, columns.named(*ORDER_STATUS.tiers)
        outcomes = {RETURN: RETURN, SKIPPED: LEFT_OUT}
        self._statuses = _STATUSES | {_word(word): outcomes.get(kind) for word, kind in (stated or {}).items()}
        # Beside a quantity, a negative amount is a discount.
        signed = columns.named(*QUANTITY.tiers) or columns.named(*AMOUNT.tiers)
        # The first has the say. An order that was cancelled and refunded must take back its stored purchase.
        readers: dict[str, Read] = {
            **dict.fromkeys(self._status_columns, self._by_status),
            **dict.fromkeys(columns.named(*RETURNED.tiers), _by_flag),
            **dict.fromkeys(signed[:1], _by_sign),
            **dict.fromkeys(columns.named(*CANCELLED.tiers), _by_cancellation),
        }
        self.readings = {column: _READINGS.get(read, _OF_STATUS) for column, read in readers.items()}
        self.fields = {
            f"undone_{place}": Field(column, read, plain=_UNSIGNED if read is _by_sign else None, is_lenient=True)
            for place, (column, read) in enumerate(readers.items())
        }

    def _by_status(self, cell: object) -> str | None:
        return self._statuses.get(_word(cell))

    def refuse_unknown_statuses(self) -> None:
        for column in self._status_columns:
            found = islice(self._columns.table.distinct(column), _MOST_STATUSES)
            words = {str(cell): rows for cell, rows, _ in found if _word(cell).isalpha() and not is_missing(cell)}
            unknown = (word for word in words if _word(word) not in self._statuses and not _SOLD.search(_word(word)))
            if (word := next(unknown, None)) is not None:
                choices = [(f"it is a {kind}", ["--type-map", f"{word}={kind}"]) for kind in ("purchase", RETURN)]
                choices += [("leave it out", ["--skip-types", word]), ("no status matters", ["--ignore", column])]
                raise Doubt(f"{shown(column)} has {tally(words)}. Is a row that is {shown(word)} a sale?", choices)

    def first(self) -> tuple[str, Any] | None:
        """The column and the value of a row that is no purchase, anywhere in the file."""
        cells = (
            (each, value) for each in self.fields.values() for value in self._columns.all_values(each.column or "")
        )
        return next(((each.column or "", value) for each, value in cells if each.read(value)), None)

    def sql(self) -> tuple[str, str]:
        """For what a row is in place of a purchase, and the key of the field that says so."""
        of_order = "max({}) OVER (PARTITION BY basket_id)" if is_shopifys(self._columns) else "{}"
        said = {name: name if field.read is _by_sign else of_order.format(name) for name, field in self.fields.items()}
        names = (f"if({value} NOT NULL, '{name}', NULL)" for name, value in said.items())
        return (
            f"coalesce({', '.join([*said.values(), 'NULL::TEXT'])})",
            f"coalesce({', '.join([*names, 'NULL::TEXT'])})",
        )


class Values:
    """A column that says so, or else a price times a quantity. A cell that is no number gives no value."""

    SQL = f"if(abs(worth * coalesce(times, 1)) <= {LARGEST_VALUE}, round(worth * coalesce(times, 1), 6), NULL)"

    def __init__(self, columns: Columns, stated: str | None) -> None:
        self._columns, among = columns, columns.filled
        value, price, quantity = (columns.named(*role.tiers, among=among)[:1] for role in (VALUE, UNIT_PRICE, QUANTITY))
        # Beside a list of items, the row's own value is that of them all.
        value = [each for each in value if "[]" in each or not any("[]" in other for other in columns.table.columns)]
        chosen = [stated] if stated else value or (price and price + quantity)
        self._factors = [
            columns.number_field(Field(each, read, is_lenient=True))
            for each in chosen
            if (read := columns.lenient_numbers(each))
        ]
        self._factors *= len(self._factors) == len(chosen)
        self.fields = dict(zip(("worth", "times"), [*self._factors, *[Field(type="DOUBLE")] * 2], strict=False))
        # In an export of order lines these are as often the whole order's, on each of its lines.
        for doubtful in () if chosen else columns.named("amount total", among=among)[:1]:
            columns.notes.append(f"If {shown(doubtful)} is each line's own value, pass --value {shown(doubtful)}.")

    def describe(self) -> None:
        for field in self._factors:
            self._columns.also(field.column or "", "a factor of the value" if self._factors[1:] else "the value")


def _by_sign(cell: object) -> str | None:
    return RETURN if _NEGATIVE.fullmatch(str(cell)) else None


def _by_flag(cell: object) -> str | None:
    return RETURN if str(cell).casefold() in ("true", "yes", "y", "t", "1", "1.0") else None


def _word(status: object) -> str:
    return fold(str(status).removeprefix("wc-"))


def _by_cancellation(cell: object) -> str | None:
    """A flag, or a time. MySQL's time for never is all zeros."""
    return LEFT_OUT if not is_missing(cell) and (_by_flag(cell) or re.search("[1-9]", str(cell))) else None


_OF_STATUS = "a refunded purchase is a return, and a cancelled one is left out"
_READINGS: dict[Read, str] = {
    _by_sign: "a purchase with a negative quantity or amount is a return",
    _by_flag: "whether a purchase is a return",
    _by_cancellation: "a purchase that was cancelled is left out",
}
