"""The times in a publisher's table, as exports and spreadsheets spell them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo, available_timezones

from readnext.durations import SECOND
from readnext.errors import UserError, unknown
from readnext.feed.tables.cells import LOG_TIME, ROUNDED, is_missing

CLOCK_ONLY = re.compile(r"\s*\d\d?:\d\d")
EARLIEST = 10**8 * SECOND  # in 1973: a smaller number is a duration or a count
_LATEST = 2**32 * SECOND
_SLASHED_DATE = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b")
_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?")
_GROUPED_NUMBER = re.compile(r"\d{1,3}([,.'\s])\d{3}(?:\1\d{3}){2,5}")
_EXACT_EXPONENT = re.compile(r"\d\.\d{9,20}[eE]\+?[01]?\d")  # to the second
_PACKED_DATE = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(\d{4}|\d{6})?")
_DAY_COUNT = re.compile(r"[3-5]\d{4}[.,]\d+")
_CLOCK = re.compile(r"(.*?),?[ T]+(?:at )?(\d\d?):(\d\d\S*?)(?: ?([APap])[Mm])?(?: ?(Z|UTC|GMT|[+-][\d:]+))?")
# Other locales' and tools' spellings, and what each comes to.
_RESPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\s+(?:@ )?", " "),
        (r"^(\d{4})\. ?(\d\d?)\. ?(\d\d?)\.?", r"\1-\2-\3"),
        (r"^(\d\d?)\. ?(\d\d?)\. ?(\d{4})\.?", r"\1.\2.\3"),
        (r"^(\d\d?\.\d\d?\.)(\d\d,? )", r"\g<1>20\2"),
        (r" (?:klo )?(\d\d?)\.(\d\d)\.(\d\d)\b", r" \1:\2:\3"),
        (r" (?:klo )?(\d\d?)\.(\d\d)$", r" \1:\2"),
        (r"(?<=\d) ?([ap])\. ?m\.", r" \1m"),
        (r"(?: GMT| UTC)?([+-]\d\d:?\d\d)(?: [A-Z]{3,5}| \(.*\)|\[.*\])?$", r"\1"),
    )
]
_ZONE_NAME = re.compile(r"[A-Z][a-z]+/[\w/-]+")
# Not CST or IST, which several zones are called.
_OFFSETS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_OFFSETS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_DATES = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%a, %d %b %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a %b %d %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
)


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise unknown("time zone", name, available_timezones() if "/" in name else ["UTC"]) from None


def is_time(cell: str, time_format: str | None = None) -> bool:
    """Whether a page could have been viewed then."""
    for day_first in (True, False) if _SLASHED_DATE.match(cell) else (None,):
        with suppress(UserError):
            return EARLIEST <= (to_time(cell, UTC, time_format, day_first) or 0) < _LATEST
    return False


def may_be_date(cell: str) -> bool:
    """Of a cell that cannot be read as a time: whether it is at least no duration or count."""
    return bool(_DAY_COUNT.fullmatch(cell)) or not re.fullmatch(r"[\d.,\s]{1,8}[a-z]{0,3}|\d+\.\d+", cell)


def is_day_first(cells: Iterable[str]) -> bool | None:
    """Of dates such as 01/02/2024. None unless some can be read one way only, and all the same way."""
    dates = {date.groups()[:2] for cell in cells if (date := _SLASHED_DATE.match(cell))}
    orders = {int(first) > 12 for first, second in dates if max(int(first), int(second)) > 12}
    return orders.pop() if len(orders) == 1 else None


def to_time(
    cell: str, zone: tzinfo, time_format: str | None = None, day_first: bool | None = None
) -> int | None:
    """Unix time in any unit, or a date, which is in `zone` unless it names its own."""
    cell = cell.strip()
    try:
        if time_format:
            with suppress(ValueError, re.error):
                return _milliseconds(datetime.strptime(cell, time_format), zone)  # noqa: DTZ007
        if _GROUPED_NUMBER.fullmatch(cell):
            cell = re.sub(r"\D", "", cell)
        elif _EXACT_EXPONENT.fullmatch(cell):
            cell = f"{Decimal(cell):f}"
        if _NUMBER.fullmatch(cell):
            if not (packed := _PACKED_DATE.fullmatch(cell)):
                return _unix_time(cell)
            cell = f"{packed[1]}T{packed[2] or '00'}"
        elif is_missing(cell) or cell.startswith("0000-00-00"):
            return None
        try:
            return _milliseconds(_parse_datetime(cell, day_first), zone)
        except ValueError:
            return _milliseconds(_parse_respelled(cell, day_first), zone)
    except (ValueError, OverflowError):
        if ROUNDED.fullmatch(cell.replace(",", ".")):
            raise UserError(f"the time {cell[:40]!r} was rounded as a number: export it as text") from None
        if CLOCK_ONLY.match(cell) and len(cell) <= len("10:40:00.000"):
            raise UserError(f"the time {cell!r} has no date: give --column date=NAME") from None
        raise UserError(
            f"cannot tell what time {cell[:40]!r} is: write Unix time or 2024-03-31 18:45:00, "
            "or give its form, as in --time-format '%d/%m/%Y %H:%M:%S'"
        ) from None


def _unix_time(cell: str) -> int:
    if cell.isdigit():
        time = int(cell) * SECOND
    elif _DAY_COUNT.fullmatch(cell):  # a spreadsheet's days since 1900
        raise ValueError
    else:
        time = int(Decimal(cell.replace(",", ".")) * SECOND)
    while time >= 10**14:  # past the year 5000, so the unit is finer
        time //= 1000
    return time


def _parse_respelled(cell: str, day_first: bool | None) -> datetime:
    if len(cell) > 100 or not re.search(r"\d[:.] ?\d", cell):
        raise ValueError
    for pattern, plain in _RESPELLINGS:
        cell = pattern.sub(plain, cell)
    rest, _, name = cell.rpartition(" ")
    if not (name in _OFFSETS or _ZONE_NAME.fullmatch(name)):
        return _parse_datetime(cell, day_first)
    when = _parse_datetime(rest, day_first)
    zone = timezone(timedelta(hours=_OFFSETS[name])) if name in _OFFSETS else zone_named(name)
    return when.replace(tzinfo=when.tzinfo or zone)


def _parse_datetime(cell: str, day_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    if logged := LOG_TIME.fullmatch(cell):
        cell = " ".join(logged.groups())
    day, clock = cell, ""
    if match := _CLOCK.fullmatch(cell):
        day, hour, rest, half, offset = match.groups("")
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        clock = f" {hours:02}:{rest}{'Z' if offset.isalpha() else offset}"
    # 01/02/2024 is January to some and February to others.
    if (slashed := _SLASHED_DATE.fullmatch(day)) and (day_first is not None or slashed[1] == slashed[2]):
        first, second, year = slashed.groups()
        year = year if len(year) == 4 else f"20{year}"
        day = f"{year}-{second}-{first}" if day_first else f"{year}-{first}-{second}"
    for date_format in _DATES:
        with suppress(ValueError):
            date = datetime.strptime(day, date_format).date()  # noqa: DTZ007
            return datetime.fromisoformat(f"{date}{clock}")
    raise ValueError


def _milliseconds(when: datetime, zone: tzinfo) -> int:
    seconds = when.replace(tzinfo=when.tzinfo or zone, microsecond=0).timestamp()
    if seconds < 0:
        raise ValueError
    return int(seconds) * SECOND + when.microsecond // 1000
