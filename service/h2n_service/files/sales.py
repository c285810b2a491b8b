"""The price of a sale, for the rows whose sale is on now."""

import time

from h2n_common.roles import SALE_END, SALE_PERIOD, SALE_PRICE, SALE_START
from h2n_service.files.columns import Columns, Field, Read
from h2n_service.files.rows import Batch
from h2n_service.files.times import TimeFormat

_DAY = 86_400


class Sale:
    def __init__(self, columns: Columns, among: list[str]) -> None:
        self._columns = columns
        price, start, end, period = (
            next(iter(columns.named(*role.tiers, among=among)), None)
            for role in (SALE_PRICE, SALE_START, SALE_END, SALE_PERIOD)
        )
        read = columns.lenient_numbers(price) if price else None
        self.column = price if read else None
        self._fields = [Field(self.column, read or str, is_lenient=True), Field(), Field()]
        for place, column in enumerate((start or period, end or period) if self.column else ()):
            if column:
                spelling = TimeFormat(columns.zone) if column == period else columns.time_format(column)
                self._fields[1 + place] = Field(column, _bound(spelling, place, column == period), is_lenient=True)

    def of(self, batch: Batch) -> list[float | None]:
        now, rows = time.time(), zip(*(self._columns.read(batch, field) for field in self._fields), strict=True)
        return [price if (start or now) <= now <= (end or now) else None for price, start, end in rows]


def _bound(spelling: TimeFormat, place: int, is_period: bool) -> Read:
    """The start, or at place 1 the end. A sale that ends on a date lasts through that day."""

    def read(cell: object) -> float | None:
        text = str(cell).partition("/")[::2][place] if is_period else cell
        moment = spelling.read(text)
        return moment and moment + _DAY * (place == 1 and ":" not in str(text))

    return read
