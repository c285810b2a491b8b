"""What each line of an order was worth: a column that says so, or else a price times a quantity."""

from typing import Any

from h2n.history.events import LARGEST_VALUE
from h2n_common.column_names import QUANTITY_NAMES, UNIT_PRICE_NAMES, VALUE_NAMES
from h2n_service.files.columns import Columns, Field
from h2n_service.files.rows import Batch

# In an export of order lines these are as often the whole order's, on each of its lines.
_DOUBTFUL_NAMES = "amount total"


class Values:
    """A cell that is no number gives no value, as the event still happened."""

    def __init__(self, columns: Columns, stated: str | None, among: list[str]) -> None:
        self._columns, self._factors = columns, list[Field]()
        filled = [column for column in among if columns.sample[column]]
        value, price, quantity, doubtful = (
            columns.named(*names, among=filled)[:1]
            for names in (VALUE_NAMES, UNIT_PRICE_NAMES, QUANTITY_NAMES, [_DOUBTFUL_NAMES])
        )
        if stated or value or price:
            chosen = [stated] if stated else value or price + quantity
            self._factors = [Field(each, read) for each in chosen if (read := columns.lenient_numbers(each))]
            self._factors *= len(self._factors) == len(chosen)
        elif doubtful:
            columns.notes.append(f"If {doubtful[0]!r} is each line's own value, pass --value {doubtful[0]!r}.")

    def describe(self) -> None:
        for field in self._factors:
            self._columns.also(field.column or "", "a factor of the value" if self._factors[1:] else "the value")

    def of(self, batch: Batch) -> list[float | None]:
        if not self._factors:
            return [None] * len(batch.lines)
        return list(map(_product, *(self._columns.read(batch, each, tally=False) for each in self._factors)))


def _product(value: Any, quantity: Any = None) -> float | None:
    if value is None:
        return None
    product: float = round(value * (1 if quantity is None else quantity), 6)
    return product if abs(product) <= LARGEST_VALUE else None
