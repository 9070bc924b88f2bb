"""What a stream consumer runs."""

import time
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from readnext.durations import SECOND
from readnext.feed.messages import Message
from readnext.storage.redis.lists import ListWriter
from readnext.storage.redis.streams import END, position_at
from readnext.workers.runtime.batch_boundaries import QUIET_SECONDS

_GENERATION_SPAN = position_at(30 * SECOND)
_GENERATION_SIZE = 100_000


Record = tuple[str, int, Message]
"""A delivery's id, position and message."""


class RecentIds:
    """Two generations. An outage of any length ends only one, so the ids from just before it are kept."""

    def __init__(self) -> None:
        self._newer: dict[str, int] = {}
        self._older: dict[str, int] = {}
        self._until = 0

    def add(self, id: str, position: int) -> bool:
        """True unless it has come at an earlier position."""
        if (self._newer.get(id) or self._older.get(id, position)) < position:
            return False
        if position > self._until or len(self._newer) >= _GENERATION_SIZE:
            self._older, self._newer, self._until = self._newer, {}, position + _GENERATION_SPAN
        self._newer[id] = position
        return True

    def take_over(self, other: "RecentIds", until: int = END) -> None:
        """Adds those of its ids that came up to a position. Another thread may be adding to it."""
        for own, theirs in (self._newer, other._newer), (self._older, other._older):
            own.update((id, position) for id, position in theirs.copy().items() if position <= until)
        self._until = max(self._until, other._until)


class Job:
    """Work on one publisher's messages, which can resume from a saved position.

    One that raises anything but an outage is thrown away, and a new one restored.
    """

    publisher: str
    position: int = 0
    _writer: ListWriter
    _added_at = 0.0

    @abstractmethod
    def restore(self) -> None: ...

    @abstractmethod
    def add(self, position: int, message: Message) -> None:
        """It may not alter the message, which other jobs are given too."""

    def add_all(self, records: Iterable[Record]) -> None:
        """Each once. A delivery comes a second time if Redis has lost it since the job read it."""
        self._added_at, is_new, add = time.monotonic(), self._recent.add, self.add
        for id, position, message in records:
            if is_new(id, position):
                add(position, message)
            else:
                self.position = position

    def idle_writer(self) -> ListWriter | None:
        """Its writer, if it has one, and has had no message and changed no list for a while."""
        writer: ListWriter | None = vars(self).get("_writer")
        is_idle = writer and time.monotonic() - max(self._added_at, writer.changed_at) > QUIET_SECONDS
        return writer if is_idle else None

    @cached_property
    def _recent(self) -> RecentIds:
        return RecentIds()

    def set_stream_time(self, time: int) -> None:
        """Called before messages are added, so that a job can tell how late it is."""

    def skip_stale(self) -> None:
        """Called before it reads the archive for what the stream has dropped. It may move its position on."""

    def advance(self, watermark: int) -> None:
        """Every message appended before this time has been added."""

    @abstractmethod
    def flush(self) -> None:
        """Publishes what has changed."""

    @abstractmethod
    def checkpoint(self, is_last: bool = False) -> Any:
        """The state to `save`, if it is time."""

    def save(self, snapshot: Any) -> None:
        """Runs in another thread, since MongoDB may be slow."""

    def is_outdated(self) -> bool:
        """If so, it goes on working until a new one has caught up."""
        return False

    def retire(self) -> None:
        """Removes what it has stored, as no worker will run it again."""

    def close(self) -> None:
        """Lets go of what it shares with other jobs."""
