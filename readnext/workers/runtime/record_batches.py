"""The streams as consumers read them: decoded, and only once for all the consumers in a process."""

import time
from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby
from threading import Lock
from typing import NamedTuple

from readnext.storage.redis import keys
from readnext.storage.redis.leases import NOTICE_SECONDS
from readnext.storage.redis.streams import UNREADABLE, RawEntry
from readnext.storage.redis.streams.store import Streams
from readnext.workers.runtime.job import Job, Record

_KEPT_SECONDS = NOTICE_SECONDS * 2 / 3  # so that no job learns again what `forget` has erased
_WAIT_SECONDS = 1.0
_MOST_KEPT = 32  # a consumer with a backlog reads far more than the others will want


class RecordBatch(NamedTuple):
    """A partition's records after one position and up to another."""

    after: int
    end: int
    records: Iterable[Record]
    """To be gone through once, unless the batch comes from a cache."""
    floor: int | None
    """None until the stream begins. If it is above `after`, messages are missing."""
    has_more: bool


def read_batch(streams: Streams, partition: int, after: int) -> RecordBatch:
    floor, entries, has_more = streams.read(partition, after)
    return RecordBatch(after, entries[-1].position if entries else after, _decoded(entries), floor, has_more)


def _decoded(entries: list[RawEntry]) -> Iterator[Record]:
    """One by one, so that each is used and freed while it is still in the CPU's cache."""
    for entry in entries:
        try:
            id, message = entry.identified()
        except UNREADABLE:  # the archiver sets it aside
            continue
        yield id, entry.position, message


def deliver(batch: RecordBatch, jobs: dict[str, Job]) -> dict[str, Exception]:
    """Jobs that fail are taken out, and their errors returned."""
    errors = {}
    for publisher, own in groupby(batch.records, lambda record: record[2].publisher):
        if (job := jobs.get(publisher)) is not None:
            try:
                job.add_all(_after(job.position, own))
            except Exception as error:
                errors[jobs.pop(publisher).publisher] = error
    for job in jobs.values():
        job.position = max(job.position, batch.end)
    return errors


def _after(position: int, records: Iterable[Record]) -> Iterator[Record]:
    return dropwhile(lambda record: record[1] <= position, records)


class RecordBatchCache:
    """Consumers all look at the same tick, so each waits a while for another that is already reading."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._kept: list[tuple[float, int, RecordBatch]] = []
        """Each with its expiry and its partition."""
        self._reading = [Lock() for _ in keys.OF]

    def read(self, partition: int, after: int) -> RecordBatch:
        """The batch may begin before the position."""
        is_first = self._reading[partition].acquire(timeout=_WAIT_SECONDS)
        try:
            return self._read(partition, after)
        finally:
            if is_first:
                self._reading[partition].release()

    def _read(self, partition: int, after: int) -> RecordBatch:
        now = time.monotonic()
        kept = self._kept = [each for each in self._kept[-_MOST_KEPT:] if now < each[0]]
        for _, where, batch in kept:
            if where == partition and batch.after <= after < batch.end:
                return batch
        batch = read_batch(self._streams, partition, after)
        batch = batch._replace(records=list(batch.records))
        if after >= (batch.floor or 0):
            self._kept.append((now + _KEPT_SECONDS, partition, batch))
        return batch
