"""Times as people and programs write them, as Unix seconds."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from h2n_service.files.numbers import NumberFormat, is_missing
from h2n_service.files.rows import BadValue, UnreadableFile, shown

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
LAST_SECOND = 1e11

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:[ T,:]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAME = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]*)\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_YEAR_LAST = re.compile(rf"(?P<first>\d\d?)(?P<mark>[./-])(?P<second_part>\d\d?)(?P=mark){_YEAR}{_CLOCK}", re.I)
_UNAMBIGUOUS = [
    re.compile(pattern + _CLOCK, re.I)
    for pattern in (
        r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)",
        rf"{_WEEKDAY}(?P<day>\d\d?)\.?[ /-]{_NAME}[ /-]{_YEAR}",
        rf"{_WEEKDAY}{_NAME} (?P<day>\d\d?),? {_YEAR}",
    )
]
_COMPACT_DAY = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise UnreadableFile(f"--timezone {name} is not known. Use a name such as Europe/Berlin.") from None


def looks_like_date(value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, date)
    if found := _YEAR_LAST.fullmatch(value):
        return found["mark"] == "/" or len(found["year"]) == 4  # 1.2.10 is more likely a version
    return any(pattern.fullmatch(value) for pattern in _UNAMBIGUOUS)


def possible_orders(value: object) -> set[str]:
    """The orders of day and month that explain a date such as 01/02/2024. Empty when the order is not in question."""
    found = _YEAR_LAST.fullmatch(value.strip()) if isinstance(value, str) else None
    if not found or int(found["first"]) == int(found["second_part"]):
        return set()
    if found["mark"] == ".":
        return {DAY_FIRST}
    months = {DAY_FIRST: found["second_part"], MONTH_FIRST: found["first"]}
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

    def _moment(self, value: object) -> datetime | float | None:
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime.combine(value, time())
        text = " ".join(str(value).split())
        if text[4:5] == "-" or _COMPACT_DAY.fullmatch(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        if not text.isdigit():
            if found := _YEAR_LAST.fullmatch(text):
                parts = found["first"], found["second_part"]
                return _assemble(found, *(parts if self.order == DAY_FIRST else parts[::-1]))
            for pattern in _UNAMBIGUOUS:
                if found := pattern.fullmatch(text):
                    return _assemble(found, found["day"], found["month"])
        number = None if self.numbers is None else self.numbers.read(value)
        if number is None:
            return None
        if self.spreadsheet_days:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86400))
        # Milli-, micro- and nanoseconds: as seconds they would lie past the year 5000.
        return next((number / scale for scale in (1, 10**3, 10**6, 10**9) if abs(number) <= LAST_SECOND * scale), None)


def _assemble(found: re.Match[str], day: str, month: str) -> datetime:
    year = int(found["year"])
    if len(found["year"]) == 2:
        year += 2000 if year < 69 else 1900
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    start = datetime(year, number, int(day), hour, int(found["minute"] or 0), tzinfo=_zone(found["zone"]))
    return start + timedelta(seconds=float((found["second"] or "0").replace(",", ".")))


def _zone(text: str | None) -> tzinfo | None:
    if text is None or text[0] not in "+-":
        return None if text is None else UTC
    offset = timedelta(hours=int(text[1:3]), minutes=int(text[3:].lstrip(":") or 0))
    return timezone(-offset if text[0] == "-" else offset)


def iso_time(seconds: float) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")
