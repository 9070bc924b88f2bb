"""The streams as followers read them: decoded, and only once for all the followers in a process."""

import time
from typing import NamedTuple

from readnext.feed.messages import Message
from readnext.storage.redis.leases import NOTICE_SECONDS
from readnext.storage.redis.streams import UNREADABLE
from readnext.storage.redis.streams.store import Streams

_KEPT_SECONDS = NOTICE_SECONDS * 2 / 3  # so that no job learns again what `forget` has erased
_MOST_KEPT = 32  # a follower with a backlog reads far more than the others will want


class RecordBatch(NamedTuple):
    """A partition's messages after one position and up to another, each with its own."""

    after: int
    end: int
    messages: list[tuple[int, Message]]
    floor: int | None
    """None until the stream begins. If it is above `after`, messages are missing."""
    has_more: bool


def read_stretch(streams: Streams, partition: int, after: int) -> RecordBatch:
    floor, entries, has_more = streams.read(partition, after)
    messages: list[tuple[int, Message]] = []
    for entry in entries:
        try:
            messages.append((entry.position, entry.message()))
        except UNREADABLE:  # the archiver sets it aside
            continue
    return RecordBatch(after, entries[-1].position if entries else after, messages, floor, has_more)


class RecordBatchCache:
    """Threads need no lock: at worst, two read the same stretch."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._kept: list[tuple[float, int, RecordBatch]] = []
        """Each with its expiry and its partition."""

    def read(self, partition: int, after: int) -> RecordBatch:
        """The stretch may begin before the position."""
        now = time.monotonic()
        kept = self._kept = [each for each in self._kept[-_MOST_KEPT:] if now < each[0]]
        for _, where, stretch in kept:
            if where == partition and stretch.after <= after < stretch.end:
                return stretch
        stretch = read_stretch(self._streams, partition, after)
        if after >= (stretch.floor or 0):
            self._kept.append((now + _KEPT_SECONDS, partition, stretch))
        return stretch
