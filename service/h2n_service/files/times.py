"""Times as people and programs write them, as Unix seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from h2n_service.files.numbers import NumberFormat, is_missing
from h2n_service.files.rows import BadValue, UnreadableFile, shown

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
LAST_SECOND = 1e11

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# dateutil finds a date in almost any text, and takes 90 us. So it gets only what has the shape of one, and the day and
# the minute apart, which repeat and are remembered.
_WRITTEN = re.compile(
    r"""(?P<day>\d{4}[./-]\d\d?[./-]\d\d?
          | (?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)
          | (?P<named>(?=.*[a-z]{3})[a-z,. ]*\d\d?[a-z,./ -]+\d\d(?:\d\d)?))
        (?:[ T,:]+(?P<minute>\d\d?:\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?
           (?P<rest>\ ?(?:[ap]m)?\ ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?))?""",
    re.IGNORECASE | re.VERBOSE,
)
_ISO = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}[ T][012][0-9]:[0-9]{2}:[0-9]{2}([.][0-9]{1,6})?"
_COMPACT_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise UnreadableFile(f"--timezone {name} is not known. Use a name such as Europe/Berlin.") from None


class _FixedCentury(parser.parserinfo):
    """dateutil's own reading of a two-digit year moves with today's date, and rows are known by their times."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year > 99 else year + (2000 if year < 69 else 1900)


@lru_cache(maxsize=2**15)
def _parse(text: str, day_first: bool = False) -> datetime | None:
    try:
        return parser.parse(text, _FixedCentury(), default=datetime.min, dayfirst=day_first)
    except (ValueError, OverflowError):
        return None


def _day(found: re.Match[str], order: str) -> datetime | None:
    is_day_first = bool(found["named"] or (found["first"] and order == DAY_FIRST))
    day = _parse(found["day"], is_day_first)
    # dateutil fills in a missing year, and swaps a day and month that do not fit the order.
    if (
        day is None
        or day.year == 1
        or (found["first"] and day.day != int(found["first" if is_day_first else "second"]))
    ):
        return None
    return day


def looks_like_date(value: object) -> bool:
    if not isinstance(value, str) or not (found := _WRITTEN.fullmatch(value)):
        return False
    if found["first"]:
        return found["mark"] == "/" or len(found["year"]) == 4  # 1.2.10 is more likely a version
    return not found["named"] or _day(found, DAY_FIRST) is not None


def looks_like_time(value: object) -> bool:
    """Also Unix time since 2001, in seconds or smaller units."""
    return looks_like_date(value) or re.fullmatch(r"[12]\d{9}(\d{3}){0,3}(\.\d+)?", str(value)) is not None


def possible_orders(value: object) -> set[str]:
    """The orders of day and month that explain a date such as 01/02/2024. Empty when the order is not in question."""
    found = _WRITTEN.fullmatch(value.strip()) if isinstance(value, str) else None
    if not found or not found["first"] or int(found["first"]) == int(found["second"]):
        return set()
    if found["mark"] == ".":
        return {DAY_FIRST}
    months = {DAY_FIRST: found["second"], MONTH_FIRST: found["first"]}
    return {order for order, month in months.items() if int(month) <= 12}


@dataclass(frozen=True)
class TimeFormat:
    """How one column writes its times. `zone` is that of the times that name none."""

    zone: tzinfo
    order: str = DAY_FIRST
    numbers: NumberFormat | None = None
    spreadsheet_days: bool = False

    def read(self, value: object) -> float | None:
        if is_missing(value):
            return None
        try:
            moment = self._moment(value)
            if isinstance(moment, datetime):
                moment = (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).timestamp()
        except (ValueError, OverflowError):
            moment = None
        if moment is None or abs(moment) > LAST_SECOND:
            raise BadValue(
                f"{shown(value)} is not a time such as 2031-05-01T12:00:00Z, a {self.order} date or Unix time"
            )
        return moment

    def plain(self, sample: Sequence[Any]) -> tuple[str, str] | None:
        """As `Field.plain`, for the form that the column starts with. Other zones than UTC keep to Python's rules."""
        forms = {f"{_ISO}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)": "epoch_us(try_cast({0} AS TIMESTAMPTZ)) / 1e6"}
        if self.zone is UTC:
            forms[_ISO] = "epoch_us(try_cast({0} AS TIMESTAMP)) / 1e6"
        if self.numbers and not (self.numbers.unit or self.spreadsheet_days):
            forms |= {f"1[0-9]{{{9 + n}}}": f"try_cast({{0}} AS BIGINT) / 1e{n}" for n in (0, 3, 6)}
        for form, value in forms.items():
            if sample and re.fullmatch(form, str(sample[0])):
                return f"regexp_full_match({{0}}, '{form}') AND {value} NOT NULL", value
        return None

    def _moment(self, value: object) -> datetime | float | None:
        text = " ".join(str(value).split())
        if text[4:5] == "-" or _COMPACT_DAY.fullmatch(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        if not text.isdigit() and (found := _WRITTEN.fullmatch(text)):
            day, clock = _day(found, self.order), _parse(f"{found['minute'] or '0:00'}{found['rest'] or ''}".upper())
            seconds = timedelta(seconds=float((found["seconds"] or "0").replace(",", ".")))
            return datetime.combine(day, clock.timetz()) + seconds if day and clock else None
        number = None if self.numbers is None else self.numbers.read(value)
        if number is None:
            return None
        if self.spreadsheet_days:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86400))
        # Milli-, micro- and nanoseconds: as seconds they would lie past the year 5000.
        return next((number / scale for scale in (1, 10**3, 10**6, 10**9) if abs(number) <= LAST_SECOND * scale), None)


def iso_time(seconds: float) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")
