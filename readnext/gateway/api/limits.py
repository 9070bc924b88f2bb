"""What keeps a key that anyone can copy from doing harm. Each gateway keeps its own counts."""

import re
import time
from ipaddress import ip_address
from typing import Generic, TypeVar

from readnext.catalogue.history import VISIT
from readnext.durations import SECOND

T = TypeVar("T")

_UNGUESSABLE = re.compile(r"[0-9a-f]{32,64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")


def is_unguessable(reader: str) -> bool:
    """Whether an id has the form of a random token, so that whoever shows it must be that reader."""
    return _UNGUESSABLE.fullmatch(reader) is not None


def allows(origins: list[str], origin: str) -> bool:
    """A key that names no origin is for pages on the developer's own machine."""
    return origin in origins if origins else _LOCAL_ORIGIN.fullmatch(origin) is not None


def client_at(address: str) -> str:
    """One connection has a whole /64 of IPv6 addresses."""
    return ip_address(address).exploded[:19] if ":" in address and "." not in address else address


class _ExpiringDict(Generic[T]):
    """Keeps an entry for one or two periods, or less if there are very many."""

    def __init__(self, seconds: float, capacity: int) -> None:
        self._seconds, self._capacity = seconds, capacity
        self._new: dict[int, T] = {}
        self._old: dict[int, T] = {}
        self._began = 0.0

    def get(self, key: int, now: float) -> T | None:
        age = now - self._began
        if age > self._seconds or len(self._new) >= self._capacity:
            self._old = self._new if age < 2 * self._seconds else {}
            self._new, self._began = {}, now
        return self._new.get(key) or self._old.get(key)

    def put(self, key: int, value: T) -> None:
        self._new[key] = value


class RateLimit:
    """A token bucket: a client may spend a minute's allowance at once, and regains it evenly."""

    def __init__(self) -> None:
        self._paid_off_at = _ExpiringDict[float](60, 100_000)

    def admits(self, key: str, client: str, cost: int, per_minute: int) -> bool:
        now, who = time.monotonic(), hash((key, client))
        debt = max((self._paid_off_at.get(who, now) or 0) - now, 0) + 60 * cost / per_minute
        if debt <= 60:
            self._paid_off_at.put(who, now + debt)
        return debt <= 60


class VoteDeduplicator:
    """Counts a client once for each article in a visit, however many readers it claims to be."""

    def __init__(self) -> None:
        self._seen = _ExpiringDict[bool](VISIT / SECOND, 250_000)

    def is_repeat(self, *vote: str) -> bool:
        if self._seen.get(key := hash(vote), time.monotonic()):
            return True
        self._seen.put(key, True)
        return False
