"""Copies the streams into the archive, and only then trims them."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import compress

from redis.exceptions import OutOfMemoryError

from readnext.durations import SECOND
from readnext.storage import formats, keys
from readnext.storage.stores import Stores
from readnext.storage.streams import position_at, time_at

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
            return self._copy(self._in_use.intersection(partitions)) is not None
        self._trim_at = time.monotonic() + 1
        self._trim(partitions)  # first, since it frees a Redis too full to take more
        return self._copy(partitions) is not None

    def drain(self) -> None:
        """Archives all that the streams hold now."""
        end = position_at(self._stores.roster.now() + 1)
        while (unarchived := self._copy(self._partitions())) is not None and unarchived < end:
            pass

    def _trim(self, partitions: Collection[int]) -> None:
        streams, now = self._stores.streams, self._stores.roster.now()
        for partition, mark in zip(partitions, streams.archived(partitions), strict=True):
            if mark:
                self._in_use.add(partition)
                streams.trim(partition, min(time_at(mark), now - _KEPT))

    def _copy(self, partitions: Collection[int]) -> int | None:
        """Returns the earliest position after which a partition may have more."""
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
        return min((page.entries[-1].position for page in pages.values() if page.has_more), default=None)
