"""The rows of an order export that are no purchase: returns, and orders that never went through."""

import re
from functools import lru_cache
from typing import Any

from h2n_common.column_names import QUANTITY_NAMES, fold
from h2n_service.files.columns import Columns
from h2n_service.files.rows import Batch

RETURN, CANCELLED = "return", "cancelled"

_AMOUNT_NAMES = "amount total linetotal revenue sales netsales salesvalue"
_FLAG_NAMES = "returned isreturn isreturned refunded isrefund isrefunded"
_STATUS_NAMES = "status orderstatus itemstatus linestatus financialstatus paymentstatus"
_STATUSES = {
    **dict.fromkeys(["return", "returned", "refund", "refunded"], RETURN),
    **dict.fromkeys(["cancelled", "canceled", "voided", "failed"], CANCELLED),
}
# Accounts also write a negative number as (1) or 1-.
_NEGATIVE = re.compile(r"(?=.*[1-9])([$€£¥]? ?[-−].*|\(.*\)|[\d.,]+-)")


def is_shopifys(columns: Columns) -> bool:
    """Its orders have their number under `Name`, and their status on the first line alone."""
    return len(columns.named("name lineitemsku", among=columns.table.columns)) == 2


class Returns:
    """Looks at the free columns, and claims none."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        # Beside a quantity, a negative amount is a discount.
        signed = columns.named(*QUANTITY_NAMES) or columns.named(_AMOUNT_NAMES)
        self._readers = {
            **dict.fromkeys(signed[:1], _by_sign),
            **dict.fromkeys(columns.named(_FLAG_NAMES), _by_flag),
            **dict.fromkeys(columns.named(_STATUS_NAMES), _by_status),
        }
        self.readings = {column: _READINGS[read] for column, read in self._readers.items()}
        self._statuses: dict[str, Any] = dict.fromkeys(columns.named(_STATUS_NAMES) if is_shopifys(columns) else ())

    def first(self) -> tuple[str, Any] | None:
        """The column and the value of a row that is no purchase, anywhere in the file."""
        cells = ((column, value) for column in self._readers for value in self._columns.all_values(column))
        return next((cell for cell in cells if self._readers[cell[0]](str(cell[1]))), None)

    def of(self, batch: Batch) -> list[tuple[str, str] | None]:
        """For each row that is no purchase, what it is and the column that says so."""
        found: list[tuple[str, str] | None] = [None] * len(batch.lines)
        for column, read in self._readers.items():
            for position, cell in enumerate(batch.cells[column]):
                if column in self._statuses:
                    cell = self._statuses[column] = cell or self._statuses[column]
                if outcome := read(str(cell)):
                    found[position] = outcome, column
        return found


@lru_cache(maxsize=1024)
def _by_sign(text: str) -> str | None:
    return RETURN if _NEGATIVE.fullmatch(text) else None


@lru_cache(maxsize=1024)
def _by_flag(text: str) -> str | None:
    return RETURN if text.casefold() in ("true", "yes", "y", "t", "1", "1.0") else None


@lru_cache(maxsize=1024)
def _by_status(text: str) -> str | None:
    return _STATUSES.get(fold(text.removeprefix("wc-")))


_READINGS = {
    _by_sign: "a purchase with a negative quantity or amount is a return",
    _by_flag: "whether a purchase is a return",
    _by_status: "a refunded purchase is a return, and a cancelled one is left out",
}
