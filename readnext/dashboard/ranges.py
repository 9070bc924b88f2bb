"""The range of time that a page covers, and the steps in which its charts draw it."""

from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from readnext.analytics.rollups import TICK
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.errors import UserError, unknown

RANGES = {"15m": HOUR, "1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}
"""Breakdowns are kept by the hour, so no range is shorter."""
LABELS = {"1h": "This hour", "24h": "Last 24 hours", **{f"{n}d": f"Last {n} days" for n in (7, 30, 90)}}

_STEPS = {
    TICK: "5 s",
    15 * SECOND: "15 s",
    MINUTE: "minute",
    5 * MINUTE: "5 minutes",
    30 * MINUTE: "half hour",
}
_STEPS |= {HOUR: "hour", 3 * HOUR: "3 hours"}
_MAX_POINTS = 100
_MAX_RANGE = 3660 * DAY


class Range(NamedTuple):
    start: int
    end: int
    steps: list[int]
    """When each begins. They span only the part of the range that has traffic."""
    step_name: str


def read_range(
    name: str | None, since: str | None, until: str | None, extent: tuple[int, int], zone: ZoneInfo
) -> Range:
    """It ends at the newest traffic and not at the present, so that a replayed old log shows."""
    if name and name not in RANGES:
        raise unknown("range", name[:50], RANGES)
    first, last = extent
    start, end = _time(since, zone), _time(until, zone)
    if start and end and start >= end:
        raise UserError("the range must end after it begins")
    end = -(-(end or max(last, (start or 0) + 1)) // HOUR) * HOUR
    start = start or (end - RANGES[name] if name else max(min(first, end - HOUR), end - 30 * DAY))
    start = start // HOUR * HOUR
    if end - start > _MAX_RANGE:
        raise UserError("the range can be at most ten years long")
    first, last = max(first, start), min(last, end)
    return Range(start, end, *_steps(start, *((first, last) if first < last else (start, end)), zone))


def _steps(start: int, first: int, last: int, zone: ZoneInfo) -> tuple[list[int], str]:
    for step, name in _STEPS.items():
        if last - first <= step * _MAX_POINTS:
            return list(range(first - (first - start) % step, last, step)), name
    days = -((first - last) // (DAY * _MAX_POINTS))
    midnight = datetime.combine(datetime.fromtimestamp(first / SECOND, zone), time(), zone)
    midnights = (midnight + timedelta(days * n) for n in range(_MAX_POINTS + 2))
    steps = (max(start, round(each.timestamp() * SECOND) // HOUR * HOUR) for each in midnights)
    return [each for each in dict.fromkeys(steps) if each < last], f"{days} days" if days > 1 else "day"


def _time(text: str | None, zone: ZoneInfo) -> int | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if 1971 <= moment.year <= 9000:
            return round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * SECOND)
    except ValueError:
        pass
    raise UserError(f"{text!r:.50} is not a time such as 2017-10-08T03:00")
