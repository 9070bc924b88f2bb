"""The streams as consumers read them: decoded, and only once for all the consumers in a process."""

import time
from typing import NamedTuple

from readnext.feed.messages import Message
from readnext.storage.redis.leases import NOTICE_SECONDS
from readnext.storage.redis.streams import UNREADABLE
from readnext.storage.redis.streams.store import Streams
from readnext.workers.runtime.job import Job

_KEPT_SECONDS = NOTICE_SECONDS * 2 / 3  # so that no job learns again what `forget` has erased
_MOST_KEPT = 32  # a consumer with a backlog reads far more than the others will want


class RecordBatch(NamedTuple):
    """A partition's messages after one position and up to another, each with its own."""

    after: int
    end: int
    messages: list[tuple[int, Message]]
    floor: int | None
    """None until the stream begins. If it is above `after`, messages are missing."""
    has_more: bool
    ids: list[str]
    """Of the messages' deliveries."""


def read_batch(streams: Streams, partition: int, after: int) -> RecordBatch:
    floor, entries, has_more = streams.read(partition, after)
    messages: list[tuple[int, Message]] = []
    ids = []
    for entry in entries:
        try:
            id, message = entry.identified()
        except UNREADABLE:  # the archiver sets it aside
            continue
        ids.append(id)
        messages.append((entry.position, message))
    return RecordBatch(after, entries[-1].position if entries else after, messages, floor, has_more, ids)


def deliver(batch: RecordBatch, jobs: dict[str, Job]) -> dict[str, Exception]:
    """Jobs that fail are taken out, and their errors returned."""
    errors = {}
    for id, (position, message) in zip(batch.ids, batch.messages, strict=True):
        job = jobs.get(message.publisher)
        if job is not None and position > job.position:
            try:
                job.add_once(id, position, message)
            except Exception as error:
                errors[jobs.pop(message.publisher).publisher] = error
    for job in jobs.values():
        job.position = max(job.position, batch.end)
    return errors


class RecordBatchCache:
    """Threads need no lock: at worst, two read the same batch."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._kept: list[tuple[float, int, RecordBatch]] = []
        """Each with its expiry and its partition."""

    def read(self, partition: int, after: int) -> RecordBatch:
        """The batch may begin before the position."""
        now = time.monotonic()
        kept = self._kept = [each for each in self._kept[-_MOST_KEPT:] if now < each[0]]
        for _, where, batch in kept:
            if where == partition and batch.after <= after < batch.end:
                return batch
        batch = read_batch(self._streams, partition, after)
        if after >= (batch.floor or 0):
            self._kept.append((now + _KEPT_SECONDS, partition, batch))
        return batch
