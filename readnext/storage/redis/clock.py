"""The record of how Redis's clock has moved, by which a jump is noticed and kept from deleting anything."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.storage.connect import Redis
from readnext.storage.redis import scripts, shards
from readnext.storage.redis.service_registry import ServiceRegistry

TOLERANCE = MINUTE
"""A clock that is off by less has not jumped."""
_PROBATION = HOUR

_SET = scripts.prepare("#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1])")


class ClockRecord(Struct):
    seen: int = 0
    trusted: int = 0
    """The time by which to delete what is old. It follows a jump ahead only once that has lasted."""
    probation: int = 0
    """How much longer that takes."""
    jumps: list[int] = []
    """The last few, oldest first, until a day has passed without another."""
    since_jump: int = 0
    jumped_to: int = 0
    """Changes with every jump."""


def read(redis: Redis) -> ClockRecord:
    stored: Any = shards.on_first(redis, lambda names: redis.get(names.clock))
    return msgspec.json.decode(stored, type=ClockRecord) if stored else ClockRecord()


class ClockMonitor:
    """Compares Redis's clock with this process's monotonic one. One worker at a time keeps the record."""

    def __init__(self, redis: Redis) -> None:
        self._redis, self._registry = redis, ServiceRegistry(redis)
        self._seen, self._seen_at = 0, 0.0

    def observe(self) -> int:
        """Returns how far the clock has jumped since the last call, or 0. Downtime is a jump ahead too."""
        record = read(self._redis)
        now, moment = self._registry.now(), time.monotonic()
        has_watched = 0 < self._seen == record.seen
        elapsed = round((moment - self._seen_at) * SECOND) if has_watched else 0
        jump = now - record.seen - elapsed if record.seen else 0
        record.probation, record.since_jump = max(0, record.probation - elapsed), record.since_jump + elapsed
        if abs(jump) <= TOLERANCE:
            jump = 0
        else:
            record.probation = _PROBATION
            if has_watched or jump < 0:
                record.jumps, record.since_jump, record.jumped_to = [*record.jumps[-3:], jump], 0, now
        if record.since_jump > DAY:
            record.jumps = []
        record.seen, record.trusted = now, min(now, record.trusted + elapsed) if record.probation else now
        encoded = msgspec.json.encode(record)
        shards.on_each(self._redis, lambda names: self._redis.eval(_SET, 1, names.clock, encoded))
        self._seen, self._seen_at = now, moment
        return jump
