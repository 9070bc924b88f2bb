"""The dates in feeds, in any language. The standard forms need no dateparser, which is slow."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from readnext.durations import SECOND

if TYPE_CHECKING:
    from dateparser.date import DateDataParser

_MAX_LENGTH = 100
_MAX_FAILURES = 50  # each has tried some 200 languages
_YEARS = range(1000, 2500)  # Go and .NET write year 1 for no date, and Thai years are past 2500
_TIME_TAG = re.compile(r'\s*<time datetime="([^"]+)"')  # Drupal's
_ZONE_NAME = re.compile(r"(.*[\dMm]) +\(?([A-Z]{2,5}|[A-Z]\w+/[\w/-]+)\)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d./-])\d\d?([./-])\d\d?\1\d\d")
# dateparser has Israel's IST, and no summer time in the last four.
_ZONES = {
    **dict.fromkeys(("GMT", "UT", "UTC"), "UTC"),
    "IST": "Asia/Kolkata",
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}


class DateReader:
    """For one feed. `zone` is the publisher's."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone, self._failures = zone, 0

    def read(self, text: str, language: str = "") -> int | None:
        """None if the text does not name one day for certain."""
        if tag := _TIME_TAG.match(text):
            text = tag[1]
        if len(text := " ".join(text.split())) > _MAX_LENGTH:
            return None
        text, zone = self._split_zone(text)
        when = _standard(text)
        if not when and self._failures < _MAX_FAILURES:
            when = _in_any_language(text, language[:2].lower())
            self._failures += not when
        if not when or when.year not in _YEARS or "-0001" in text:  # PHP's year for a date never set
            return None
        return max(round(when.replace(tzinfo=when.tzinfo or zone).timestamp() * SECOND), 1)

    def _split_zone(self, text: str) -> tuple[str, tzinfo]:
        """Takes off a zone's name that we know better than dateparser does."""
        if not (found := _ZONE_NAME.fullmatch(text)):
            return text, self._zone
        rest, name = found.groups()
        # Several zones are called CST or IST, and a publisher means its own.
        for season in (datetime(2025, month, 1, tzinfo=self._zone) for month in (1, 7)):
            if name == season.tzname():
                return rest, timezone(season.utcoffset() or timedelta())
        if name in _ZONES or "/" in name:
            with suppress(KeyError, ValueError, OSError):
                return rest, ZoneInfo(_ZONES.get(name, name))
        return text, self._zone


def _standard(text: str) -> datetime | None:
    """RFC 822, ISO 8601 or Unix time."""
    for form in "%a, %d %b %Y %H:%M:%S %z", "%a, %d %b %Y %H:%M:%S":
        with suppress(ValueError):
            return datetime.strptime(text, form)  # noqa: DTZ007
    if re.fullmatch(r"\d{10}(\d{3})?", text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r"(?<=:\d\d)\[[\w/-]+\]$", "", text))  # Java adds the zone
    return None


def _in_any_language(text: str, language: str) -> datetime | None:
    if not (numeric := _DAY_AND_MONTH.search(text)):
        return _parse(text, language)
    if numeric[1] == ".":
        return _parse(text, language, "DMY")
    # 01/02/2024 is January to some and February to others, but a weekday may tell.
    readings = {_parse(text, language, order) for order in ("DMY", "MDY")}
    days = [when for when in readings if when]
    days = [when for when in days if text.startswith(f"{when:%a}")] or days
    return days[0] if len(days) == 1 else None


def _parse(text: str, language: str, order: str = "") -> datetime | None:
    """The feed's language first: listopad is November in Polish and October in Croatian."""
    for tried in dict.fromkeys((language, "")):
        with suppress(ValueError, OverflowError):  # also for a language that it does not know
            when: datetime | None = _parser(tried, order).get_date_data(text).date_obj
            if when:
                return when
    return None


@cache
def _parser(language: str, order: str) -> "DateDataParser":
    from dateparser.date import DateDataParser

    # Neither "yesterday" nor a date without a year, which it would complete from the wall clock.
    settings: Any = {"PARSERS": ["absolute-time"], "STRICT_PARSING": True}
    settings |= {"DATE_ORDER": order} if order else {}
    return DateDataParser([language] if language else None, try_previous_locales=False, settings=settings)
