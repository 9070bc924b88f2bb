"""Copies the streams into the archive, and only then trims them."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import compress

from redis.exceptions import OutOfMemoryError

from readnext.durations import SECOND
from readnext.storage import formats, keys
from readnext.storage.heads import heads
from readnext.storage.stores import Stores
from readnext.storage.streams import time_at

ARCHIVE = "the archive"

_KEPT = 10 * SECOND  # so that other workers seldom need the archive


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
        ends = heads(self._stores.redis, self._partitions())
        while self._copy(ends):
            marks = zip(ends.items(), self._stores.streams.archived(ends), strict=True)
            ends = {partition: head for (partition, head), mark in marks if mark < head.position}

    def _trim(self, partitions: Collection[int]) -> None:
        streams, now = self._stores.streams, self._stores.roster.now()
        for partition, mark in zip(partitions, streams.archived(partitions), strict=True):
            if mark:
                self._in_use.add(partition)
                streams.trim(partition, min(time_at(mark), now - _KEPT))

    def _copy(self, partitions: Collection[int]) -> bool:
        """True if a partition may have more."""
        streams, archive = self._stores.streams, self._stores.archive
        if not self._is_prepared:
            formats.check_mongodb(self._stores.mongo)
            archive.create_indexes()
            self._is_prepared = True
        archived = dict(zip(partitions, streams.archived(partitions), strict=True))
        waiting = compress(archived, streams.next_after([*archived.items()]))
        pages = {at: page for at in waiting if (page := streams.read(at, archived[at])).entries}
        self._in_use.update(pages)
        # All in one write, since each waits for MongoDB's journal to reach the disk.
        added = archive.add({partition: page.entries for partition, page in pages.items()})
        for partition, page in pages.items():
            streams.mark_archived(partition, archived[partition], page.entries)
        with suppress(OutOfMemoryError):  # Redis is then evicting readers itself
            for partition, deliveries in added.items():
                admitted = streams.admitted(partition)  # the readers of any other have no records
                own = ((d.received, d.message) for d in deliveries if d.message.publisher in admitted)
                self._stores.histories.touch(partition, own)
        return any(page.has_more for page in pages.values())
