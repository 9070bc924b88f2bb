"""Copies the streams into the archive, and only then trims them."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import compress

from redis.exceptions import OutOfMemoryError

from readnext.durations import MINUTE, SECOND
from readnext.storage import formats
from readnext.storage.redis import keys
from readnext.storage.redis.streams import REPLY, time_at
from readnext.storage.redis.streams.end_offsets import begin_at, end_offsets
from readnext.storage.stores import Stores

ARCHIVE = "the archive"

_KEPT = 10 * SECOND  # so that other workers seldom need the archive
_UNARCHIVED = MINUTE  # jobs may have read this much more of a lost stream than the archive has


class Archiver:
    """Two at once on one partition only repeat each other's work."""

    def __init__(
        self, stores: Stores, partitions: Callable[[], Collection[int]] = lambda: range(keys.PARTITIONS)
    ) -> None:
        self._stores, self._partitions = stores, partitions
        self._is_prepared = False
        self._trim_at = 0.0
        self._in_use: set[int] = set()

    def step(self) -> bool:
        """Archives a batch from each partition. True if more is waiting.

        Partitions that have never had a message are looked at only once a second.
        """
        partitions = self._partitions()
        if time.monotonic() < self._trim_at:
            return self._copy(self._in_use.intersection(partitions))
        self._trim_at = time.monotonic() + 1
        self._trim(partitions)  # first, since it frees a Redis too full to take more
        return self._copy(partitions)

    def drain(self) -> None:
        """Archives all that the streams hold now."""
        # Not up to the present time: after the clock was ahead, positions are too.
        ends = end_offsets(self._stores.redis, self._partitions())
        while self._copy(ends):
            marks = zip(ends.items(), self._stores.streams.archived(ends), strict=True)
            ends = {partition: end for (partition, end), mark in marks if mark < end.position}

    def _trim(self, partitions: Collection[int]) -> None:
        streams = self._stores.streams
        marks = {at: mark for at, mark in zip(partitions, streams.archived(partitions), strict=True) if mark}
        self._in_use.update(marks)
        for partition, end in end_offsets(self._stores.redis, marks).items():
            streams.trim(partition, min(time_at(marks[partition]), end.time - _KEPT))

    def _copy(self, partitions: Collection[int]) -> bool:
        """True if a partition may have more."""
        streams, archive = self._stores.streams, self._stores.archive
        if not self._is_prepared:
            formats.check_mongodb(self._stores.mongo)
            archive.create_indexes()
            self._is_prepared = True
        archived = dict(zip(partitions, streams.archived(partitions), strict=True))
        waiting = [*compress(archived, streams.next_after([*archived.items()]))]
        for partition in waiting:
            if not archived[partition]:
                self._follow_archive(partition)
        pages = {at: page for at in waiting if (page := streams.read(at, archived[at])).entries}
        self._in_use.update(pages)
        # All in one write, since each waits for MongoDB's journal to reach the disk.
        added = archive.add({partition: page.entries for partition, page in pages.items()})
        for partition, page in pages.items():
            streams.mark_archived(partition, archived[partition], page.entries)
        with suppress(OutOfMemoryError):  # Redis is then evicting readers itself
            for partition, deliveries in added.items():
                admitted = streams.admitted(partition)  # the readers of any other have no records
                own = (
                    (each.received, each.message)
                    for each in deliveries
                    if each.kind != REPLY and each.message.publisher in admitted  # a reply adds no reader
                )
                self._stores.histories.touch(partition, own)
        return any(page.has_more for page in pages.values())

    def _follow_archive(self, partition: int) -> None:
        """Puts a new stream after the archive, which is ahead of it if the clock has been put back.

        Jobs would otherwise take its entries for ones that they have seen.
        """
        redis = self._stores.redis
        last = self._stores.archive.last_position(
            partition, end_offsets(redis, [partition])[partition].position
        )
        if last > end_offsets(redis, [partition])[partition].position:  # or another archiver has been quicker
            begin_at(redis, partition, time_at(last) + _UNARCHIVED)
