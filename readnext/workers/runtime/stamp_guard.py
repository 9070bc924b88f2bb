"""Keeps the stamps of a clock that was ahead from a model, whose own time never goes back."""

import time

from msgspec import structs

from readnext.durations import MINUTE, NEVER
from readnext.feed.messages import Article, Message
from readnext.storage.redis import clock
from readnext.storage.stores import Stores

_STABLE_AFTER = 10 * MINUTE


class StampGuard:
    """What it lets through depends on Redis's clock, so after a jump its models must start again."""

    def __init__(self, stores: Stores) -> None:
        self.latest = 0
        """The latest stamp let through."""
        self.refused = NEVER
        """The earliest stamp that was replaced."""
        self._stores = stores
        self._record, self._limit, self._read_at = clock.ClockRecord(), 0, 0.0
        self._read()
        self.jumped_to = self._record.jumped_to

    def admit(self, message: Message) -> Message:
        """A message from the future is taken to have come with the one before it."""
        if isinstance(message, Article) and self._is_future(message.received):
            message = structs.replace(message, received=0)
        if message.time > self.latest:
            if self._is_future(message.time):
                self.refused = min(self.refused, message.time)
                return structs.replace(message, time=self.latest or self._limit - clock.TOLERANCE)
            self.latest = message.time
            if self.latest >= self.refused:
                self.refused = NEVER
        return message

    def resume(self, latest: int, refused: int) -> bool:
        """Takes over from an earlier guard, unless the clock as it is now would have decided otherwise."""
        if self._is_future(latest) or not self._is_future(refused):
            return False
        self.latest, self.refused = latest, refused
        return True

    def has_jumped(self) -> bool:
        self._read()
        return self._record.jumped_to != self.jumped_to or self.latest > self._limit

    def is_stable(self) -> bool:
        """False for a while after a jump, so that the last snapshot from before it is kept."""
        return not self.has_jumped() and not (self._record.jumps and self._record.since_jump < _STABLE_AFTER)

    def _is_future(self, stamp: int) -> bool:
        if stamp > self._limit:
            self._read()
        return stamp > self._limit

    def _read(self) -> None:
        if time.monotonic() >= self._read_at:
            self._record = clock.read(self._stores.redis)
            self._limit, self._read_at = self._stores.registry.now() + clock.TOLERANCE, time.monotonic() + 1
