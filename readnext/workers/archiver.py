"""Copies the streams into the archive, and only then trims them."""

from readnext.durations import SECOND
from readnext.storage.stores import Stores
from readnext.storage.streams import position_at, time_at

_BATCH = 2000
_KEPT = 10 * SECOND  # so that other workers seldom need the archive


class Archiver:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._has_indexes = False
        self._trimmed_at = 0

    def step(self) -> bool:
        """Archives a batch from each partition. True if more is waiting."""
        now = self._stores.roster.now()
        unarchived = self._copy()
        if now - self._trimmed_at > SECOND:
            self._trimmed_at = now
            for partition, position in enumerate(self._stores.streams.archived()):
                if position:
                    self._stores.streams.trim(partition, min(time_at(position), now - _KEPT))
        return unarchived is not None

    def drain(self) -> None:
        """Archives all that the streams hold now."""
        end = position_at(self._stores.roster.now() + 1)
        while (unarchived := self._copy()) is not None and unarchived < end:
            pass

    def _copy(self) -> int | None:
        """Returns the earliest position after which a partition may have more."""
        streams, archive = self._stores.streams, self._stores.archive
        if not self._has_indexes:
            archive.create_indexes()
            self._has_indexes = True
        marks = list(enumerate(streams.archived()))
        unfinished = []
        for (partition, mark), waiting in zip(marks, streams.next_after(marks), strict=True):
            if waiting and (entries := streams.read(partition, mark, _BATCH)[1]):
                archive.add(partition, entries)
                streams.mark_archived(partition, entries[-1].position)
                if len(entries) == _BATCH:
                    unfinished.append(entries[-1].position)
        return min(unfinished, default=None)
